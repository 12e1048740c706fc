package e2e

import (
	"fmt"
	"testing"
	"time"

	"countersign/proxy/internal/demo"
	"countersign/proxy/internal/test/gatewaytest"
)

func TestAmountBudgetDeniesPastItsLastCentAndRollsOn(t *testing.T) {
	g := openTill(t, withBudget("window: 1h, amount: {USD: 5000}, over: deny"))
	g.refund("O-1002", "30").Is(201)
	g.Advance(30 * time.Minute)
	g.refund("O-1002", "20.01").Refused(429, "over_limit", "budget:test")
	g.refund("O-1002", "20").Is(201)
	g.refund("O-1002", "0.01").Refused(429, "over_limit", "budget:test")
	g.refund("O-1002", "500").Refused(429, "over_limit", "budget:test") // not held: no approval could send it

	g.Advance(25 * time.Minute)
	g.refund("O-1002", "0.01").Refused(429, "over_limit", "budget:test")
	g.Advance(7 * time.Minute) // the first refund has left the window, but the second has not
	g.refund("O-1002", "30.01").Refused(429, "over_limit", "budget:test")
	g.refund("O-1002", "30").Is(201)
	g.wantWrites(3)
}

func TestCurrencyThatABudgetDoesNotListIsOver(t *testing.T) {
	g := openTill(t)
	g.Shop.PutOrder(demo.Order{ID: "O-5", Customer: "C-1", Currency: "EUR", Total: 100_00})
	g.refund("O-5", "1").Refused(429, "over_limit", "budget:store_daily")
	g.wantWrites(0)
}

func TestCallsBudgetCountsReadsAndNotRepeats(t *testing.T) {
	g := openTill(t, inTools("budgets:\n", "budgets:\n  test: {tools: [get_order, create_refund], window: 1h, calls: 2, over: deny}\n"))
	alice := g.Token(demo.Alice)
	g.Call(alice, "GET /orders/O-2001", "").Refused(403, "denied") // a refusal is not charged
	g.Refund(alice, "O-1001", "R-1", "1").Is(201)
	g.Refund(alice, "O-1001", "R-1", "1").Is(201)
	g.Call(alice, "GET /orders/O-1001", "").Is(200)
	g.Call(alice, "GET /orders/O-1001", "").Refused(429, "over_limit", "budget:test")
	g.refund("O-1001", "1").Refused(429, "over_limit", "budget:test")
	g.wantWrites(1)
}

func TestInFlightBudgetEndsAtAnyFinalState(t *testing.T) {
	g := openTill(t, withBudget("in_flight: 1, over: deny"))
	g.refund("O-1001", "1").Is(201)
	for status, state := range map[string]string{demo.Done: "succeeded", demo.Failed: "failed"} {
		id := g.pending("O-1001", "1")
		g.later(72 * time.Hour) // an in-flight budget has no window
		g.refund("O-1002", "1").Refused(429, "over_limit", "budget:test")
		g.finish(id, status)
		g.later(2 * time.Hour)
		g.reaches(id, state)
	}
	g.refund("O-1002", "1").Is(201)
	g.wantWrites(4)
}

func TestBudgetIsCountedPer(t *testing.T) {
	type refund struct{ subject, agent, task, order string }
	first := refund{demo.Alice, gatewaytest.Bot, "T-1", "O-1001"}
	others := map[string]refund{
		"order":  {demo.Alice, gatewaytest.Bot, "T-1", "O-1002"},
		"task":   {demo.Alice, gatewaytest.Bot, "T-2", "O-1001"},
		"agent":  {demo.Alice, gatewaytest.Helper, "T-1", "O-1001"},
		"user":   {demo.Bob, gatewaytest.Bot, "T-1", "O-2001"},
		"tenant": {demo.Gina, gatewaytest.Bot, "T-1", "O-3001"},
	}
	for _, test := range []struct{ per, shares, apart string }{
		{"", "user", "tenant"},
		{"subject", "agent", "user"},
		{"agent", "user", "agent"},
		{"task", "order", "task"},
		{"task", "agent", "user"},
		{"resource", "agent", "order"},
		{"payee", "order", "user"},
		{"subject, agent", "task", "agent"},
	} {
		t.Run(test.per+" and another "+test.apart, func(t *testing.T) {
			g := openTill(t, withBudget("per: ["+test.per+"], window: 1h, calls: 1, over: deny"),
				inTools("      at_most:", "      payee: ${facts.order.owner}\n      at_most:"))
			ask := func(r refund) *gatewaytest.Reply {
				task := fmt.Sprintf(`[{"type": "countersign_task", "id": %q}]`, r.task)
				return g.refundAs(g.Exchange(r.agent, g.Login.Token(r.subject), "", task).Is(200).Text("access_token"), r.order, "1")
			}
			ask(first).Is(201)
			ask(others[test.shares]).Refused(429, "over_limit", "budget:test")
			ask(others[test.apart]).Is(201)
			g.wantWrites(2)
		})
	}
}

func TestHoldingBudgetIsApprovedPastAndStillCharged(t *testing.T) {
	g := openTill(t, withBudget("window: 1h, amount: {USD: 5000}, over: hold, approval: {self: true}"))
	g.refund("O-1002", "40").Is(201)
	id := g.refund("O-1002", "20").Is(202).Has("state", "held").Because("budget:test").Operation()
	g.Approve(demo.Supervisor, id).Refused(403, "denied", "not_an_approver") // the budget has its own approval rules
	g.Approve(demo.Alice, id).Is(200)
	g.reaches(id, "succeeded")
	g.refund("O-1002", "0.01").Is(202).Because("budget:test")
	g.wantWrites(2)
}

