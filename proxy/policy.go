package proxy

import (
	"context"
	"errors"

	"countersign/proxy/internal/admin"
)

// PolicyStatus says which version is in force, which have been, and how each
// running replica's folders stand.
type PolicyStatus = admin.Policy

// Reload reads the policy folders now, as the gateway does by itself every
// second. It does not wait: the log, the metrics and Policy say what came of it.
func (g *Gateway) Reload() { g.server.Reloader.Nudge() }

// Policy returns the status.
func Policy(ctx context.Context, file string) (*PolicyStatus, error) {
	return changePolicy(ctx, file, func(*admin.Actor) error { return nil })
}

// PinPolicy puts a stored version in force on every replica, until UnpinPolicy.
func PinPolicy(ctx context.Context, file, version string) (*PolicyStatus, error) {
	if version == "" {
		return nil, errors.New("name the version to pin; `countersign policy status` lists them")
	}
	return changePolicy(ctx, file, func(actor *admin.Actor) error { return actor.Pin(ctx, version) })
}

// RollBackPolicy pins the version that served before the one in force.
func RollBackPolicy(ctx context.Context, file string) (*PolicyStatus, error) {
	return changePolicy(ctx, file, func(actor *admin.Actor) error { return actor.Rollback(ctx) })
}

// UnpinPolicy returns every replica to its folder.
func UnpinPolicy(ctx context.Context, file string) (*PolicyStatus, error) {
	return changePolicy(ctx, file, func(actor *admin.Actor) error { return actor.Pin(ctx, "") })
}

func changePolicy(ctx context.Context, file string, change func(*admin.Actor) error) (status *PolicyStatus, err error) {
	err = onLiveState(ctx, file, func(_ *admin.Service, actor *admin.Actor) error {
		if err = change(actor); err == nil {
			status, err = actor.Policy(ctx)
		}
		return err
	})
	return status, err
}
