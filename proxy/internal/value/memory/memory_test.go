package memory

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

const mega = 1 << 20

func TestCallsWaitForRoomAndAreThenRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := NewBudget(8 * mega)
		reserve := func(tenant string, bytes int64) (context.Context, func(), error) {
			ctx, end := b.Lease(t.Context(), tenant)
			return ctx, end, Reserve(ctx, bytes)
		}
		_, endFirst, first := reserve("acme", 4*mega)
		_, endHuge, huge := reserve("acme", 100*mega) // the one overdraft
		_, endOther, other := reserve("globex", 4*mega)
		_, endSmall, small := reserve("acme", free)
		if err := errors.Join(first, huge, other, small); err != nil {
			t.Fatal(err)
		}
		ctx, endLate, err := reserve("acme", mega)
		if !errors.Is(err, ErrFull) {
			t.Errorf("past the tenant's share: %v", err)
		}
		time.AfterFunc(time.Second, endFirst)
		if err := Reserve(ctx, mega); err != nil {
			t.Errorf("after room was made: %v", err)
		}
		if err := Insist(ctx, 50*mega); err != nil {
			t.Errorf("a write's reply: %v", err)
		}
		for _, end := range []func(){endHuge, endOther, endSmall, endLate} {
			end()
		}
		if b.used != 0 || b.overdrawn != nil || len(b.byTenant) != 0 {
			t.Errorf("not all was given back: %+v", b)
		}
	})
}

func TestCallsThatEachHoldAPartAllFinish(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := NewBudget(8 * mega)
		var calls sync.WaitGroup
		for range 50 {
			calls.Go(func() {
				ctx, end := b.Lease(t.Context(), "acme")
				defer end()
				for range 10 {
					if err := Reserve(ctx, mega); err != nil {
						t.Error(err)
						return
					}
					time.Sleep(time.Millisecond)
				}
			})
		}
		calls.Wait()
	})
}
