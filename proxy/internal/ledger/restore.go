package ledger

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"iter"
	"slices"
	"time"

	"countersign/proxy/internal/audit"
	"countersign/proxy/internal/operation"
	"countersign/proxy/internal/store"
)

// Restoring wraps a store so that Import treats its items as a backup. It marks the open
// operations as restored, and gives the state an identity that running gateways accept.
func Restoring(s store.Portable) store.Portable { return restoring{s} }

type restoring struct{ store.Portable }

func (r restoring) Import(ctx context.Context, items iter.Seq2[store.Item, error]) error {
	return r.Portable.Import(ctx, func(yield func(store.Item, error) bool) {
		for item, err := range items {
			if err == nil && item.Record != nil {
				if item.Record.Key == store.Identity {
					continue
				}
				err = markRestored(item.Record)
			}
			if !yield(item, err) || err != nil {
				return
			}
		}
		value, err := json.Marshal(storeIdentity{Adopted: time.Now()})
		yield(store.Item{Record: &store.Stored{Put: store.Put{Key: store.Identity, Value: value}, Version: rand.Text()}}, err)
	})
}

func openLists() (lists []string) {
	for _, state := range operation.States() {
		if !state.Final() {
			lists = append(lists, InState(state))
		}
	}
	return lists
}

func markRestored(r *store.Stored) error {
	if !slices.ContainsFunc(openLists(), func(list string) bool { return slices.Contains(r.Lists, list) }) {
		return nil
	}
	doc, err := Decode[operation.Operation](store.Record{Ref: store.Ref{Key: r.Key}, Version: r.Version, Value: r.Value})
	if err != nil {
		return err
	}
	doc.Value.Restore(time.Now().UTC())
	r.Due = doc.Value.Due
	r.Value, err = json.Marshal(doc.Value)
	return err
}

// Adopt tells running gateways to continue with the store as it is. The store may be an old copy,
// so its open operations are treated like those from a backup. Adopt returns how many of them are
// unsent.
func (l *Ledger) Adopt(ctx context.Context, record *audit.Record) (unsent int, err error) {
	for _, list := range openLists() {
		for e, err := range l.Scan(ctx, store.AnyTenant, list) {
			if err == nil {
				e, err = l.Update(ctx, e, func(tx *Tx, op *operation.Operation) error {
					op.Restore(tx.Now())
					return nil
				})
			}
			if err != nil {
				return unsent, err
			}
			if e.Op.State.Unsent() {
				unsent++
			}
		}
	}
	return unsent, Retry(func() error {
		doc, err := Get[storeIdentity](ctx, l, store.Platform, store.Identity)
		if err != nil {
			return err
		}
		tx := l.Begin(store.Platform)
		doc.Value = storeIdentity{Adopted: time.Now(), Replaces: doc.Version}
		doc.Put(tx, store.Put{})
		tx.Record(record)
		return tx.Commit(ctx)
	})
}
