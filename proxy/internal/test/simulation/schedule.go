package simulation

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"testing/synctest"
	"time"
)

// A fault is what goes wrong at one step.
type fault string

const (
	none fault = ""

	crashBefore fault = "crash before"
	crashAfter  fault = "crash after"
	freeze      fault = "freeze" // the step happens, and then its task stalls

	readFailed   fault = "read failed"
	commitFailed fault = "commit failed"
	commitLost   fault = "commit stored, and reported as failed"

	neverLeft    fault = "request never left"
	lostRequest  fault = "request lost"
	lateRequest  fault = "request arrives after its timeout"
	lostReply    fault = "reply lost"
	errorBefore  fault = "500 before the money moved"
	badAfter     fault = "400 after the money moved"
	errorAfter   fault = "500 after the money moved"
	shopRefuses  fault = "422"
	shopThrottle fault = "429"
	startsSlow   fault = "refund starts as processing"
	startsFailed fault = "refund starts as failed"

	// In an outage, several writes in a row have one of these two faults.
	outageBefore fault = "503 in an outage"
	outageAfter  fault = "504 in an outage, after the money moved"

	loginLost        fault = "reply to a login lost"
	loginRefused     fault = "login refused"
	loginUnavailable fault = "503 to a login"

	// A sender can freeze just before, or just after, it checks its deadline for the last time.
	frozenBeforeClock fault = "frozen on its way to the socket"
	frozenAtSocket    fault = "frozen in the write to the socket"
)

// A kind lists the faults that a type of step can have. Its rate is the percentage of such steps
// that have a fault, before it is multiplied by the world's faultFactor.
type kind struct {
	rate   int
	faults []fault
}

func storeRead() kind { return kind{1, []fault{readFailed, crashBefore, freeze}} }
func storeCommit() kind {
	return kind{4, []fault{commitFailed, commitLost, commitLost, crashBefore, crashAfter, freeze}}
}
func shopRead() kind { return kind{2, []fault{lostReply, errorBefore, crashAfter, freeze}} }
func shopLogin() kind {
	return kind{4, []fault{loginLost, loginRefused, loginUnavailable, crashBefore, crashAfter, freeze}}
}
func shopWrite() kind {
	return kind{25, []fault{
		neverLeft, lostRequest, lateRequest, lostReply, errorBefore, badAfter, errorAfter,
		shopRefuses, shopThrottle, startsSlow, startsSlow, startsFailed, crashBefore, crashAfter, freeze, frozenBeforeClock, frozenAtSocket,
	}}
}

// task is one actor's goroutine.
type task struct {
	id      int
	last    fault // the fault at its previous step
	opening int   // which opening of the breaker its last read from the shop began in, or 0
}

type taskKey struct{}

// taskOf returns the task that a call belongs to. A call that belongs to none gets one whose id is 0.
func taskOf(ctx context.Context) *task {
	if t, found := ctx.Value(taskKey{}).(*task); found {
		return t
	}
	return &task{}
}

// step is a task that waits at a call to the store or the network.
type step struct {
	task    *task
	replica *replica
	what    string
	kind    kind
	resume  chan verdict
}

// verdict is the scheduler's answer to a waiting step. It has the step's fault, if any, and a
// random number (dice) for the fault's details, such as the length of a stall.
type verdict struct {
	fault fault
	dice  int
}

// spawn starts an actor as a new task. The task runs up to its first step before the scheduler
// chooses a step again.
func (w *world) spawn(name string, act func(context.Context)) {
	w.tasks++
	w.trace("task %d: %s", w.tasks, name)
	t := &task{id: w.tasks}
	w.running.Add(1)
	go func() {
		defer w.rouse()
		defer w.running.Add(-1)
		act(context.WithValue(context.Background(), taskKey{}, t))
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.spared, t)
	}()
}

