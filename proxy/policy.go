package proxy

import (
	"context"
	"errors"

	"countersign/proxy/internal/admin"
)

// PolicyStatus reports the policy version in force, the earlier releases, and the status of each
// running replica's policy folders.
type PolicyStatus = admin.Policy

// Reload asks the gateway to read its policy folders now, which it also does by itself every
// second. Reload does not wait. The result shows in the log, the metrics and Policy.
func (g *Gateway) Reload() { g.server.Reloader.Nudge() }

// Policy returns the current PolicyStatus.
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

// RollBackPolicy pins the version that was in force before the current one.
func RollBackPolicy(ctx context.Context, file string) (*PolicyStatus, error) {
	return changePolicy(ctx, file, func(actor *admin.Actor) error { return actor.Rollback(ctx) })
}

// UnpinPolicy removes the pin, so that every replica uses its policy folder again.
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
