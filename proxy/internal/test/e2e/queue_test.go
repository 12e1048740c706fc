package e2e

import (
	"testing"
	"time"

	"countersign/proxy/internal/demo"
	"countersign/proxy/internal/test/gatewaytest"
)

func withApproval(line string) setting {
	return inTools("      expires: 1h\n", "      expires: 1h\n      "+line+"\n")
}

// held makes a refund that waits for one supervisor, and returns its operation's id.
func (g *till) held() string {
	g.T.Helper()
	return g.refund("O-1002", "150").Is(202).Has("state", "held").Because("not_auto_approved").Operation()
}

func (g *till) shown(id string) *gatewaytest.Reply {
	return g.Console(demo.Operator, "GET /operations/"+id, "")
}

func TestDelayRunsFromTheLastApprovalAndCanBeCutOff(t *testing.T) {
	g := openTill(t, withApproval("delay: 2h"))
	sent, withdrawn := g.held(), g.held()
	g.Advance(50 * time.Minute)
	for _, id := range []string{sent, withdrawn} {
		g.Approve(demo.Supervisor, id).Is(200).Has("state", "queued").Because("delay")
	}
	g.restart()
	g.later(110 * time.Minute) // past `expires`, but the delay extends the expiry
	g.operation(sent).Has("state", "queued")
	g.wantWrites(0)
	g.Call(g.Token(demo.Alice), "POST /countersign/operations/"+withdrawn+"/cancel", "").Is(200).Has("state", "cancelled")

	g.later(11 * time.Minute)
	g.reaches(sent, "succeeded")
	g.wantWrites(1)
}

func TestUnsentOperationsExpire(t *testing.T) {
	g := openTill(t)
	g.operate("PUT /pauses/sending")
	held, approved := g.held(), g.held()
	g.Approve(demo.Supervisor, approved).Is(200)
	queued := g.Refund(g.Token(demo.Alice), "O-1001", "R-1", "10").Is(202).Has("state", "queued").Operation()
	g.later(55 * time.Minute)
	g.operation(held).Has("state", "held")

	g.Advance(6 * time.Minute)
	g.operate("DELETE /pauses/sending")
	for _, id := range []string{held, approved, queued} {
		g.reaches(id, "expired")
	}
	g.Approve(demo.Supervisor, held).Refused(409, "wrong_state")
	g.wantWrites(0)
	g.Refund(g.Token(demo.Alice), "O-1001", "R-1", "10").Is(201) // its return is free again
}

func TestChangedFactHoldsAgainAsANewRevision(t *testing.T) {
	g := openTill(t)
	id := g.held()
	stale := g.shown(id).Text("digest")
	g.Shop.ChangeOrder("O-1002", func(o *demo.Order) { o.Refunded = 1_00 })
	g.Approve(demo.Supervisor, id).Is(200).Has("state", "queued")
	g.reaches(id, "held")
	wantJSON(t, g.shown(id).Has("revision", "2").Has("facts.order.refundable", "239900").Get("approvals"), "[]")
	g.Console(demo.Supervisor, "POST /operations/"+id+"/approve", digestBody(stale)).Refused(409, "digest_changed")
	g.wantWrites(0)

	g.Approve(demo.Supervisor, id).Is(200)
	g.reaches(id, "succeeded")
	g.wantWrites(1)
}

func TestReviewNamesTheFactsThatAnApprovalIsBoundTo(t *testing.T) {
	g := openTill(t, withApproval("review: [facts.return.reason]"))
	unreviewed, reviewed := g.held(), g.Refund(g.Token(demo.Alice), "O-1002", "R-3", "101").Is(202).Operation()
	g.Shop.ChangeOrder("O-1002", func(o *demo.Order) { o.Refunded = 1_00 })
	g.Shop.PutReturn(demo.Return{ID: "R-3", Order: "O-1002", Reason: "unwanted"})
	g.Approve(demo.Supervisor, unreviewed).Is(200)
	g.reaches(unreviewed, "succeeded")
	g.Approve(demo.Supervisor, reviewed).Is(200)
	g.reaches(reviewed, "held")
	g.wantWrites(1)
}

func TestApprovedCallThatIsNowDeniedIsInvalidated(t *testing.T) {
	for name, test := range map[string]struct {
		change  func(*demo.Order)
		reasons []string
	}{
		"disputed":       {func(o *demo.Order) { o.Disputed = true }, []string{"order_disputed"}},
		"refunded":       {func(o *demo.Order) { o.Refunded = o.Total - 149_99 }, []string{"over_balance"}},
		"someone else's": {func(o *demo.Order) { o.Customer = "C-2" }, nil},
	} {
		t.Run(name, func(t *testing.T) {
			g := openTill(t, withApproval("review: [facts.return.reason]")) // a denial applies whatever `review` lists
			id := g.held()
			g.Shop.ChangeOrder("O-1002", test.change)
			g.Approve(demo.Supervisor, id).Is(200)
			g.reaches(id, "invalidated").Because(test.reasons...)
			g.wantWrites(0)
		})
	}
}

func TestQueuedCallIsDecidedUnderThePolicyAndHostOfNow(t *testing.T) {
	for name, test := range map[string]struct {
		change setting
		state  string
	}{
		"other bytes":  {inTools("note: ${operation.id}", "note: ${operation.id}\n        notify: true"), "held"},
		"another host": {func(w *gatewaytest.World) { movedTo(w.Shop)(w) }, "held"},
		"a new denial": {func(w *gatewaytest.World) { w.Append("policy/create_refund.rego", "\ndeny contains \"closed\"\n") }, "invalidated"},
		"environment":  {inConfigFile("environment: test", "environment: live"), "invalidated"},
		"a comment":    {inTools("budgets:", "# Limits.\nbudgets:"), "succeeded"},
	} {
		t.Run(name, func(t *testing.T) {
			g := openTill(t)
			id := g.held()
			g.restart(test.change)
			g.Approve(demo.Supervisor, id).Is(200)
			if g.reaches(id, test.state); test.state != "succeeded" {
				g.wantWrites(0)
			}
		})
	}
}

func TestQueuedCallWaitsForAShopThatIsDown(t *testing.T) {
	g := openTill(t)
	id := g.held()
	g.Shop.Inject(demo.Fault{Match: demo.On("GET", "/orders/O-1002"), Status: 503, Times: demo.Always})
	g.Approve(demo.Supervisor, id).Is(200)
	gatewaytest.Eventually(t, "a reason to wait", func() bool { return len(g.operation(id).Get("reasons").([]any)) > 0 })
	g.operation(id).Has("state", "queued").Because("upstream_unavailable")
	g.Shop.ClearFaults()
	g.reaches(id, "succeeded")
	g.wantWrites(1)
}
