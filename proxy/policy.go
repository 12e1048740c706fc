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
	return changePolicy(ctx, file, func(*admin.Seat) error { return nil })
}

// PinPolicy puts a stored version in force on every replica, until UnpinPolicy.
func PinPolicy(ctx context.Context, file, version string) (*PolicyStatus, error) {
	if version == "" {
		return nil, errors.New("name the version to pin; `countersign policy status` lists them")
	}
	return changePolicy(ctx, file, func(seat *admin.Seat) error { return seat.Pin(ctx, version) })
}

// RollBackPolicy pins the version that served before the one in force.
func RollBackPolicy(ctx context.Context, file string) (*PolicyStatus, error) {
	return changePolicy(ctx, file, func(seat *admin.Seat) error { return seat.Rollback(ctx) })
}

// UnpinPolicy returns every replica to its folder.
func UnpinPolicy(ctx context.Context, file string) (*PolicyStatus, error) {
	return changePolicy(ctx, file, func(seat *admin.Seat) error { return seat.Pin(ctx, "") })
}

func changePolicy(ctx context.Context, file string, change func(*admin.Seat) error) (status *PolicyStatus, err error) {
	err = atDesk(ctx, file, func(_ *admin.Desk, seat *admin.Seat) error {
		if err = change(seat); err == nil {
			status, err = seat.Policy(ctx)
		}
		return err
	})
	return status, err
}
