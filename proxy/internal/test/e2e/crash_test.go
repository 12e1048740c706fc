package e2e

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"countersign/proxy/internal/demo"
	"countersign/proxy/internal/ledger"
	"countersign/proxy/internal/operation"
	"countersign/proxy/internal/test/gatewaytest"
)

func TestKilledWhileSendingIsUnknownAndNotSentAgain(t *testing.T) {
	for name, moved := range map[string]bool{"before the money moves": false, "after it has": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := carelessWorld(t, withoutLookup())
			g := &till{w.Spawn(), new(atomic.Int64)}
			held := g.held()
			g.Shop.Inject(demo.Fault{After: moved, Drop: true, Do: func() { g.Process.End(syscall.SIGKILL) }})
			g.Refund(g.Token(demo.Alice), "O-1004", g.newReturn("O-1004"), "60").Is(0)
			id := g.wantWrites(1)[0].JSON()["note"].(string)

			next := &till{w.Start(), g.returns}
			next.later(time.Minute)
			next.reaches(id, "unknown")
			next.Refund(next.Token(demo.Alice), "O-1004", "R-1002", "60").Is(202).Has("operation_id", id)
			next.refund("O-1004", "41").Refused(403, "denied", "over_balance")
			next.wantWrites(1)
			next.Approve(demo.Supervisor, held).Is(200)
			next.reaches(held, "succeeded")
		})
	}
}

// crowd is a group of agents who ask for more refunds than each order's total allows. They repeat
// each call until some gateway answers it.
type crowd struct {
	*gatewaytest.World
	serving atomic.Pointer[gatewaytest.Gateway]
	calls   atomic.Int64
	told    sync.Map // operation → the status of its last reply
	stop    atomic.Bool
	running sync.WaitGroup
}

const crowdOrderTotal, crowdCallsPerOrder = 5_50, 7 // each call asks for 1.00

func (c *crowd) agent() {
	alice := c.Token(demo.Alice)
	for !c.stop.Load() {
		n := c.calls.Add(1)
		order, returnID := fmt.Sprint("O-", 10_000+n/crowdCallsPerOrder), fmt.Sprint("R-", 10_000+n)
		c.Shop.PutOrder(demo.Order{ID: order, Customer: "C-1", Total: crowdOrderTotal})
		c.Shop.PutReturn(demo.Return{ID: returnID, Order: order, Reason: "damaged"})
		answered := func() bool {
			g := c.serving.Load()
			r := g.Refund(alice, order, returnID, "1")
			if r.Operation() != "" {
				c.told.Store(r.Operation(), r.Status)
			}
			for r.Status == 0 && c.serving.Load() == g && !c.stop.Load() {
				time.Sleep(10 * time.Millisecond)
			}
			return r.Status != 0 || c.stop.Load()
		}
		if !answered() {
			c.running.Go(func() { // in the background, because a repeat waits for the dead sender's deadline
				for !answered() {
					continue
				}
			})
		}
	}
}

func TestFiftyKillsUnderConcurrentRefunds(t *testing.T) {
	t.Parallel()
	c := &crowd{World: carelessWorld(t, withReconcile("        absent_after: 10m\n        complete: ${true}"),
		withLimit("turn_wait: 20ms"), inConfigFile("timeout: 20s", "timeout: 2s"), inTools("{USD: 30000}", "{USD: 3000000}"))}
	c.serving.Store(c.Spawn())
	disperse := func() { c.stop.Store(true); c.running.Wait() }
	defer disperse()
	for range 6 {
		c.running.Go(c.agent)
	}
	random := rand.New(rand.NewPCG(1, 2))
	for kill := range 50 {
		process := c.serving.Load().Process
		strike := func() { process.End(syscall.SIGKILL) }
		switch kill % 3 {
		case 0: // when a write has reached the shop, which then drops it
			c.Shop.Inject(demo.Fault{Do: strike, Drop: true})
		case 1: // after the shop has made the refund
			c.Shop.Inject(demo.Fault{Do: strike, After: true})
		default: // at any moment soon after a write
			wait := time.Duration(random.IntN(50_000)) * time.Microsecond
			c.Shop.Inject(demo.Fault{Do: func() { time.AfterFunc(wait, strike) }})
		}
		select {
		case <-process.Exited:
		case <-time.After(time.Minute):
			t.Fatalf("process %d sent no write", kill)
		}
		c.serving.Store(c.Spawn())
	}
	c.stop.Store(true)
	c.serving.Load().Stop()
	disperse()

	// The last gateway's clock is past absent_after, so it can settle everything.
	c.Edit("countersign.yaml", "timeout: 2s", "timeout: 20s")
	c.Advance(15 * time.Minute)
	c.compare(t, finalStates(t, c.Start()))
}

// finalStates waits until every operation is final, and returns their states. A busy machine leaves
// a long queue, so the timeout starts again whenever the queue gets shorter.
func finalStates(t *testing.T, g *gatewaytest.Gateway) map[string]operation.State {
	count := func(states ...operation.State) (sum int64) {
		for _, state := range states {
			n, err := g.Store().Count(t.Context(), demo.Acme, ledger.InState(state))
			if err != nil {
				t.Fatal(err)
			}
			sum += n
		}
		return sum
	}
	empty := func(states ...operation.State) {
		for left := count(states...); left > 0; left = count(states...) {
			gatewaytest.Eventually(t, fmt.Sprint("fewer than ", left, " to be ", states), func() bool { return count(states...) < left })
		}
	}
	empty(operation.Queued, operation.Sending)
	g.Advance(15 * time.Minute) // in case one of this gateway's own sends timed out
	empty(operation.Queued, operation.Sending, operation.Unknown)

	states := map[string]operation.State{}
	for e, err := range g.Server.Ledger.Scan(t.Context(), demo.Acme, ledger.All) {
		if err != nil || !e.Op.State.Final() {
			t.Fatalf("an operation is not final: %+v, %v", e, err)
		}
		states[e.Op.ID] = e.Op.State
	}
	return states
}

func (c *crowd) compare(t *testing.T, states map[string]operation.State) {
	sent, made, byReturn, byOrder := map[string]int{}, map[string]int{}, map[string]int{}, map[string]int64{}
	for _, write := range c.Shop.Writes() {
		id, _ := write.JSON()["note"].(string)
		if sent[id]++; sent[id] > 1 {
			t.Errorf("%s was sent twice", id)
		}
	}
	for _, r := range c.Shop.Refunds("") {
		made[r.Note]++
		byReturn[r.Return]++
		if byOrder[r.Order] += r.Amount; byOrder[r.Order] > crowdOrderTotal || byReturn[r.Return] > 1 || states[r.Note] != operation.Succeeded {
			t.Errorf("%+v is too much, is a second one, or belongs to an operation that is %q", r, states[r.Note])
		}
	}
	counts := map[operation.State]int{}
	for id, state := range states {
		if counts[state]++; state == operation.Succeeded && made[id] != 1 {
			t.Errorf("%s has succeeded, with %d refunds", id, made[id])
		}
	}
	for id, status := range c.told.Range {
		if state := states[id.(string)]; state == "" || (status.(int) < 202 && state != operation.Succeeded) {
			t.Errorf("%s was answered with %d, and is %q", id, status, state)
		}
	}
	t.Logf("%d calls, %d refunds at the shop, and the operations %v", c.calls.Load(), len(made), counts)
	if counts[operation.Succeeded] < 16 || counts[operation.Failed] < 16 {
		t.Error("too few writes were cut off for the test to mean anything")
	}
}
