// Package worker runs what falls due in time: queued sends, expiries, recovery
// after a crash, lookups and clean-up.
//
// It holds no rule and nothing durable. The store says what is due, and each step is a
// conditional commit, so every replica runs a worker and none of them leads.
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
	errorPause   = time.Second // before a queue that could not be read is read again

	// One tenant's hung upstream can occupy only its share of a queue's steps.
	maxSteps    = 64
	tenantSteps = 8
	pageSize    = 128
	// Behind such a tenant's backlog, the worker walks on by so many records at each poll.
	stride = 4096
)

// Step handles one record that is due. It must move the record's due time on,
// or take it out of the queue. It must do nothing to one that is no longer due.
type Step func(context.Context, store.Ref) error

// Queue names one of the store's queues, and the step that handles its records.
type Queue struct {
	Name string
	Step Step
}

// Alarm wakes the worker when work is due, so that it need not wait for its next
// poll. It is apart from the Worker because the ledger rings it, and the worker's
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

// Worker takes the due steps of some queues.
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

// Run works until ctx ends, and returns when the steps under way have.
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

// start begins as many due steps as there is room for. It always looks at the
// longest overdue. Those may all be one tenant's, or keep failing, so at each poll
// it also walks further through the rest of the queue, however long that is.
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

// Once takes one step for each of the longest overdue records, one after another,
// for callers that own the clock. It returns how many steps it took.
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
