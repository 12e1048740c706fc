package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"countersign/proxy/internal/demo"
	"countersign/proxy/internal/test/gatewaytest"
	"countersign/proxy/internal/value/exactjson"
)

func limitedWorld(t *testing.T, limit string) *gatewaytest.World {
	w := gatewaytest.NewWorld(t)
	w.Edit("countersign.yaml", "  policy_time: 30s\n", "  policy_time: 30s\n  "+limit+"\n")
	return w
}

func TestACallersRateIsItsOwn(t *testing.T) {
	t.Parallel()
	g := limitedWorld(t, "calls_per_second: 2").Start()
	alice := g.Token(demo.Alice)
	var mu sync.Mutex
	var refused []*gatewaytest.Reply
	var calls sync.WaitGroup
	for range 40 {
		calls.Go(func() {
			if r := g.Call(alice, "GET /orders/O-1001", ""); r.Status != 200 {
				mu.Lock()
				defer mu.Unlock()
				refused = append(refused, r)
			}
		})
	}
	calls.Wait()
	for _, r := range refused {
		if r.Refused(429, "over_limit", "calls_per_second").Header.Get("Retry-After") != "1" {
			t.Errorf("the headers are %v", r.Header)
		}
	}
	if passed := 40 - len(refused); len(refused) == 0 || len(g.Shop.Requests()) != passed || len(g.Audit("acme")) != passed {
		t.Errorf("%d calls passed; the shop saw %d and the audit %d", passed, len(g.Shop.Requests()), len(g.Audit("acme")))
	}
	g.Call(g.Token(demo.Bob), "GET /orders/O-2001", "").Is(200)
}

func TestAHungUpstreamStarvesNoOtherTenant(t *testing.T) {
	t.Parallel()
	g := limitedWorld(t, "concurrent_calls: 32").Start() // 8 for a tenant, 2 for a caller
	release := make(chan struct{})
	g.Shop.Inject(demo.Fault{Match: demo.On("GET", "/orders/O-1001"), Times: demo.Always, Do: func() { <-release }})
	var calls sync.WaitGroup
	defer calls.Wait()
	defer close(release)
	hang := func(users ...string) {
		want := len(g.Shop.Requests()) + len(users)
		for _, user := range users {
			calls.Go(func() { g.Call(g.Token(user, demo.TokenClaims{"scope": "orders:read"}), "GET /orders/O-1001", "") })
		}
		gatewaytest.Eventually(t, "the calls to hang", func() bool { return len(g.Shop.Requests()) == want })
	}

	hang(demo.Alice, demo.Alice)
	g.Call(g.Token(demo.Alice), "GET /orders/O-1002", "").Refused(429, "over_limit", "concurrent_calls")
	g.Call(g.Token(demo.Bob), "GET /orders/O-2001", "").Is(200)
	hang("u1", "u2", "u3", "u4", "u5", "u6")
	g.Call(g.Token(demo.Bob), "GET /orders/O-2001", "").Refused(429, "over_limit", "concurrent_calls")

	g.Refund(g.Token(demo.Gina), "O-3001", "R-7", "5").Is(201)
	g.Console(demo.Supervisor, "GET /operations", "").Is(200)
}

