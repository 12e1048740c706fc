package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"countersign/proxy/internal/demo"
	"countersign/proxy/internal/test/gatewaytest"
)

// frozenSender stalls one of Alice's refunds at the shop, before it takes effect, and waits until a
// lookup has marked it as failed. It returns the operation's id, and a function that lets the
// request continue and returns the caller's reply.
func (g *till) frozenSender() (id string, thaw func() *gatewaytest.Reply) {
	g.T.Helper()
	came, release := g.stallWrite(false)
	answer := make(chan *gatewaytest.Reply, 1)
	go func() { answer <- g.Refund(g.Token(demo.Alice), "O-1001", "R-1", "60") }()
	<-came
	id = g.Shop.Writes()[0].JSON()["note"].(string)
	g.later(time.Hour)
	g.reaches(id, "failed")
	return id, func() *gatewaytest.Reply {
		release()
		return <-answer
	}
}

func TestASenderThatIsStoppedBeforeTheSocketSendsNothing(t *testing.T) {
	t.Parallel()
	w := carelessWorld(t)
	// The gateway fetches its credential after the claim and before the write. The clock jumps during
	// that fetch, as if the machine had slept.
	var slept atomic.Bool
	tokens := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, _ *http.Request) {
		if !slept.Swap(true) {
			w.Advance(time.Minute)
		}
		reply.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(reply, `{"access_token": %q, "token_type": "bearer"}`, gatewaytest.WriteKey)
	}))
	defer tokens.Close()
	w.Edit("countersign.yaml", "bearer: {file: write-key}",
		"oauth2: {token_url: "+tokens.URL+", client_id: gateway, client_secret: {file: write-key}}")
	g := tillOn(w)
	r := g.refund("O-1001", "10").Is(202)
	for _, record := range g.Audit(demo.Acme) {
		if record.Operation == r.Operation() && record.Action == "reply" {
			if !strings.Contains(record.Detail, "ran out before it reached the socket") {
				t.Errorf("the first attempt ended as %v: %s", record.Reasons, record.Detail)
			}
			return
		}
	}
	t.Error("the first attempt has no record")
}

func TestALateSenderCorrectsTheBooks(t *testing.T) {
	g := openTill(t, provesAbsent(), withBudget("window: 24h, amount: {USD: 7000}, over: deny"))
	id, thaw := g.frozenSender()
	g.refund("O-1002", "50").Is(201) // this fits only because the first refund's charge was returned

	thaw().Is(201).Has("status", demo.Done)
	g.operation(id).Has("state", "succeeded")
	if again := g.Refund(g.Token(demo.Alice), "O-1001", "R-1", "60").Is(201); again.Operation() != id {
		t.Errorf("the retry became %s", again.Operation())
	}
	g.refund("O-1002", "0.01").Refused(429, "over_limit", "budget:test")
	g.wantWrites(2)
	if metrics := g.Do(g.MetricsURL, "", "GET /metrics", "").Body; !strings.Contains(metrics, "countersign_corrections_total 1") {
		t.Error("no correction was counted")
	}
	if !strings.Contains(g.Log.String(), `"level":"ERROR","msg":"an operation that was called failed`) {
		t.Error("no error was logged")
	}
}

func TestACorrectionStopsARetryThatHasNotLeft(t *testing.T) {
	g := openTill(t, provesAbsent())
	id, thaw := g.frozenSender()
	g.operate("PUT /pauses/sending")
	retry := g.Refund(g.Token(demo.Alice), "O-1001", "R-1", "60").Is(202).Because("paused").Operation()
	thaw().Is(201)
	g.operate("DELETE /pauses/sending")
	g.later(time.Minute)
	g.reaches(retry, "invalidated").Because("duplicate")
	if again := g.Refund(g.Token(demo.Alice), "O-1001", "R-1", "60").Is(201); again.Operation() != id {
		t.Errorf("a third call became %s", again.Operation())
	}
	g.wantWrites(1)
}
