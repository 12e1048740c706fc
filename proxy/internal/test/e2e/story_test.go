package e2e

import (
	"slices"
	"testing"

	"countersign/proxy/internal/demo"
	"countersign/proxy/internal/test/gatewaytest"
	"countersign/proxy/internal/value/exactjson"
)

// wantWrites fails the test unless the shop has received exactly want writes, and returns them.
func wantWrites(t *testing.T, g *gatewaytest.Gateway, want int) []demo.Request {
	t.Helper()
	writes := g.Shop.Writes()
	if len(writes) != want {
		t.Fatalf("the shop received %d writes, want %d", len(writes), want)
	}
	return writes
}

func wantJSON(t *testing.T, got any, want string) {
	t.Helper()
	if text := string(exactjson.Encode(got)); text != want {
		t.Fatalf("got  %s\nwant %s", text, want)
	}
}

func TestReadIsCutDownToReply(t *testing.T) {
	t.Parallel()
	g := gatewaytest.NewWorld(t).Start()
	r := g.Call(g.Token(demo.Alice), "GET /orders/O-1001", "", "Cookie", "a=b", "X-Admin", "true").Is(200)
	wantJSON(t, r.JSON, `{"currency":"USD","id":"O-1001","items":[{"quantity":2,"sku":"MUG"},{"quantity":1,"sku":"KETTLE"}],`+
		`"status":"`+r.Text("status")+`","total":"250.00"}`)

	requests := g.Shop.Requests()
	if len(requests) != 1 {
		t.Fatalf("the shop received %d requests, want 1", len(requests))
	}
	if h := requests[0].Header; h.Get("Authorization") != "Bearer "+gatewaytest.ReadKey || h.Get("Cookie") != "" || h.Get("X-Admin") != "" {
		t.Errorf("the shop received the headers %v", h)
	}
	if d := g.Decision(r); d.Verdict != "allow" || !slices.Equal(d.Grants, []string{"own_order"}) || d.UpstreamCalls != 1 {
		t.Errorf("the audit has %+v", d)
	}
}

func TestSmallRefundIsSentAtOnce(t *testing.T) {
	t.Parallel()
	g := gatewaytest.NewWorld(t).Start()
	r := g.Refund(g.Token(demo.Alice), "O-1001", "R-1", "10.25").Is(201).Has("amount", "10.25").Has("status", "done")

	write := wantWrites(t, g, 1)[0]
	wantJSON(t, write.JSON(), `{"amount":"10.25","note":"`+r.Operation()+`","requested_by":"C-1","return_id":"R-1"}`)
	if write.Header.Get("Authorization") != "Bearer "+gatewaytest.WriteKey || write.Header.Get("Idempotency-Key") == "" {
		t.Errorf("the shop received the headers %v", write.Header)
	}
}

func TestLargeRefundIsHeldApprovedAndSentAsShown(t *testing.T) {
	t.Parallel()
	g := gatewaytest.NewWorld(t).Start()
	alice := g.Token(demo.Alice)
	held := g.Refund(alice, "O-1002", "R-3", "1500").Is(202).Has("state", "held").
		Because("not_auto_approved", "large_refund", "budget:customer_daily")
	id := held.Operation()
	if held.Header.Get("Location") != "/countersign/operations/"+id || held.Header.Get("Retry-After") == "" {
		t.Errorf("the hold's headers are %v", held.Header)
	}
	held.Has("confirmation.url", g.ConsoleURL+"/operations/"+id)

	shown := g.Approve(demo.Supervisor, id).Is(200).Has("state", "held")
	g.Approve(demo.Supervisor, id).Is(200).Has("state", "held") // a second approval by the same person does not count
	wantWrites(t, g, 0)
	g.Approve(demo.Supervisor2, id).Is(200).Has("state", "queued")
	g.Call(alice, "GET /countersign/operations/"+id+"?wait=50s", "").Has("state", "succeeded").Has("result.amount", "1500.00")

	write := wantWrites(t, g, 1)[0]
	shown.Has("request.body", string(write.Body)).Has("request.url", g.ShopURL+write.Path).
		Has("request.headers.Idempotency-Key", write.Header.Get("Idempotency-Key"))

	g.Refund(alice, "O-1002", "R-3", "1500.00").Is(201).Has("amount", "1500.00")
	wantWrites(t, g, 1)
}

func TestLostReplyIsSettledByLookup(t *testing.T) {
	t.Parallel()
	g := gatewaytest.NewWorld(t).Start()
	bot := g.Exchange(gatewaytest.Bot, g.Login.Token(demo.Alice), "", "").Is(200).Has("expires_in", "60").Text("access_token")
	g.Shop.Inject(demo.Fault{After: true, Drop: true})
	r := g.Refund(bot, "O-1001", "R-1", "10").Is(202).Has("state", "unknown")
	g.Await(bot, r.Operation(), "succeeded").Has("result.amount", "10.00")
	wantWrites(t, g, 1)
}
