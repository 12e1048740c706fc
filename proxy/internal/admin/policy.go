package admin

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"countersign/proxy/internal/ledger"
	"countersign/proxy/internal/policy/catalog"
	"countersign/proxy/internal/policy/versions"
	"countersign/proxy/internal/store"
	"countersign/proxy/internal/value/problem"
)

// Policy describes the policy version that is in force, and the history of earlier versions.
type Policy struct {
	Active   string             `json:"active"`
	Pinned   bool               `json:"pinned"`
	Versions []versions.Release `json:"versions"`
	Replicas []versions.Replica `json:"replicas,omitempty"` // shown only to people of the platform tenant
}

// Policy returns the version in force and the history. Only operators and auditors may call it.
func (s *Actor) Policy(ctx context.Context) (*Policy, error) {
	if _, err := s.Within("", Operator, Auditor); err != nil {
		return nil, err
	}
	controls, err := s.service.Ledger.Controls(ctx, store.Platform)
	if err != nil {
		return nil, err
	}
	p := &Policy{Pinned: controls.Pin() != ""}
	if p.Versions, err = s.service.Versions.History(ctx); err != nil {
		return nil, err
	}
	if s.platform {
		if p.Replicas, err = s.service.Versions.Replicas(ctx); err != nil {
			return nil, err
		}
	}
	if folder := s.service.Versions.Folder(); folder != nil {
		p.Active = folder.Version
	} else if len(p.Versions) > 0 {
		p.Active = p.Versions[0].Version
	}
	p.Active = cmp.Or(controls.Pin(), p.Active)
	return p, nil
}

// Pin puts a stored policy version in force on every replica. An empty version removes the pin, so
// that the policy folder applies again. All tenants share the policy, so only operators of the
// platform tenant may do this.
func (s *Actor) Pin(ctx context.Context, version string) error {
	action := "pin"
	if version == "" {
		action = "unpin"
	}
	tenant, record, err := s.operate(ctx, "", action, nil)
	if err != nil {
		return err
	}
	if tenant != store.Platform {
		return s.refuse(ctx, record, denied("other_tenant", "Only operators of the platform tenant can choose the policy version."))
	}
	var pinned *catalog.Catalog
	if version != "" {
		if pinned, err = s.service.Versions.Version(ctx, version); errors.Is(err, versions.ErrNoVersion) {
			return problem.New(problem.NotFound, "No policy version %.64q is stored in this gateway.", version)
		} else if err != nil {
			return err
		}
	}
	record.Policy = version
	return s.service.Ledger.Switch(ctx, store.Platform, record, func(tx *ledger.Tx, switches *ledger.Switches) error {
		if switches.Pin = version; pinned != nil {
			versions.AddTo(tx, pinned)
		}
		return s.service.Versions.NotePin(ctx, tx, version)
	})
}

// Rollback pins the version that was in force before the current one. Only a version's latest
// release counts, so each Rollback goes further back. If a candidate is being enforced anywhere,
// Rollback pins the version of the main policy folder.
func (s *Actor) Rollback(ctx context.Context) error {
	p, err := s.Policy(ctx)
	if err != nil {
		return err
	}
	if !p.Pinned && slices.ContainsFunc(p.Replicas, func(r versions.Replica) bool { return r.Enforce.Anywhere() }) {
		return s.Pin(ctx, p.Active)
	}
	var newer []string
	for _, r := range p.Versions {
		if slices.Contains(newer, p.Active) && !slices.Contains(newer, r.Version) && !r.SetAside {
			return s.Pin(ctx, r.Version)
		}
		newer = append(newer, r.Version)
	}
	return problem.New(problem.WrongState, "No version is kept from before %s.", p.Active)
}
