package e2e

import (
	"strings"
	"testing"

	"countersign/proxy/internal/demo"
	"countersign/proxy/internal/test/gatewaytest"
	"countersign/proxy/internal/value/exactjson"
)

func TestEverySpellingOfACallIsTheSameCall(t *testing.T) {
	t.Parallel()
	g := gatewaytest.NewWorld(t).Start()
	alice := g.Token(demo.Alice)
	const route, form = "POST /orders/O-1001/refunds", "application/x-www-form-urlencoded"
	first := g.Call(alice, route, `{"return_id": "R-1", "amount": 10.5}`).Is(201)
	for _, c := range []struct{ line, body, contentType string }{
		{route, `{"amount": "10.50", "return_id": "R-1"}`, "application/json"},
		{route, "\ufeff{\r\n\"amount\": 1.05e1,\r\n\"return_id\": \"R-1\"}\r\n", "Application/JSON; charset=UTF-8"},
		{route, "return_id=R-1&amount=10.500\n", form},
		{route + "/?return_id=R-1&amount=10.5", "", ""},
		{route + "?amount=10.50&customer_id=C-1", `{"return_id": "R-1", "amount": 10.5, "order_id": "O-1001"}`, "application/vnd.api+json"},
		{"POST /countersign/tools/create_refund", `{"order_id": "O-1001", "return_id": "R-1", "amount": 10.5}`, "application/json"},
	} {
		if r := g.Call(alice, c.line, c.body, "Content-Type", c.contentType); r.String() != first.String() || r.Operation() != first.Operation() {
			t.Errorf("%s %q: got %s, want %s", c.line, c.body, r, first)
		}
	}
	wantWrites(t, g, 1)
}

func TestLargeNumbersKeepTheirDigits(t *testing.T) {
	t.Parallel()
	const odd, even = "9007199254740993", "9007199254740992" // these are equal as float64
	w := gatewaytest.NewWorld(t)
	w.Edit("policy/tools.yaml", "        comment: {type: string, maxLength: 500}\n", "        parcel: {type: integer}\n")
	w.Edit("policy/tools.yaml", "comment?: ${args.comment}", "parcel: ${args.parcel}\n        next: ${args.parcel + 2}")
	w.Append("policy/create_refund.rego", "\ndeny contains \"other_parcel\" if input.args.parcel != "+odd+"\n")
	g := w.Start()
	alice := g.Token(demo.Alice)
	ask := func(parcel string) *gatewaytest.Reply {
		return g.Call(alice, "POST /orders/O-1001/refunds", `{"return_id": "R-2", "amount": 1, "parcel": `+parcel+"}")
	}
	ask(even).Refused(403, "denied", "other_parcel")
	held := ask(odd).Is(202)
	ask(even).Refused(409, "duplicate")
	wantJSON(t, g.Decision(held).Args["parcel"], odd)

	// Compute the digest as the docs describe it.
	shown := g.Approve(demo.Supervisor, held.Operation()).Is(200).Has("args.parcel", odd)
	canonical := exactjson.Object{
		"id": held.Operation(), "task": "", "amount": exactjson.Object{"minor": exactjson.Int(100), "currency": "USD", "payee": ""},
	}
	for _, key := range []string{"revision", "environment", "tenant", "issuer", "subject", "agents", "tool", "args", "facts", "request"} {
		canonical[key] = shown.Get(key)
	}
	if shown.Has("digest", exactjson.Hash(canonical)); !strings.Contains(string(exactjson.Canonical(canonical)), `"parcel":`+odd) {
		t.Errorf("the digest is over %s", exactjson.Canonical(canonical))
	}

	g.Await(alice, held.Operation(), "succeeded")
	sent := wantWrites(t, g, 1)[0].JSON()
	wantJSON(t, []any{sent["parcel"], sent["next"]}, "["+odd+",9007199254740995]")
}

func TestACallerSeesItsOwnToolsWithoutPinnedArguments(t *testing.T) {
	t.Parallel()
	g := gatewaytest.NewWorld(t).Start()
	all := g.Call(g.Token(demo.Alice), "GET /countersign/tools", "").Is(200)
	if !strings.Contains(all.Body, `"create_refund"`) || !strings.Contains(all.Body, `"return_id"`) ||
		strings.Contains(all.Body, "customer_id") {
		t.Errorf("the list is %s", all)
	}
	reader := g.Token(demo.Alice, demo.TokenClaims{"scope": "orders:read"})
	if r := g.Call(reader, "GET /countersign/tools", ""); strings.Contains(r.Body, "create_refund") || !strings.Contains(r.Body, "get_order") {
		t.Errorf("a reader's list is %s", r)
	}
	r := g.Refund(reader, "O-1001", "R-1", "1").Refused(403, "insufficient_scope")
	if challenge := r.Header.Get("WWW-Authenticate"); !strings.Contains(challenge, `error="insufficient_scope", scope="refunds:create"`) {
		t.Errorf("the challenge is %q", challenge)
	}
	wantWrites(t, g, 0)
}

func TestAnEchoedCredentialNeverReachesTheAgent(t *testing.T) {
	t.Parallel()
	g := gatewaytest.NewWorld(t).Start()
	g.Shop.ChangeOrder("O-1001", func(o *demo.Order) { o.Status = "seen with Bearer " + gatewaytest.ReadKey })
	g.Call(g.Token(demo.Alice), "GET /orders/O-1001", "").Is(200).Has("status", "seen with Bearer [credential]")
}
