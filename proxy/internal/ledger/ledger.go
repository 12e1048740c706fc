// Package ledger lays the gateway's state out in a store: which record holds
// what, and which lists and queues it is in.
//
// Every change is a Tx. It compares the versions of what was read, and carries
// its own audit records, so a change and its record are stored together or not
// at all. The records' format is versioned by the store's.
package ledger

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"countersign/proxy/internal/audit"
	"countersign/proxy/internal/operation"
	"countersign/proxy/internal/store"
	"countersign/proxy/internal/value/exactjson"
)

// ErrInDoubt marks a commit that may or may not have been stored.
var ErrInDoubt = errors.New("the store did not confirm a commit")

// Options are what a Ledger needs besides its store. Only Now is required.
type Options struct {
	Now       func() time.Time
	Retention time.Duration // how long finished operations are kept

	// Outboxes add their records to each commit in which an operation enters a new state.
	Outboxes []Outbox
	// OnRecord functions see each audit record once it is durable.
	OnRecord []func(*audit.Record)
	// OnDue is called when a commit has put work in a queue that is due at once.
	OnDue func(queue string)

	// SeparateReads gives each call its own read of the controls. Normally calls that
	// arrive together share one read, and the scheduler decides which calls those are.
	// A simulation that must replay exactly cannot depend on that.
	SeparateReads bool
}

// Outbox stores messages about an operation's new state in the same commit as that state.
type Outbox func(*Tx, *operation.Operation)

// Ledger reads and changes the gateway's state. It is safe for concurrent use.
type Ledger struct {
	store   store.Store
	options Options

	bound    atomic.Pointer[binding] // nil for a command, which acts on whatever store it is given
	watchers watchers
	boarding sync.Map // tenant → the read of its Controls that has not begun
}

// New returns a ledger that keeps its records in a store.
func New(s store.Store, options Options) *Ledger { return &Ledger{store: s, options: options} }

// Now returns the time on the gateway's clock.
func (l *Ledger) Now() time.Time { return l.options.Now() }

// Retention returns how long finished operations are kept.
func (l *Ledger) Retention() time.Duration { return l.options.Retention }

// Ready returns an error if the store cannot commit, or is not the store that the gateway started on.
func (l *Ledger) Ready(ctx context.Context) error {
	if err := l.store.Ping(ctx); err != nil {
		return fmt.Errorf("the store cannot commit: %w", err)
	}
	_, err := l.Controls(ctx, store.Platform)
	return err
}

// Doc is a record as it was read. An absent one has no Version, and a zero Value.
type Doc[T any] struct {
	Key     string
	Version string
	Value   T
}

// Decode reads a record.
func Decode[T any](r store.Record) (*Doc[T], error) {
	doc := &Doc[T]{Key: r.Key, Version: r.Version}
	if r.Version != "" {
		if err := exactjson.Unmarshal(r.Value, &doc.Value); err != nil {
			return nil, fmt.Errorf("the record %s is damaged: %w", r.Key, err)
		}
	}
	return doc, nil
}

// Get reads one record.
func Get[T any](ctx context.Context, l *Ledger, tenant, key string) (*Doc[T], error) {
	docs, err := GetAll[T](ctx, l, tenant, key)
	if err != nil {
		return nil, err
	}
	return docs[0], nil
}

// GetAll reads records of one type, in one trip to the store.
func GetAll[T any](ctx context.Context, l *Ledger, tenant string, keys ...string) ([]*Doc[T], error) {
	records, err := l.store.Get(ctx, tenant, keys...)
	return decodeAll[T](records, err)
}

// List reads a page of a list, the greatest key first.
func List[T any](ctx context.Context, l *Ledger, q store.Query) ([]*Doc[T], error) {
	records, err := l.store.List(ctx, q)
	return decodeAll[T](records, err)
}

func decodeAll[T any](records []store.Record, err error) ([]*Doc[T], error) {
	docs := make([]*Doc[T], len(records))
	for i := 0; i < len(records) && err == nil; i++ {
		docs[i], err = Decode[T](records[i])
	}
	return docs, err
}

// Tx is one commit in the making.
type Tx struct {
	ledger    *Ledger
	bound     *binding
	commit    store.Commit
	records   []*audit.Record
	committed []func()
	err       error
}

