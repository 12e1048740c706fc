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

// storeIdentity is the record under store.Identity. The record's version serves as the store's
// identity.
type storeIdentity struct {
	Adopted  time.Time `json:"adopted,omitzero"`   // when an operator imported or adopted this state
	Replaces string    `json:"replaces,omitempty"` // the identity that it had until then
}

// binding is the identity of the store that a running gateway trusts.
type binding struct {
	version string
	seen    time.Time // when the store last had this identity
}

// Bind ties the ledger to the store's present identity, and creates one if there is none. From
// then on, every commit requires that identity.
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

// Rebind accepts the store's new identity, if an operator has imported or adopted the state since
// the old identity was last seen. It reports whether the identity changed. The prepare function
// adds what must be stored before any call is let in.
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

// check returns ErrOtherStore if an identity that was just read is not the trusted one. A nil
// binding accepts any store.
func (b *binding) check(version string) error {
	if b != nil && b.version != version {
		return ErrOtherStore
	}
	return nil
}

// explainConflict finds out why a commit conflicted. A lost race is worth retrying, but a lost
// store is not.
func (tx *Tx) explainConflict(ctx context.Context) error {
	if tx.bound != nil {
		records, err := tx.ledger.store.Get(ctx, tx.commit.Tenant, store.Identity)
		if err == nil && tx.bound.check(records[0].Version) != nil {
			return ErrOtherStore
		}
	}
	return store.ErrConflict
}
