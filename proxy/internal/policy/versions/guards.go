package versions

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"countersign/proxy/internal/policy/catalog"
	"countersign/proxy/internal/store"
	"countersign/proxy/internal/value/yamlfile"
)

// DropsError is the error for a folder that would drop guards of the version in force.
type DropsError struct{ yamlfile.Report }

// dropsOfMain returns the guards that a main folder would drop. The version in
// force is the pinned one, or else the latest that any replica has released.
func (s *Registry) dropsOfMain(ctx context.Context, c *catalog.Catalog) ([]yamlfile.Finding, error) {
	latest, err := s.latest(ctx)
	if err != nil || latest == "" || latest == c.Version {
		return nil, err
	}
	controls, err := s.ledger.Controls(ctx, store.Platform)
	if err != nil {
		return nil, err
	}
	inForce, err := s.Version(ctx, cmp.Or(controls.Pin(), latest))
	if _, unreadable := errors.AsType[*yamlfile.Report](err); unreadable {
		return nil, nil // a newer gateway wrote that version, and a downgrade must stay possible
	} else if err != nil {
		return nil, err
	}
	return c.Drops(inForce), nil
}

// admit refuses a version 2 folder that drops guards. For a version 1 folder it only logs them,
// together with the folder's other warnings.
func (r *Reloader) admit(ctx context.Context, role string, c *catalog.Catalog) (err error) {
	var drops []yamlfile.Finding
	if role == Main {
		drops, err = r.registry.dropsOfMain(ctx, c)
	} else if r.settings.Enforce.Anywhere() {
		drops = c.Drops(r.registry.Folder(), r.settings.Enforce.Tools...)
	}
	if err != nil {
		return err
	}
	if len(drops) > 0 && c.Version2() {
		return &DropsError{yamlfile.Report{Findings: drops}}
	}
	for _, warning := range slices.Concat(c.Warnings, drops) {
		r.log.Warn("the policy has a warning", "folder", role, "policy_version", c.Version, "warning", warning.String())
	}
	return nil
}
