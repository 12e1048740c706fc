package ledger

import (
	"context"
	"slices"
	"sync"
	"time"

	"countersign/proxy/internal/operation"
)

// pollInterval is how often a waiting call checks for a change that another process has made.
const pollInterval = 250 * time.Millisecond

// watchers are the calls in this process that wait for an operation to change.
type watchers struct {
	mu      sync.Mutex
	waiting map[string][]chan struct{}
}

func (w *watchers) add(id string) (changed chan struct{}, remove func()) {
	changed = make(chan struct{}, 1)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.waiting == nil {
		w.waiting = map[string][]chan struct{}{}
	}
	w.waiting[id] = append(w.waiting[id], changed)
	return changed, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.waiting[id] = slices.DeleteFunc(w.waiting[id], func(c chan struct{}) bool { return c == changed }); len(w.waiting[id]) == 0 {
			delete(w.waiting, id)
		}
	}
}

func (w *watchers) notify(id string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, changed := range w.waiting[id] {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
}

// Await waits until done is true of the operation, and returns it. If ctx ends or the store fails
// first, it returns the operation as it was last read.
func (l *Ledger) Await(ctx context.Context, e *Entry, done func(*operation.Operation) bool) *Entry {
	if done(e.Op) {
		return e
	}
	changed, remove := l.watchers.add(e.Op.ID)
	defer remove()
	poll := time.NewTicker(pollInterval)
	defer poll.Stop()
	for {
		newer, _ := l.Operation(ctx, e.Op.Caller.Tenant, e.Op.ID)
		if newer == nil {
			return e
		}
		if e = newer; done(e.Op) {
			return e
		}
		select {
		case <-changed:
		case <-poll.C:
		case <-ctx.Done():
			return e
		}
	}
}
