package worker

import (
	"slices"
	"sync"

	"countersign/proxy/internal/store"
)

// queue is what this process knows of the steps that it takes for one of the store's queues.
type queue struct {
	name   string
	step   Step
	wake   chan struct{}
	cursor *store.Overdue // how far the walk through a long queue has got; nil between walks

	mu       sync.Mutex
	running  map[store.Ref]bool
	byTenant map[string]int
	// A record whose step fails stays the longest overdue. It is passed over there,
	// and is tried again from this list, in turn with the others that have failed.
	failed   []store.Ref
	isFailed map[store.Ref]bool
	retries  int // how many of them may be tried now
}

// begin takes room for the step of a record that has not failed, and reports whether there was any.
func (q *queue) begin(ref store.Ref) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return !q.isFailed[ref] && q.occupy(ref)
}

func (q *queue) occupy(ref store.Ref) bool {
	if q.running[ref] || len(q.running) == maxSteps || q.byTenant[ref.Tenant] == tenantSteps {
		return false
	}
	q.running[ref] = true
	q.byTenant[ref.Tenant]++
	return true
}

// allowRetry lets one failed record be tried again.
func (q *queue) allowRetry() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.retries = max(q.retries, 1)
}

// beginRetries takes room for as many failed records as may be tried now, the longest untried first.
func (q *queue) beginRetries() (begun []store.Ref) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.failed = slices.DeleteFunc(q.failed, func(ref store.Ref) bool {
		if q.retries == 0 || !q.occupy(ref) {
			return false
		}
		q.retries--
		begun = append(begun, ref)
		return true
	})
	return begun
}

func (q *queue) end(ref store.Ref, failed bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case failed:
		q.failed, q.isFailed[ref] = append(q.failed, ref), true
	case q.isFailed[ref]: // the cause may be gone, so the others need not wait
		delete(q.isFailed, ref)
		q.retries = min(q.retries+2, len(q.failed))
	}
	delete(q.running, ref)
	if q.byTenant[ref.Tenant]--; q.byTenant[ref.Tenant] == 0 {
		delete(q.byTenant, ref.Tenant)
	}
	ring(q.wake)
}
