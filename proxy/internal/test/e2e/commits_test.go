package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"countersign/proxy/internal/demo"
	"countersign/proxy/internal/server"
	"countersign/proxy/internal/store"
	"countersign/proxy/internal/test/gatewaytest"
)

// faltering is a store that fails some of the commits that write an operation. It begins with the
// nth such commit, and fails `times` of them. If stored is true, it stores each one before it
// reports the failure.
type faltering struct {
	store.Store
	nth, times int
	stored     bool

	mu     sync.Mutex
	seen   int
	struck int
}

func (s *faltering) Commit(ctx context.Context, c *store.Commit) error {
	s.mu.Lock()
	strikes := false
	if slices.ContainsFunc(c.Puts, func(p store.Put) bool { return strings.HasPrefix(p.Key, "op/") }) {
		s.seen++
		if strikes = s.seen >= s.nth && s.struck < s.times; strikes {
			s.struck++
		}
	}
	s.mu.Unlock()
	if !strikes {
		return s.Store.Commit(ctx, c)
	}
	if s.stored {
		_ = s.Store.Commit(ctx, c)
	}
	return errors.New("the disk faltered")
}

func (s *faltering) spent() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.struck == s.times
}

// A held refund has four commits: its hold, its approval, its claim and its outcome. A refund that
// needs no approval has only the last two. The ledger retries a failed commit once, and a sender
// tries four times to store an outcome, so 2 and 8 failures in a row use up those retries.
func TestEachCommitFailsBeforeAndAfterItIsStored(t *testing.T) {
	for amount, commits := range map[string][]string{"10": {"claim", "outcome"}, "150": {"hold", "approval", "claim", "outcome"}} {
		for i, commit := range commits {
			for _, times := range []int{1, 2, 8} {
				for _, stored := range []bool{false, true} {
					if times == 8 && commit != "outcome" {
						continue
					}
					t.Run(fmt.Sprintf("%s of %s, %d times, stored %t", commit, amount, times, stored), func(t *testing.T) {
						t.Parallel()
						abandoned := times == 8 || (commit == "claim" && stored && times == 2)
						refundOnce(t, amount, &faltering{nth: i + 1, times: times, stored: stored}, abandoned)
					})
				}
			}
		}
	}
}

// refundOnce plays an agent and a supervisor who each retry what fails, until the refund is done.
// It checks that the shop got one write. If the fault leaves a claim abandoned, it moves the clock
// past absent_after.
func refundOnce(t *testing.T, amount string, state *faltering, abandoned bool) {
	g := tillOn(carelessWorld(t, provesAbsent()), func(o *server.Options) { state.Store, o.Store = o.Store, state })
	gatewaytest.Eventually(t, "the refund", func() bool {
		if abandoned && state.spent() {
			abandoned = false
			g.Advance(11 * time.Minute)
		}
		list, _ := g.Console(demo.Operator, "GET /operations", "").Is(200).Get("operations").([]any)
		if len(list) > 0 {
			switch op := list[0].(map[string]any); op["state"] {
			case "held":
				g.Approve(demo.Supervisor, op["operation_id"].(string))
				return false
			case "queued", "sending", "unknown":
				return false
			}
		}
		r := g.Refund(g.Token(demo.Alice), "O-1002", "R-3", amount)
		if r.Status == 503 && r.Text("operation_id") == "" || !slices.Contains([]int{201, 200, 202, 503}, r.Status) {
			t.Fatalf("got %s", r)
		}
		return r.Status < 202
	})
	if g.wantWrites(1); len(g.Shop.Refunds("")) != 1 {
		t.Errorf("the shop has %v", g.Shop.Refunds(""))
	}
	gatewaytest.Eventually(t, "every fault to have struck", state.spent)
}
