package worker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sort"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"countersign/proxy/internal/store"
)

// backlog is a fake store with one queue. All its records are due, and the first is the most
// overdue.
type backlog struct {
	store.Store
	mu  sync.Mutex
	due []store.Overdue
}

func (b *backlog) Due(_ context.Context, _ string, _ time.Time, after *store.Overdue, limit int) ([]store.Overdue, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	rest := b.due[sort.Search(len(b.due), func(i int) bool { return after == nil || b.due[i].Since > after.Since }):]
	return slices.Clone(rest[:min(limit, len(rest))]), nil
}

func (b *backlog) add(tenant, kind string, n int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for i := range n {
		b.due = append(b.due, store.Overdue{Ref: store.Ref{Tenant: tenant, Key: fmt.Sprint(kind, i)}, Since: int64(len(b.due))})
	}
}

func (b *backlog) done(ref store.Ref) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.due = slices.DeleteFunc(b.due, func(r store.Overdue) bool { return r.Ref == ref })
}

// work runs a worker for a length of synctest's fake time, stops it, and returns how many records
// are still due.
func (b *backlog) work(length time.Duration, step Step) int {
	w := New(b, time.Now, slog.New(slog.DiscardHandler), &Alarm{}, Queue{"queue", step})
	ctx, cancel := context.WithTimeout(context.Background(), length)
	defer cancel()
	w.Run(ctx)
	return len(b.due)
}

func TestHungTenantTakesOnlyItsShare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := &backlog{}
		b.add("hung", "op", 2*pageSize)
		b.add("well", "op", 20)
		var hung atomic.Int64
		left := b.work(time.Second, func(ctx context.Context, ref store.Ref) error {
			if ref.Tenant == "hung" {
				hung.Add(1)
				<-ctx.Done()
				return ctx.Err()
			}
			b.done(ref)
			return nil
		})
		if left != 2*pageSize || hung.Load() > 2*tenantSteps {
			t.Errorf("%d are still due, and %d steps hung", left, hung.Load())
		}
	})
}

func TestRecordsThatKeepFailingStarveNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const damaged, length = pageSize + tenantSteps, time.Minute
		b := &backlog{}
		b.add("acme", "damaged", damaged)
		b.add("acme", "sound", 1)
		b.add("acme", "unlucky", 1)
		var steps atomic.Int64
		var unlucky atomic.Bool
		left := b.work(length, func(_ context.Context, ref store.Ref) error {
			if steps.Add(1); ref.Key == "sound0" || (ref.Key == "unlucky0" && unlucky.Swap(true)) {
				b.done(ref)
				return nil
			}
			return errors.New("it cannot be read")
		})
		if most := int64(tenantSteps*(length/errorPause+2)) + 2; left != damaged || steps.Load() > most {
			t.Errorf("%d are still due, after %d steps", left, steps.Load())
		}
	})
}

func TestNoBacklogIsLongEnoughToStarveOthers(t *testing.T) {
	for name, stuck := range map[string]Step{
		"hung":    func(ctx context.Context, _ store.Ref) error { <-ctx.Done(); return ctx.Err() },
		"failing": func(context.Context, store.Ref) error { return errors.New("it cannot be read") },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				const length = 20_000
				b := &backlog{}
				b.add("stuck", "op", length)
				b.add("well", "op", 20)
				left := b.work(5*time.Second, func(ctx context.Context, ref store.Ref) error {
					if ref.Tenant == "stuck" {
						return stuck(ctx, ref)
					}
					b.done(ref)
					return nil
				})
				if left != length {
					t.Errorf("%d of the other tenant's records are still due", left-length)
				}
			})
		})
	}
}

func TestRecordsThatFailedInAnOutageAreSoonDoneAfterIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, over := &backlog{}, time.Now().Add(time.Minute)
		b.add("acme", "op", 500)
		left := b.work(time.Minute+time.Second, func(_ context.Context, ref store.Ref) error {
			if time.Now().Before(over) {
				return errors.New("the disk is full")
			}
			b.done(ref)
			return nil
		})
		if left != 0 {
			t.Errorf("%d are still due", left)
		}
	})
}

func TestAStepThatPanicsStopsNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := &backlog{}
		b.add("acme", "op", 3)
		left := b.work(time.Second, func(_ context.Context, ref store.Ref) error {
			if ref.Key == "op0" {
				panic("a bug")
			}
			b.done(ref)
			return nil
		})
		if left != 1 {
			t.Errorf("%d are still due, want only the one whose step panics", left)
		}
	})
}

func TestRunReturnsOnlyWhenItsStepsHave(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := &backlog{}
		b.add("acme", "op", 1)
		var steps atomic.Int64
		left := b.work(time.Second, func(_ context.Context, ref store.Ref) error {
			steps.Add(1)
			time.Sleep(time.Minute) // a send does not stop for a shutdown
			b.done(ref)
			return nil
		})
		if left != 0 || steps.Load() != 1 {
			t.Errorf("%d are still due, after %d steps", left, steps.Load())
		}
	})
}
