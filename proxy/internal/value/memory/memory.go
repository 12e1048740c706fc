// Package memory limits the memory that requests and replies in progress take up once they are
// decoded, which can be fifty times their size as text.
//
// Each call has a lease, which is carried in its context. Code that is about to build something
// large reserves the memory first. If the Budget has no room, the call waits briefly and is then
// refused. Small calls never use the Budget.
package memory

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"countersign/proxy/internal/value/problem"
)

const (
	// free is how many bytes a call can use without drawing on the Budget. The total over all calls
	// is bounded by limits.concurrent_calls.
	free = 128 << 10
	// patience is the longest that a reservation waits for room.
	patience = 3 * time.Second
)

// ErrFull is the answer to a call for which there was no room.
var ErrFull = &problem.Problem{
	Code: problem.Unavailable, Reasons: []string{"decoded_bytes"}, RetryAfter: 1,
	Detail: "The gateway is busy with other large requests or replies. Nothing was done; try again in a second.",
}

// Budget is the memory that all calls share. One tenant can take at most half of it. It is safe for
// concurrent use.
//
// One call at a time may overdraw the budget. This lets a call that is larger than the whole budget
// run, and prevents a deadlock between calls that have each reserved a part and need more.
type Budget struct {
	limit int64

	mu        sync.Mutex
	used      int64
	byTenant  map[string]int64
	overdrawn *lease
	freed     chan struct{} // closed, and replaced, when memory is given back
}

// NewBudget returns a budget of limit bytes.
func NewBudget(limit int64) *Budget {
	return &Budget{limit: limit, byTenant: map[string]int64{}, freed: make(chan struct{})}
}

// lease is the memory that one call has reserved. Several goroutines of the call may use it at
// once.
type lease struct {
	budget *Budget
	tenant string
	users  atomic.Int32 // the call itself, and each Prolong that has not ended
	asked  atomic.Int64 // the total bytes reserved, including the free allowance

	// within and beyond split the bytes above the free allowance into those that fit in the budget
	// and those that overdraw it. budget.mu guards them.
	within, beyond int64
}

type leaseKey struct{}

// Lease returns a context with a new lease for one call. Calling end releases all that the call has
// reserved.
func (b *Budget) Lease(ctx context.Context, tenant string) (_ context.Context, end func()) {
	l := &lease{budget: b, tenant: tenant}
	l.users.Store(1)
	return context.WithValue(ctx, leaseKey{}, l), l.end
}

// leaseOf returns the context's lease. It returns nil if there is none, and memory is then not
// counted.
func leaseOf(ctx context.Context) *lease {
	l, _ := ctx.Value(leaseKey{}).(*lease)
	return l
}

// Prolong keeps a call's lease alive for work that continues after the call is answered. That work
// must call end when it is done.
func Prolong(ctx context.Context) (end func()) {
	l := leaseOf(ctx)
	if l == nil {
		return func() {}
	}
	l.users.Add(1)
	return l.end
}

func (l *lease) end() {
	if l.users.Add(-1) == 0 {
		l.release(l.asked.Load())
	}
}

// Reserve adds bytes to a call's lease. It waits briefly for room, and then returns ErrFull.
func Reserve(ctx context.Context, bytes int64) error {
	if l := leaseOf(ctx); l != nil && !l.reserve(ctx, bytes, false) {
		return ErrFull
	}
	return nil
}

// Insist is like Reserve, but never fails: if there is still no room after the wait, it overdraws
// the budget. It is for the reply to a write, which must be read whatever it costs.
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

// Mark returns a function that releases everything that the call has reserved since Mark was
// called.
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
		wait = min(wait, time.Until(deadline)/2) // leave time to read the reply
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

// take draws on the budget for all that the lease has asked for. If there is no room, it returns a
// channel that is closed when memory is released.
func (l *lease) take(force bool) (granted bool, freed <-chan struct{}) {
	b := l.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	switch lacking := l.asked.Load() - free - l.within - l.beyond; {
	case lacking <= 0, l.users.Load() == 0: // if the call has ended, nobody would release the memory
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
