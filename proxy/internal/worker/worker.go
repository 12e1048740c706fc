// Package worker runs background work when it is due: queued sends, expiries, recovery after a
// crash, lookups and clean-up.
//
// The worker has no business rules and no durable state. The store says what is due, and each step
// is a conditional commit, so every replica runs a worker and no leader is needed.
package worker

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"countersign/proxy/internal/store"
	"countersign/proxy/internal/value/panics"
)

const (
	pollInterval = 200 * time.Millisecond
	errorPause   = time.Second // the wait after a queue could not be read

	// A queue runs at most maxSteps steps at once, and at most tenantSteps for one tenant, so that
	// one tenant's hung upstream cannot block the others.
	maxSteps    = 64
	tenantSteps = 8
	pageSize    = 128
	// stride is how many more records the worker scans at each poll, to find other tenants' work
	// behind one tenant's backlog.
	stride = 4096
)

// Step handles one record that is due. It must either give the record a later due time or remove it
// from the queue. It must do nothing to a record that is no longer due.
type Step func(context.Context, store.Ref) error

// Queue names one of the store's queues, and the step that handles its records.
type Queue struct {
	Name string
	Step Step
}

// Alarm wakes the worker when work is due, so that it need not wait for its next poll. It is
// separate from Worker to break a dependency cycle: the ledger rings the alarm, and the worker's
// steps need the ledger. The zero Alarm is ready to use.
type Alarm struct {
	bells sync.Map // queue name → chan struct{}
}

// Ring makes the worker look at a queue now.
func (a *Alarm) Ring(queue string) { ring(a.bell(queue)) }

func (a *Alarm) bell(queue string) chan struct{} {
	bell, found := a.bells.Load(queue)
	if !found {
		bell, _ = a.bells.LoadOrStore(queue, make(chan struct{}, 1))
	}
	return bell.(chan struct{})
}

func ring(bell chan struct{}) {
	select {
	case bell <- struct{}{}:
	default: // it has been rung already
	}
}

// Worker polls a set of queues, and runs a step for each record that is due.
type Worker struct {
	store  store.Store
	now    func() time.Time
	log    *slog.Logger
	queues []*queue
}

// New returns a worker for the queues. It starts no work.
func New(s store.Store, now func() time.Time, log *slog.Logger, alarm *Alarm, queues ...Queue) *Worker {
	w := &Worker{store: s, now: now, log: log}
	for _, q := range queues {
		w.queues = append(w.queues, &queue{
			name: q.Name, step: q.Step, wake: alarm.bell(q.Name),
			running: map[store.Ref]bool{}, byTenant: map[string]int{}, isFailed: map[store.Ref]bool{},
		})
	}
	return w
}

// Run works until ctx ends, and returns after the running steps have finished.
func (w *Worker) Run(ctx context.Context) {
	var all sync.WaitGroup
	for _, q := range w.queues {
		all.Go(func() { w.serve(ctx, q, &all) })
	}
	all.Wait()
}

func (w *Worker) serve(ctx context.Context, q *queue, all *sync.WaitGroup) {
	poll := time.NewTicker(pollInterval)
	defer poll.Stop()
	for polled := true; ctx.Err() == nil; {
		if err := w.start(ctx, q, polled, all); err != nil {
			w.failed(ctx, err, "queue", q.name)
			select {
			case <-time.After(errorPause):
			case <-ctx.Done():
			}
		}
		select {
		case <-q.wake:
			polled = false
		case <-poll.C:
			polled = true
			q.allowRetry()
		case <-ctx.Done():
		}
	}
}

// start begins as many due steps as there are free slots for. It always reads the head of the
// queue, where the most overdue records are. Those may all belong to one tenant, or keep failing,
// so at each poll it also scans the next part of the queue, until it reaches the end.
func (w *Worker) start(ctx context.Context, q *queue, polled bool, all *sync.WaitGroup) error {
	head, err := w.store.Due(ctx, q.name, w.now(), nil, pageSize)
	if err != nil {
		return err
	}
	var deeper []store.Overdue
	if len(head) < pageSize {
		q.cursor = nil
	} else if polled {
		deeper, err = w.store.Due(ctx, q.name, w.now(), cmp.Or(q.cursor, &head[pageSize-1]), stride)
		if q.cursor = nil; len(deeper) == stride {
			q.cursor = new(deeper[stride-1])
		}
	}
	begun := q.beginRetries()
	for _, due := range slices.Concat(head, deeper) {
		if q.begin(due.Ref) {
			begun = append(begun, due.Ref)
		}
	}
	for _, ref := range begun {
		all.Go(func() { w.take(ctx, q, ref) })
	}
	return err
}

func (w *Worker) take(ctx context.Context, q *queue, ref store.Ref) {
	err := ctx.Err()
	if err == nil {
		err = panics.Catch(func() error { return q.step(ctx, ref) })
	}
	failed := err != nil && !errors.Is(err, store.ErrConflict)
	if failed {
		w.failed(ctx, err, "queue", q.name, "tenant", ref.Tenant, "key", ref.Key)
	}
	q.end(ref, failed)
}

func (w *Worker) failed(ctx context.Context, err error, about ...any) {
	level := slog.LevelWarn
	if _, isBug := errors.AsType[*panics.Error](err); isBug {
		level = slog.LevelError
	}
	if ctx.Err() == nil {
		w.log.Log(ctx, level, "background work failed, and will be tried again", append(about, "error", err)...)
	}
}

// Once runs one step for each of the most overdue records, one after another, and returns the
// number of steps. It is for callers that control the clock, such as tests.
func (w *Worker) Once(ctx context.Context) (steps int, err error) {
	for _, q := range w.queues {
		due, dueErr := w.store.Due(ctx, q.name, w.now(), nil, stride)
		err = errors.Join(err, dueErr)
		for _, record := range due {
			steps, err = steps+1, errors.Join(err, q.step(ctx, record.Ref))
		}
	}
	return steps, err
}