// wait blocks a task until the scheduler chooses its step. The calls of the final checks, and those
// of a replica that is starting, belong to no task and do not block.
func (w *world) wait(ctx context.Context, r *replica, k kind, what string) verdict {
	t := taskOf(ctx)
	if t.id == 0 {
		return verdict{}
	}
	s := &step{task: t, replica: r, what: what, kind: k, resume: make(chan verdict)}
	w.mu.Lock()
	w.waiting = append(w.waiting, s)
	w.mu.Unlock()
	w.rouse()
	return <-s.resume
}

// rouse tells the loop in drain that a task has stopped at a store or network call, or has ended.
// It never blocks.
func (w *world) rouse() {
	select {
	case w.stirred <- struct{}{}:
	default:
	}
}

// release lets one waiting step happen, and reports whether there was one.
func (w *world) release() bool {
	synctest.Wait()
	s := w.next()
	if s == nil {
		return false
	}
	v := verdict{w.spare(s, w.chooseFault(s)), w.rand.IntN(1 << 20)}
	if v.fault == frozenAtSocket {
		w.workDuringFreeze()
	}
	if s.task.last = v.fault; v.fault != none {
		w.result.Counts[string(v.fault)]++
	}
	w.result.Counts["steps"]++
	w.trace("  %d %s %s", s.task.id, s.what, v.fault)
	s.resume <- v
	w.advanceClock(2 * time.Millisecond)
	return true
}

// next chooses a waiting step at random and removes it from the list. It returns nil if no step is
// waiting.
func (w *world) next() *step {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.waiting) == 0 {
		return nil
	}
	slices.SortFunc(w.waiting, func(a, b *step) int { return cmp.Compare(a.task.id, b.task.id) })
	// Staying with one task for a while lets it overtake others by many steps.
	i := slices.IndexFunc(w.waiting, func(s *step) bool { return s.task == w.current })
	if i < 0 || w.rand.IntN(100) >= w.stickiness {
		i = w.rand.IntN(len(w.waiting))
	}
	s := w.waiting[i]
	w.waiting, w.current = slices.Delete(w.waiting, i, i+1), s.task
	return s
}

// spare protects a sender that froze in its write, until its task ends: it gets no more faults, and
// no other task crashes its replica. Only that sender can correct the gateway's records, and
// docs/guarantees.md promises nothing if it dies first. It returns the fault that the step may have.
func (w *world) spare(s *step, f fault) fault {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.spared[s.task] != nil:
		return none
	case (f == crashBefore || f == crashAfter) && slices.Contains(slices.Collect(maps.Values(w.spared)), s.replica):
		return none
	case f == frozenAtSocket:
		w.spared[s.task] = s.replica
	}
	return f
}

func (w *world) chooseFault(s *step) fault {
	if w.outage > 0 && slices.Equal(s.kind.faults, shopWrite().faults) {
		w.outage--
		return pick(w, outageBefore, outageAfter)
	}
	// The ledger retries a failed commit at once, so only two failures in a row leave the commit in
	// doubt. Make that likely.
	last := s.task.last
	if w.faultFactor > 0 && (last == commitFailed || last == commitLost) && slices.Contains(s.kind.faults, last) && w.rand.IntN(2) == 0 {
		return last
	}
	if w.rand.IntN(100) < s.kind.rate*w.faultFactor {
		return s.kind.faults[w.rand.IntN(len(s.kind.faults))]
	}
	return none
}

// advanceClock moves the clock forward by a random time between most/2 and most. The random
// nanoseconds keep two timers from firing at the same instant.
func (w *world) advanceClock(most time.Duration) {
	synctest.Wait()
	time.Sleep(most/2 + time.Duration(w.rand.Int64N(int64(most/2))))
	synctest.Wait()
}

// drain runs every task to its end.
func (w *world) drain() {
	for {
		if w.release() {
			continue
		}
		if w.running.Load() == 0 {
			return
		}
		<-w.stirred
	}
}

func (w *world) trace(format string, args ...any) {
	w.result.Trace = append(w.result.Trace, fmt.Sprintf("%14s ", time.Since(epoch()).Round(time.Microsecond))+fmt.Sprintf(format, args...))
}
