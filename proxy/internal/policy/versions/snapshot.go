package versions

import (
	"cmp"
	"context"
	"slices"

	"countersign/proxy/internal/policy/catalog"
)

// Enforce says where a candidate is in force: for its Tools within its Tenants.
// One empty list means all, and two mean nowhere.
type Enforce struct {
	Tenants []string `json:"tenants,omitempty"`
	Tools   []string `json:"tools,omitempty"`
}

// Anywhere reports whether the candidate is in force at all.
func (e Enforce) Anywhere() bool { return len(e.Tenants)+len(e.Tools) > 0 }

func (e Enforce) covers(tenant string) bool {
	return slices.Contains(e.Tenants, tenant) || (len(e.Tenants) == 0 && len(e.Tools) > 0)
}

// folders are what a replica has loaded. They are replaced together, and never changed.
type folders struct {
	main, candidate *catalog.Catalog
	enforce         Enforce
	overlay         *catalog.Catalog // set if enforce names tools
}

func (s *Registry) change(edit func(*folders)) {
	s.changing.Lock()
	defer s.changing.Unlock()
	next := *s.folders.Load()
	if edit(&next); next.main != nil && next.candidate != nil && len(next.enforce.Tools) > 0 {
		next.overlay = next.main.Overlay(next.candidate, next.enforce.Tools)
	}
	s.folders.Store(&next)
}

// Propose stores a candidate's version, and then lets it decide: in shadow, and
// in force where enforce says.
func (s *Registry) Propose(ctx context.Context, c *catalog.Catalog, enforce Enforce) error {
	err := s.Keep(ctx, c)
	if err == nil {
		s.change(func(f *folders) { f.candidate, f.enforce = c, enforce })
	}
	return err
}

// Snapshot is the policy as one tenant's request sees it, whatever is reloaded meanwhile.
type Snapshot struct {
	// Offered has the routes, tools and scopes. Only For says what decides.
	Offered *catalog.Catalog

	active, candidate *catalog.Catalog
	enforced          bool
	tools             []string
}

// Snapshot returns a tenant's under a pin, which may be "". A pin takes everything
// back, so under one the candidate is enforced nowhere.
func (s *Registry) Snapshot(ctx context.Context, pin, tenant string) (stage Snapshot, err error) {
	f := s.folders.Load()
	stage = Snapshot{active: f.main, candidate: f.candidate, tools: f.enforce.Tools}
	if pin != "" {
		stage.active, err = s.Version(ctx, pin)
	}
	stage.Offered, stage.enforced = stage.active, pin == "" && f.enforce.covers(tenant)
	if stage.enforced {
		stage.Offered = cmp.Or(f.overlay, f.candidate)
	}
	return stage, err
}

// For returns the version that decides a tool, and the one in its shadow, if any.
func (s Snapshot) For(tool string) (deciding, shadow *catalog.Catalog) {
	deciding, shadow = s.active, s.candidate
	if s.enforced && (len(s.tools) == 0 || slices.Contains(s.tools, tool)) {
		deciding, shadow = shadow, deciding
	}
	if shadow == nil || shadow.Version == deciding.Version {
		return deciding, nil
	}
	return deciding, shadow
}
