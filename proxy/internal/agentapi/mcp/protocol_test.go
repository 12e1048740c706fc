package mcp_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"countersign/proxy/internal/demo"
	"countersign/proxy/internal/server"
	"countersign/proxy/internal/store"
	"countersign/proxy/internal/test/gatewaytest"
)

func TestNoFramingPassesTheGateOrTheAudit(t *testing.T) {
	t.Parallel()
	g := gatewaytest.NewWorld(t).Start()
	alice, good := g.Token(demo.Alice), message(1, "create_refund", smallRefund)
	with := func(old, text string) string { return strings.Replace(good, old, text, 1) }
	current := with(`"params":{`, `"params":{"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28",`+
		`"io.modelcontextprotocol/clientCapabilities":{}},`)
	for name, request := range map[string][]string{
		"a batch":               {"[" + good + "," + message(2, "get_order", "{}") + "]"},
		"a batch of one":        {" \n[" + good + "]", "Mcp-Protocol-Version", "2025-03-26"},
		"two messages":          {good + "\n" + good},
		"a notification":        {with(`"id":1,`, "")},
		"a null id":             {with(`"id":1`, `"id":null`)},
		"two methods":           {with(`"method"`, `"method":"ping","method"`)},
		"two names":             {with(`"name"`, `"name":"get_order","name"`)},
		"two amounts":           {with(`"amount"`, `"amount":1,"amount"`)},
		"a name in upper case":  {with(`"name"`, `"NAME"`)},
		"arguments as a list":   {with(smallRefund, "["+smallRefund+"]")},
		"no params":             {`{"jsonrpc":"2.0","id":1,"method":"tools/call"}`},
		"null params":           {`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":null}`},
		"invalid UTF-8":         {with("R-1", "R-1\xff")},
		"another JSON-RPC":      {with("2.0", "1.0")},
		"too large":             {good + strings.Repeat(" ", 1<<20)},
		"no such tool":          {with("create_refund", "call")},
		"plain text":            {good, "Content-Type", "text/plain"},
		"compressed":            {good, "Content-Encoding", "gzip"},
		"an unknown revision":   {good, "Mcp-Protocol-Version", "1999-01-01"},
		"a header that differs": {current, "Mcp-Protocol-Version", "2026-07-28", "Mcp-Method", "tools/call", "Mcp-Name", "get_order"},
	} {
		t.Run(name, func(t *testing.T) {
			before := len(g.Audit("acme"))
			r := post(g, alice, request[0], request[1:]...)
			if r.Status < 400 && r.Get("error") == nil && r.Text("result.isError") != "true" {
				t.Errorf("got %s, want a refusal", r)
			}
			if added := g.Audit("acme")[before:]; len(added) != 1 || added[0].Verdict != "deny" {
				t.Errorf("after %s the audit has %+v, want one refusal", r, added)
			}
		})
	}
	if requests := g.Shop.Requests(); len(requests) != 0 {
		t.Fatalf("the shop received %v", requests)
	}
	post(g, alice, "\ufeff"+good+"\r\n").Has("result.structuredContent.status", "done")
}

type fullDisk struct {
	store.Store
	full atomic.Bool
}

func (s *fullDisk) Commit(ctx context.Context, c *store.Commit) error {
	if s.full.Load() {
		return errors.New("no space left")
	}
	return s.Store.Commit(ctx, c)
}

func TestNothingIsAnsweredWithoutItsRecord(t *testing.T) {
	t.Parallel()
	disk := &fullDisk{}
	g := gatewaytest.NewWorld(t).Start(func(o *server.Options) { disk.Store, o.Store = o.Store, disk })
	alice := g.Token(demo.Alice)
	disk.full.Store(true)
	call(g, alice, "get_order", `{"order_id":"O-1001"}`).Has("result.isError", "true").Has("result.structuredContent.code", "unavailable")
	call(g, alice, "create_refund", smallRefund).Has("result.structuredContent.code", "unavailable")
	post(g, alice, "[]").Refused(503, "unavailable")
	post(g, alice, `{"jsonrpc":"2.0","method":"tools/call"}`).Refused(503, "unavailable")
	wantWrites(t, g, 0)
}

func TestChallengesLeadToTheMetadata(t *testing.T) {
	t.Parallel()
	g := gatewaytest.NewWorld(t).Start()
	const wellKnown = "/.well-known/oauth-protected-resource"
	challenge := `Bearer resource_metadata="` + g.AgentsURL + wellKnown + endpoint + `"`
	for _, c := range []struct {
		token  string
		status int
		rest   string
	}{
		{"", 401, ""},
		{g.Token(demo.Alice, demo.TokenClaims{"aud": "https://other.example.com/mcp"}), 401, `, error="invalid_token"`},
		{g.Login.ConsoleToken(demo.Supervisor), 401, `, error="invalid_token"`},
		{g.Token(demo.Alice, demo.TokenClaims{"scope": "orders:read"}), 403, `, error="insufficient_scope", scope="orders:read refunds:create"`},
	} {
		if got := call(g, c.token, "create_refund", smallRefund).Is(c.status).Header.Get("WWW-Authenticate"); got != challenge+c.rest {
			t.Errorf("the challenge is %s, want %s", got, challenge+c.rest)
		}
	}
	wantWrites(t, g, 0)
	post(g, g.Token(demo.Alice, demo.TokenClaims{"aud": g.AgentsURL + endpoint}), listing).Is(200)
	g.Call(g.Token(demo.Alice), "GET "+endpoint, "").Is(405)

	metadata := g.Call("", "GET "+wellKnown+endpoint, "").Has("resource", g.AgentsURL+endpoint)
	wantContains(t, metadata.Body, `"authorization_servers":["`+g.Login.Issuer()+`"]`, `"scopes_supported":["orders:read","refunds:create"]`)
	g.Call("", "GET "+wellKnown, "").Has("resource", g.AgentsURL)
	g.Call("", "GET "+wellKnown+"/other", "").Is(404)
}

func TestOriginAndHostBehindAnIngress(t *testing.T) {
	t.Parallel()
	w := gatewaytest.NewWorld(t)
	w.Append("countersign.yaml", "public_url: {agents: 'https://agents.example.com/shop'}\n")
	g := w.Start()
	for _, c := range []struct {
		host, origin string
		status       int
	}{
		{"agents.example.com", "", 200},
		{"AGENTS.example.com:443", "https://agents.example.com:443", 200},
		{"localhost:8080", "https://agents.example.com", 200},
		{"rebound.example.net", "", 403},
		{"rebound.example.net", "http://rebound.example.net", 403},
		{"agents.example.com", "https://agents.example.com.example.net", 403},
		{"agents.example.com", "http://agents.example.com", 403},
		{"agents.example.com", "http://localhost:3000", 403},
		{"agents.example.com", "null", 403},
	} {
		request, _ := http.NewRequest(http.MethodPost, g.AgentsURL+endpoint, strings.NewReader(listing))
		request.Host = c.host
		request.Header = http.Header{"Authorization": {"Bearer " + g.Token(demo.Alice)}, "Content-Type": {"application/json"}, "Accept": {"*/*"}}
		if c.origin != "" {
			request.Header.Set("Origin", c.origin)
		}
		reply, err := g.Client.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		reply.Body.Close()
		if reply.StatusCode != c.status {
			t.Errorf("Host %s with Origin %q got %d, want %d", c.host, c.origin, reply.StatusCode, c.status)
		}
	}
	g.Call("", "GET /.well-known/oauth-protected-resource/shop"+endpoint, "").Has("resource", "https://agents.example.com/shop"+endpoint)
}