func TestSlowClientsStarveNobody(t *testing.T) {
	t.Parallel()
	g := limitedWorld(t, "concurrent_calls: 32").Start()
	stall := func(text string) {
		conn, err := net.Dial("tcp", strings.TrimPrefix(g.AgentsURL, "http://"))
		if err == nil {
			t.Cleanup(func() { conn.Close() })
			_, err = conn.Write([]byte(text))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	const head = "POST /orders/O-1001/refunds HTTP/1.1\r\nHost: gateway\r\nContent-Type: application/json\r\n"
	for range 100 {
		stall(head)
		stall(head + "Content-Length: 100\r\n\r\n{")
		stall(head + "Authorization: Bearer " + g.Token(demo.Alice) + "\r\nContent-Length: 100\r\n\r\n{")
	}
	g.Refund(g.Token(demo.Bob), "O-2001", "R-6", "5").Is(201)
	g.Console(demo.Supervisor, "GET /operations", "").Is(200)
	wantWrites(t, g, 1)
}

func TestOversizedHeadersAndRepliesAreRefused(t *testing.T) {
	t.Parallel()
	g := limitedWorld(t, "reply_bytes: 4096").Start()
	g.Call(g.Token(demo.Alice), "GET /orders/O-1001", "", "X-Padding", strings.Repeat("x", 100<<10)).Is(431)
	g.Shop.ChangeOrder("O-1001", func(o *demo.Order) { o.Extra = exactjson.Object{"notes": strings.Repeat("x", 5000)} })
	r := g.Refund(g.Token(demo.Alice), "O-1001", "R-1", "5").Refused(403, "denied") // the same answer as for a missing order
	if d := g.Decision(r); !strings.Contains(d.Detail, "limits.reply_bytes") {
		t.Errorf("the audit says %q", d.Detail)
	}
	wantWrites(t, g, 0)
}

// slowRule is a Rego rule that takes a billion steps, and so exceeds any test's policy_time.
const slowRule = "\ndeny contains \"never\" if {\n\tr := numbers.range(1, 1000)\n" +
	"\tsome a in r\n\tsome b in r\n\tsome c in r\n\ta + b + c < 0\n}\n"

func TestARunawayPolicyRefusesTheCall(t *testing.T) {
	gatewaytest.Slow(t)
	t.Parallel()
	w := gatewaytest.NewWorld(t)
	w.Edit("countersign.yaml", "policy_time: 30s", "policy_time: 2s")
	w.Append("policy/get_order.rego", slowRule)
	g := w.Start()
	r := g.Call(g.Token(demo.Alice), "GET /orders/O-1001", "").Refused(403, "denied")
	if d := g.Decision(r); !slices.Equal(d.Reasons, []string{"policy_error"}) || !strings.Contains(d.Detail, "limits.policy_time") {
		t.Errorf("the audit says %v: %s", d.Reasons, d.Detail)
	}
}

func TestALimitInQuotesApprovesNothing(t *testing.T) {
	t.Parallel()
	w := gatewaytest.NewWorld(t)
	w.Append("policy/data.yaml", "\nsmall: '500'\n")
	w.Append("policy/create_refund.rego", "\nauto_approve contains \"small\" if {\n\tlimit := data.small\n\tinput.amount.minor <= limit\n}\n")
	g := w.Start()
	r := g.Refund(g.Token(demo.Alice), "O-1002", "R-3", "200").Refused(403, "denied")
	d := g.Decision(r)
	if !slices.Equal(d.Reasons, []string{"policy_error"}) || !strings.Contains(d.Detail, "compared with a value of type string at ") {
		t.Errorf("the audit says %v: %s", d.Reasons, d.Detail)
	}
	wantWrites(t, g, 0)
}

func TestSigtermFinishesTheSendUnderWay(t *testing.T) {
	t.Parallel()
	w := gatewaytest.NewWorld(t)
	g, alice := w.Spawn(), w.Token(demo.Alice)
	held := g.Refund(alice, "O-1002", "R-3", "200").Is(202).Operation()
	release := make(chan struct{})
	w.Shop.Inject(demo.Fault{Times: 2, Do: func() { <-release }})
	g.Approve(demo.Supervisor, held).Is(200) // the worker sends this one
	direct := make(chan *gatewaytest.Reply)
	go func() { direct <- g.Refund(alice, "O-1001", "R-1", "5") }() // the call itself sends this one
	gatewaytest.Eventually(t, "both sends to begin", func() bool { return len(w.Shop.Writes()) == 2 })

	if err := g.Process.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	gatewaytest.Eventually(t, "new calls to be refused", func() bool { return g.Call(alice, "GET /orders/O-1001", "").Status == 0 })
	close(release)
	(<-direct).Is(201)
	if <-g.Process.Exited; !g.Process.ProcessState.Success() {
		t.Errorf("the gateway ended with %s", g.Process.ProcessState)
	}

	// The shop now fails every lookup, so the outcome must have been stored before the gateway
	// exited.
	w.Shop.Inject(demo.Fault{Match: func(demo.Request) bool { return true }, Times: demo.Always, Status: 503})
	w.Spawn().Call(alice, "GET /countersign/operations/"+held, "").Has("state", "succeeded")
	wantWrites(t, g, 2)
}

func TestAStrangerWhoStallsAWebhookIsCutOff(t *testing.T) {
	gatewaytest.Slow(t)
	t.Parallel()
	g := hookWorld(t, "    webhook: {verify: stripe, secret: {file: hook-secret}}\n").Start()
	conn, err := net.Dial("tcp", strings.TrimPrefix(g.AgentsURL, "http://"))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	fmt.Fprint(conn, "POST /countersign/webhooks/shop HTTP/1.1\r\nHost: g\r\nContent-Length: 100\r\n\r\n{")
	_ = conn.SetReadDeadline(time.Now().Add(25 * time.Second)) // shorter than the listener's own timeout
	if reply, err := io.ReadAll(conn); err != nil || !strings.Contains(string(reply), "malformed_request") {
		t.Errorf("got %q, %v", reply, err)
	}
}

func TestANumberPastRegosRangeRefusesTheCall(t *testing.T) {
	t.Parallel()
	w := gatewaytest.NewWorld(t)
	w.Edit("policy/tools.yaml", "      disputed:", "      weight?: ${response.body.weight * 2}\n      disputed:")
	g := w.Start()
	g.Shop.ChangeOrder("O-1001", func(o *demo.Order) { o.Extra = exactjson.Object{"weight": json.Number("1E70000")} })
	r := g.Refund(g.Token(demo.Alice), "O-1001", "R-1", "5").Refused(403, "denied")
	if d := g.Decision(r); !strings.Contains(d.Detail, "out of its range") {
		t.Errorf("the audit says %q", d.Detail)
	}
	wantWrites(t, g, 0)
}