func TestBudgetThatFillsWhileACallIsHeld(t *testing.T) {
	for over, state := range map[string]string{"deny": "invalidated", "hold": "held"} {
		t.Run(over, func(t *testing.T) {
			g := openTill(t, withBudget("window: 1h, amount: {USD: 16000}, over: "+over))
			id := g.refund("O-1002", "150").Is(202).Because("not_auto_approved").Operation()
			g.refund("O-1001", "20").Is(201) // a hold is not charged
			g.Approve(demo.Supervisor, id).Is(200)
			if r := g.reaches(id, state); over == "deny" {
				r.Because("budget:test")
			} else {
				r.Because("not_auto_approved", "budget:test") // the approver was not shown this reason
			}
			g.wantWrites(1)
		})
	}
}

func TestChargeIsKeptWhileUnsettledAndReturnedOnce(t *testing.T) {
	g := openTill(t, withoutLookup(), withBudget("window: 24h, amount: {USD: 5000}, over: deny"))
	g.refund("O-1002", "10").Is(201)
	g.Shop.Inject(demo.Fault{Status: 422})
	g.refund("O-1002", "40").Refused(422, "upstream_refused")
	unknown, pending := g.unknown("O-1002", "25", false), g.pending("O-1002", "15")
	g.later(time.Hour)
	g.refund("O-1002", "0.01").Refused(429, "over_limit", "budget:test")

	allAtOnce(4, func(int) *gatewaytest.Reply { return g.resolve(demo.Operator, unknown, "failed") })
	g.resolve(demo.Operator, pending, "succeeded").Is(200)
	g.refund("O-1002", "25.01").Refused(429, "over_limit", "budget:test")
	g.refund("O-1002", "25").Is(201)
	g.wantWrites(5)
}

func TestChargeIsReturnedToTheWindowThatItWasMadeIn(t *testing.T) {
	g := openTill(t, withoutLookup(), withBudget("window: 1h, amount: {USD: 5000}, over: deny"))
	id := g.unknown("O-1002", "50", false)
	g.Advance(2 * time.Hour)
	g.refund("O-1002", "50").Is(201)
	g.resolve(demo.Operator, id, "failed").Is(200)
	g.refund("O-1002", "0.01").Refused(429, "over_limit", "budget:test")
}

func TestBudgetOutlivesARestartAndAPolicyChange(t *testing.T) {
	g := openTill(t, withBudget("window: 1h, amount: {USD: 5000}, over: deny"))
	g.refund("O-1002", "50").Is(201)
	g.restart()
	g.refund("O-1002", "0.01").Refused(429, "over_limit", "budget:test")
	g.restart(inTools("window: 1h, amount: {USD: 5000}", "window: 2h, amount: {USD: 6000}"))
	g.refund("O-1002", "10.01").Refused(429, "over_limit", "budget:test")
	g.refund("O-1002", "10").Is(201)
	g.wantWrites(2)
}

func TestRacingCallsDoNotExceedABudget(t *testing.T) {
	g := openTill(t, withBudget("window: 1h, amount: {USD: 5000}, over: deny"))
	replicas := []*till{g, {g.Start(), g.returns}}
	replies := allAtOnce(12, func(i int) *gatewaytest.Reply {
		order := fmt.Sprint("O-", i) // each has its own lock
		g.Shop.PutOrder(demo.Order{ID: order, Customer: "C-1", Total: 100_00})
		return replicas[i%2].refund(order, "10")
	})
	for _, r := range replies {
		if r.Status != 201 {
			r.Refused(429, "over_limit", "budget:test")
		}
	}
	g.wantWrites(5)
}

func TestOpenHoldsAreCapped(t *testing.T) {
	g := openTill(t, withLimit("open_holds: 2"))
	hold := func() string { return g.refund("O-1002", "150").Is(202).Has("state", "held").Operation() }
	full := func() { g.refund("O-1002", "150").Refused(429, "over_limit", "too_many_open_holds") }
	first, second := hold(), hold()
	full()
	g.refund("O-1001", "1").Is(201)                                             // a call that needs no approval still works
	g.refundAs(g.Token(demo.Bob), "O-2001", "110").Is(202).Has("state", "held") // the limit is per caller

	g.Call(g.Token(demo.Alice), "POST /countersign/operations/"+first+"/cancel", "").Is(200)
	third := hold()
	full()
	g.Approve(demo.Supervisor, second).Is(200)
	g.reaches(second, "succeeded")
	hold()
	full()
	g.later(2 * time.Hour)
	g.reaches(third, "expired")
	hold()
}

func TestQueuedCallsCannotBecomeHoldsPastTheCap(t *testing.T) {
	g := openTill(t, withLimit("open_holds: 2"), withBudget("window: 1h, calls: 1, over: hold"))
	g.operate("PUT /pauses/sending")
	var ids []string
	for range 6 {
		ids = append(ids, g.refund("O-1002", "1").Is(202).Has("state", "queued").Operation())
	}
	g.operate("DELETE /pauses/sending")
	g.atRest()
	states := map[string]int{}
	for _, id := range ids {
		r := g.operation(id)
		if states[r.Text("state")]++; r.Text("state") == "invalidated" {
			r.Because("too_many_open_holds")
		}
	}
	if got := fmt.Sprint(states); got != "map[held:2 invalidated:3 succeeded:1]" {
		t.Errorf("the operations are %s", got)
	}
}
