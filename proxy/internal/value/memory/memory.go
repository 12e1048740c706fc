// Package memory bounds what the requests and replies under way take up once they
// are decoded, which can be fifty times their size as text.
//
// Each call has a lease, which travels in its context. Whoever is about to build
// something large reserves it first. If the Budget has no room, the call waits for
// a moment and is then refused. Small calls never touch the Budget.
package memory

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"countersign/proxy/internal/value/problem"
)

const (
	// free is what a call can use without asking. limits.concurrent_calls bounds the sum of that.
	free     = 128 << 10
	patience = 3 * time.Second
)

// ErrFull is the answer to a call for which there was no room.
var ErrFull = &problem.Problem{
	Code: problem.Unavailable, Reasons: []string{"decoded_bytes"}, RetryAfter: 1,
	Detail: "The gateway is busy with other large requests or replies. Nothing was done; try again in a second.",
}

// Budget is safe for concurrent use. One tenant can take half of it.
//
// One call at a time may overdraw it. So a call that is larger than the whole
// budget can still run, and calls that each hold a part cannot block each other for ever.
type Budget struct {
	limit int64

	mu        sync.Mutex
	used      int64
	byTenant  map[string]int64
	overdrawn *lease
	freed     chan struct{} // closed, and replaced, when memory is given back
}

// NewBudget returns a budget of so many bytes.
func NewBudget(limit int64) *Budget {
	return &Budget{limit: limit, byTenant: map[string]int64{}, freed: make(chan struct{})}
}

// lease is what one call holds. It may have several goroutines.
type lease struct {
	budget  *Budget
	tenant  string
	holders atomic.Int32
	asked   atomic.Int64 // in all

	within, beyond int64 // of what is past free, inside and outside the limit; under budget.mu
}

type leaseKey struct{}

// Lease gives a call a lease. End gives back all that it has reserved.
func (b *Budget) Lease(ctx context.Context, tenant string) (_ context.Context, end func()) {
	l := &lease{budget: b, tenant: tenant}
	l.holders.Store(1)
	return context.WithValue(ctx, leaseKey{}, l), l.end
}

// leaseOf returns nil for a context without one, whose memory is not counted.
func leaseOf(ctx context.Context) *lease {
	l, _ := ctx.Value(leaseKey{}).(*lease)
	return l
}

// Prolong keeps a call's lease for work that goes on after its answer.
func Prolong(ctx context.Context) (end func()) {
	l := leaseOf(ctx)
	if l == nil {
		return func() {}
	}
	l.holders.Add(1)
	return l.end
}

func (l *lease) end() {
	if l.holders.Add(-1) == 0 {
		l.release(l.asked.Load())
	}
}

// Reserve adds to a call's lease, or returns ErrFull.
func Reserve(ctx context.Context, bytes int64) error {
	if l := leaseOf(ctx); l != nil && !l.reserve(ctx, bytes, false) {
		return ErrFull
	}
	return nil
}

// Insist is Reserve for the reply to a write, which must be read whatever it
// costs. It waits for room too, and then goes on without.
func Insist(ctx context.Context, bytes int64) error {
	if l := leaseOf(ctx); l != nil {
		l.reserve(ctx, bytes, true)
	}
	return nil
}

// Release gives back a part of what a call has reserved.
func Release(ctx context.Context, bytes int64) {
	if l := leaseOf(ctx); l != nil {
		l.release(bytes)
	}
}

// Mark returns a function that gives back all that the call reserves from now on.
func Mark(ctx context.Context) (rewind func()) {
	l := leaseOf(ctx)
	if l == nil {
		return func() {}
	}
	mark := l.asked.Load()
	return func() { l.release(l.asked.Load() - mark) }
}

func (l *lease) reserve(ctx context.Context, bytes int64, insist bool) bool {
	if l.asked.Add(bytes) <= free {
		return true
	}
	granted, freed := l.take(false)
	if granted {
		return true
	}
	wait := patience
	if deadline, ok := ctx.Deadline(); ok {
		wait = min(wait, time.Until(deadline)/2) // the reply still has to be read
	}
	waiting, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	for !granted && waiting.Err() == nil {
		select {
		case <-freed:
		case <-waiting.Done():
		}
		granted, freed = l.take(false)
	}
	if !granted && insist {
		granted, _ = l.take(true)
	}
	if !granted {
		l.release(bytes)
	}
	return granted
}

// take covers all that the lease has asked for, or returns a channel to wait on.
func (l *lease) take(force bool) (granted bool, freed <-chan struct{}) {
	b := l.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	switch lacking := l.asked.Load() - free - l.within - l.beyond; {
	case lacking <= 0, l.holders.Load() == 0: // nobody would give it back for a call that has ended
	case b.used+lacking <= b.limit && b.byTenant[l.tenant]+lacking <= b.limit/2:
		l.move(lacking)
	case b.overdrawn == nil:
		b.overdrawn, l.beyond = l, l.beyond+lacking
	case force || l.beyond > 0:
		l.beyond += lacking
	default:
		return false, b.freed
	}
	return true, nil
}

func (l *lease) move(bytes int64) {
	b := l.budget
	l.within, b.used = l.within+bytes, b.used+bytes
	if b.byTenant[l.tenant] += bytes; b.byTenant[l.tenant] == 0 {
		delete(b.byTenant, l.tenant)
	}
}

func (l *lease) release(bytes int64) {
	if l.asked.Add(-bytes)+bytes <= free {
		return
	}
	b := l.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	spare := l.within + l.beyond - max(l.asked.Load()-free, 0)
	if spare <= 0 {
		return
	}
	overdraft := min(spare, l.beyond)
	l.move(overdraft - spare)
	if l.beyond -= overdraft; l.beyond == 0 && b.overdrawn == l {
		b.overdrawn = nil
	}
	close(b.freed)
	b.freed = make(chan struct{})
}
