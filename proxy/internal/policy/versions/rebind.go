package versions

import (
	"context"
	"errors"

	"countersign/proxy/internal/ledger"
)

// followStore detects that the store has been lost or replaced, and later that an operator has
// imported or adopted the state. Before calls resume, it stores the policy versions that this
// replica serves, because the new store may not have them.
func (r *Reloader) followStore(ctx context.Context) {
	f := r.registry.folders.Load()
	rebound, err := r.registry.ledger.Rebind(ctx, func(tx *ledger.Tx) {
		AddTo(tx, f.main)
		if f.candidate != nil && f.candidate.Version != f.main.Version {
			AddTo(tx, f.candidate)
		}
	})
	switch lost := errors.Is(err, ledger.ErrOtherStore); {
	case lost && !r.storeLost:
		r.storeLost = true
		r.log.Error("every call is refused", "error", err)
	case rebound:
		r.storeLost, r.unreleased = false, true
		r.log.Warn("an operator has imported or adopted the state, so calls are accepted again")
	}
	if r.unreleased {
		r.unreleased = r.registry.Publish(ctx, f.main) != nil
	}
}
