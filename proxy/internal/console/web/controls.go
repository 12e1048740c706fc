package web

import (
	"fmt"

	"countersign/proxy/internal/admin"
	"countersign/proxy/internal/identity"
	"countersign/proxy/internal/ledger"
)

const (
	shownRevocations = 25
	shownVersions    = 10
)

type controlsView struct {
	Tools       []string
	Tenants     []string // empty unless the person belongs to the platform tenant
	Revocations []ledger.Revoked
	Policy      *admin.Policy
}

func controlsPage(v *visit) (_ *view, err error) {
	c := &controlsView{Tenants: v.actor.Tenants()}
	if c.Revocations, err = v.actor.Revocations(v.Context()); err != nil {
		return nil, err
	}
	if c.Policy, err = v.actor.Policy(v.Context()); err != nil {
		return nil, err
	}
	c.Revocations = c.Revocations[:min(len(c.Revocations), shownRevocations)]
	c.Policy.Versions = c.Policy.Versions[:min(len(c.Policy.Versions), shownVersions)]
	c.Tools, err = v.actor.Pausable(v.Context(), c.Policy)
	return &view{template: "controls", Title: "Controls", Tab: "controls", Data: c}, err
}

func pause(v *visit) (string, error) {
	return "The pause is in force on every replica.", v.actor.Pause(v.Context(), v.field("what"), v.field("tenant"), v.field("tool"))
}

func resume(v *visit) (string, error) {
	return "The pause is lifted.", v.actor.Resume(v.Context(), v.field("what"), v.field("tenant"), v.field("tool"))
}

func revoke(v *visit) (string, error) {
	name := v.field("name")
	revocation := map[string]identity.Revocation{
		"subject": {Subject: name}, "agent": {Agent: name}, "task": {Task: name}, "token": {Token: name},
	}[v.field("kind")]
	stopped, err := v.actor.Revoke(v.Context(), revocation, v.field("tenant"))
	return fmt.Sprintf("Revoked. Unsent operations stopped with it: %d.", stopped), err
}

func pin(v *visit) (string, error) {
	version, notice := v.field("version"), "That version is pinned on every replica."
	if version == "" {
		notice = "The policy folder is in force again."
	}
	return notice, v.actor.Pin(v.Context(), version)
}