// Begin starts a change within one tenant.
func (l *Ledger) Begin(tenant string) *Tx { return l.beginOn(tenant, l.bound.Load()) }

func (l *Ledger) beginOn(tenant string, bound *binding) *Tx {
	tx := &Tx{ledger: l, bound: bound, commit: store.Commit{ID: rand.Text(), Tenant: tenant, Now: l.Now()}}
	if bound != nil {
		tx.commit.Checks = append(tx.commit.Checks, store.Check{Key: store.Identity, Version: bound.version})
	}
	return tx
}

// Now returns the time of the change.
func (tx *Tx) Now() time.Time { return tx.commit.Now }

// Unchanged makes the commit depend on a record being as it was read.
func (d *Doc[T]) Unchanged(tx *Tx) {
	tx.commit.Checks = append(tx.commit.Checks, store.Check{Key: d.Key, Version: d.Version})
}

// Put stores the Value if the record is unchanged. The place gives its lists,
// queue and expiry.
func (d *Doc[T]) Put(tx *Tx, place store.Put) {
	d.Unchanged(tx)
	place.Key = d.Key
	tx.Put(place, d.Value)
	tx.committed = append(tx.committed, func() { d.Version = tx.commit.ID })
}

// Delete removes the record if it is unchanged.
func (d *Doc[T]) Delete(tx *Tx) {
	d.Unchanged(tx)
	tx.commit.Puts = append(tx.commit.Puts, store.Put{Key: d.Key})
}

// Put stores a value as JSON, whatever the record held.
func (tx *Tx) Put(place store.Put, value any) {
	place.Value = tx.encode(value)
	tx.commit.Puts = append(tx.commit.Puts, place)
}

// Add changes a counter.
func (tx *Tx) Add(add store.Add) { tx.commit.Adds = append(tx.commit.Adds, add) }

// Record adds an audit record. It may still be changed until Commit.
func (tx *Tx) Record(r *audit.Record) *audit.Record {
	r.Format, r.Time, r.Tenant = audit.Format, cmp.Or(r.Time, tx.commit.Now).UTC(), tx.commit.Tenant
	tx.records = append(tx.records, r)
	return r
}

func (tx *Tx) encode(value any) []byte {
	data, err := json.Marshal(value)
	tx.err = errors.Join(tx.err, err)
	return data
}

// Commit returns nil once the change is durable. ErrOtherStore and the
// store.Refused errors mean that nothing was stored; any other is ErrInDoubt. A
// caller that has gone away does not stop it.
func (tx *Tx) Commit(ctx context.Context) error {
	for _, r := range tx.records {
		tx.commit.Log = append(tx.commit.Log, tx.encode(r))
	}
	if tx.err != nil {
		return tx.err
	}
	ctx, l := context.WithoutCancel(ctx), tx.ledger
	err := l.store.Commit(ctx, &tx.commit)
	if err != nil && !store.Refused(err) {
		// The commit has its own id, so if only the answer was lost this is harmless.
		if err = l.store.Commit(ctx, &tx.commit); err != nil && !store.Refused(err) {
			return fmt.Errorf("%w: %w", ErrInDoubt, err)
		}
	}
	if errors.Is(err, store.ErrConflict) {
		return tx.explainConflict(ctx)
	}
	if err == nil {
		tx.announce()
	}
	return err
}

func (tx *Tx) announce() {
	for _, done := range tx.committed {
		done()
	}
	for _, observe := range tx.ledger.options.OnRecord {
		for _, r := range tx.records {
			observe(r)
		}
	}
	if i := slices.IndexFunc(tx.commit.Puts, func(p store.Put) bool { return p.Queue != "" && !p.Due.After(tx.commit.Now) }); i >= 0 && tx.ledger.options.OnDue != nil {
		tx.ledger.options.OnDue(tx.commit.Puts[i].Queue)
	}
}

// Retry repeats a read-and-commit for as long as someone else gets in first.
func Retry(attempt func() error) error {
	const attempts = 64
	err := attempt()
	for i := 1; i < attempts && errors.Is(err, store.ErrConflict); i++ {
		err = attempt()
	}
	return err
}
