package e2e

import (
	"testing"
	"time"

	"countersign/proxy/internal/demo"
	"countersign/proxy/internal/test/gatewaytest"
)

func TestTenRacingRefundsOnTwoReplicasStayWithinTheOrder(t *testing.T) {
	g := openTill(t)
	g.Shop.PutOrder(demo.Order{ID: "O-5", Customer: "C-1", Total: 100_50})
	replicas := []*till{g, {g.Start(), g.returns}}
	replies := allAtOnce(10, func(i int) *gatewaytest.Reply { return replicas[i%2].refund("O-5", "20.00") })
	g.atRest()
	for _, r := range replies {
		if r.Status == 202 {
			r = g.operation(r.Operation())
		}
		if r.Status != 201 && r.Text("state") != "succeeded" {
			r.Because("over_balance")
		}
	}
	g.wantWrites(5)
}

func TestCallThatMustWaitForItsTurnIsQueued(t *testing.T) {
	g := openTill(t, withLimit("turn_wait: 50ms"))
	came, release := g.stallWrite(false)
	first := make(chan *gatewaytest.Reply, 1)
	go func() { first <- g.refund("O-1001", "100") }()
	<-came

	fits := g.refund("O-1001", "100").Is(202).Has("state", "queued").Because("waiting_for_turn").Operation()
	g.refundAs(g.Token(demo.Bob), "O-1001", "1").Refused(403, "denied") // a stranger does not learn of the queue
	g.refund("O-1002", "1").Is(201)                                     // another order has its own lock
	g.wantWrites(2)
	release()
	(<-first).Is(201)
	g.reaches(fits, "succeeded")
	g.wantWrites(3)
}

func TestQueuedCallSeesTheBalanceThatTheWriteBeforeItLeft(t *testing.T) {
	g := openTill(t, withLimit("turn_wait: 50ms"))
	came, release := g.stallWrite(false)
	go g.refund("O-1004", "60")
	<-came
	id := g.refund("O-1004", "60").Is(202).Has("state", "queued").Operation()
	release()
	g.reaches(id, "invalidated").Because("over_balance")
	g.wantWrites(1)
}

func TestFactsLoadedBeforeAnotherWriteAreNotUsed(t *testing.T) {
	g := openTill(t)
	other := &till{g.Start(), g.returns}
	var between *gatewaytest.Reply
	g.Shop.Inject(demo.Fault{Match: demo.On("GET", "/orders/O-1004"), After: true, Do: func() { between = other.refund("O-1004", "60") }})
	g.refund("O-1004", "60").Refused(403, "denied", "over_balance")
	g.wantWrites(1)
	between.Is(201)
}

func TestBalanceIsCheckedLessWhatIsUnsettled(t *testing.T) {
	g := openTill(t, withoutLookup())
	unknown := g.unknown("O-1004", "50", false)
	g.pending("O-1004", "30")
	g.restart()
	g.refund("O-1004", "20.01").Refused(403, "denied", "over_balance")
	g.refund("O-1004", "20").Is(201)

	g.Advance(time.Minute)
	g.resolve(demo.Operator, unknown, "failed").Is(200)
	g.refund("O-1004", "50.01").Refused(403, "denied", "over_balance")
	g.refund("O-1004", "50").Is(201)
	g.wantWrites(4)
}

func TestIncludesPendingDoesNotCountAPendingWriteTwice(t *testing.T) {
	g := openTill(t, withoutLookup(), inTools("      at_most:", "      includes_pending: true\n      at_most:"))
	g.pending("O-1004", "30")
	g.Shop.ChangeOrder("O-1004", func(o *demo.Order) { o.Refunded = 30_00 }) // this shop's balance includes the pending refund
	g.unknown("O-1004", "50", false)                                         // an unknown one must still be subtracted
	g.refund("O-1004", "20.01").Refused(403, "denied", "over_balance")
	g.refund("O-1004", "20").Is(201)
	g.wantWrites(3)
}
