package ledger

import (
	"context"
	"errors"
	"time"

	"countersign/proxy/internal/store"
)

// ErrOtherStore means that the store is not the one on which this gateway started.
// Its pauses, claims and budgets are then unknown, so nothing may be read or written.
var ErrOtherStore = errors.New("the store has come back empty, or is another one; import a backup, or run `countersign state adopt`")

// storeIdentity is the record under store.Identity. Its version is the identity.
type storeIdentity struct {
	Adopted  time.Time `json:"adopted,omitzero"`   // when an operator imported or adopted this state
	Replaces string    `json:"replaces,omitempty"` // the identity that it had until then
}

// binding is the store that a running gateway trusts.
type binding struct {
	version string
	seen    time.Time // when it was last found there
}

// Bind ties the ledger to the store as it is now, which gets an identity if it has
// none. From then on every commit depends on that identity.
func (l *Ledger) Bind(ctx context.Context) error {
	return Retry(func() error {
		seen := time.Now()
		doc, err := Get[storeIdentity](ctx, l, store.Platform, store.Identity)
		if err == nil && doc.Version == "" {
			tx := l.Begin(store.Platform)
			doc.Put(tx, store.Put{})
			err = tx.Commit(ctx)
		}
		if err == nil {
			l.bound.Store(&binding{doc.Version, seen})
		}
		return err
	})
}

// Rebind follows the store to a new identity, if an operator has imported or
// adopted its state since the old one was last seen. It reports whether it did.
// Prepare adds what must be stored before any call is let in.
func (l *Ledger) Rebind(ctx context.Context, prepare func(*Tx)) (bool, error) {
	old, seen := l.bound.Load(), time.Now()
	doc, err := Get[storeIdentity](ctx, l, store.Platform, store.Identity)
	if err != nil {
		return false, err
	}
	changed := doc.Version != old.version
	if changed && doc.Value.Replaces != old.version && !doc.Value.Adopted.After(old.seen) {
		return false, ErrOtherStore
	}
	if changed {
		tx := l.beginOn(store.Platform, &binding{version: doc.Version})
		prepare(tx)
		if err := tx.Commit(ctx); err != nil {
			return false, err
		}
	}
	l.bound.Store(&binding{doc.Version, seen})
	return changed, nil
}

// check compares an identity that has just been read. A nil binding takes any store.
func (b *binding) check(version string) error {
	if b != nil && b.version != version {
		return ErrOtherStore
	}
	return nil
}

// explainConflict tells a lost race, which is worth another try, from a lost store.
func (tx *Tx) explainConflict(ctx context.Context) error {
	if tx.bound != nil {
		records, err := tx.ledger.store.Get(ctx, tx.commit.Tenant, store.Identity)
		if err == nil && tx.bound.check(records[0].Version) != nil {
			return ErrOtherStore
		}
	}
	return store.ErrConflict
}
