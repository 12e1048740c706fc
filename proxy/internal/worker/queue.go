package worker

import (
	"slices"
	"sync"

	"countersign/proxy/internal/store"
)

// queue tracks the steps that this process is running for one of the store's queues.
type queue struct {
	name   string
	step   Step
	wake   chan struct{}
	cursor *store.Overdue // where the scan of a long queue continues; nil between scans

	mu       sync.Mutex
	running  map[store.Ref]bool
	byTenant map[string]int
	// A record whose step fails stays at the head of the store's queue. It is skipped there, and
	// retried from this list instead, in turn with the other failed records.
	failed   []store.Ref
	isFailed map[store.Ref]bool
	retries  int // how many failed records may be retried now
}

// begin reserves a slot for a record's step, and reports whether it did. It refuses a record that
// has failed or is already running, and one for which there is no free slot.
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

// beginRetries reserves slots for as many failed records as may be retried now, and returns those
// records. It starts with the one that has waited longest.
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
	case q.isFailed[ref]: // a retry succeeded, so the cause may be gone: retry the others sooner
		delete(q.isFailed, ref)
		q.retries = min(q.retries+2, len(q.failed))
	}
	delete(q.running, ref)
	if q.byTenant[ref.Tenant]--; q.byTenant[ref.Tenant] == 0 {
		delete(q.byTenant, ref.Tenant)
	}
	ring(q.wake)
}
