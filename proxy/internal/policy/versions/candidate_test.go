package versions_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"countersign/proxy/internal/audit"
	"countersign/proxy/internal/demo"
	"countersign/proxy/internal/test/gatewaytest"
)

// withCandidate returns a world whose folder "next" starts as a copy of the policy.
func withCandidate(t *testing.T, enforce string) *gatewaytest.World {
	w := gatewaytest.NewWorld(t)
	must(t, os.CopyFS(w.Path("next"), os.DirFS(w.Path("policy"))))
	w.Append("countersign.yaml", "candidate:\n  policy: next\n  enforce: "+enforce+"\n")
	return w
}

func differences(g *gatewaytest.Gateway, want ...string) {
	g.T.Helper()
	var got []string
	gatewaytest.Eventually(g.T, "the differences to be audited", func() bool {
		got = nil
		for _, r := range g.Audit("acme") {
			if r.Event == audit.Shadow {
				words := []string{r.Tool, r.InForce.Verdict, "->", r.Verdict, strings.Join(r.Reasons, ","), r.Action}
				got = append(got, strings.TrimSpace(strings.Join(words, " ")))
			}
		}
		return len(got) >= len(want)
	})
	if slices.Sort(got); !slices.Equal(got, want) {
		g.T.Errorf("the differences are %q, want %q", got, want)
	}
}

func TestAShadowOnlyAudits(t *testing.T) {
	t.Parallel()
	w := withCandidate(t, "{}")
	w.Append("next/get_order.rego", frozen)
	w.Append("next/create_refund.rego",
		"\ngrant contains \"anyone\" if input.facts.order.state != \"\"\nauto_approve contains \"always\" if true\n")
	w.Edit("next/tools.yaml", "      disputed:", "      state: ${response.body.status}\n      disputed:")
	g := w.Start()
	alice := g.Token(demo.Alice)

	read(g).Is(200)
	g.Refund(g.Token(demo.Bob), "O-1001", "R-1", "10").Refused(403, "denied")
	held := g.Refund(alice, "O-1002", "R-3", "200").Is(202).Operation()
	differences(g, "create_refund deny -> allow", "create_refund hold -> allow", "get_order allow -> deny frozen")
	if writes, requests := len(g.Shop.Writes()), len(g.Shop.Requests()); writes != 0 || requests != 5 {
		t.Fatalf("the shop received %d requests and %d writes, want the 5 reads of the decisions in force", requests, writes)
	}
	g.Approve(demo.Supervisor, held).Is(200)
	g.Await(alice, held, "succeeded")
	g.Refund(alice, "O-1001", "R-1", "10").Is(201)
	awaitMetric(g, `shadow_decisions_total{result="same",tool="create_refund"} 1`)
	awaitMetric(g, `shadow_decisions_total{result="different",tool="create_refund"} 3`)
	differences(g, "create_refund deny -> allow", "create_refund hold -> allow",
		"create_refund hold -> allow  recheck", "get_order allow -> deny frozen")
	if writes := len(g.Shop.Writes()); writes != 2 {
		t.Errorf("the shop received %d writes, want 2", writes)
	}
}

func TestAShadowThatFailsOrNeedsMoreFailsNoCall(t *testing.T) {
	gatewaytest.Slow(t)
	t.Parallel()
	w := withCandidate(t, "{}")
	w.Append("next/get_order.rego", "\ndeny contains \"never\" if to_number(input.args.order_id) > 0\n")
	w.Edit("next/tools.yaml", "GET /returns/${id}", "GET /v2/returns/${id}")
	g := w.Start()
	read(g).Is(200)
	g.Refund(g.Token(demo.Alice), "O-1001", "R-1", "10").Is(201)
	awaitMetric(g, `shadow_decisions_total{result="unjudged",tool="create_refund"} 1`)
	differences(g, "get_order allow -> deny policy_error")
	if requests := len(g.Shop.Requests()); requests != 4 {
		t.Errorf("the shop received %d requests, want 4", requests)
	}
	w.Append("next/get_order.rego", "broken {")
	awaitMetric(g, `policy_reload_failing{folder="candidate"} 1`)
	read(g).Is(200)
}

func TestEnforceReachesNoFurtherThanItSays(t *testing.T) {
	t.Parallel()
	for enforce, want := range map[string][3]int{ // the statuses of Bob's read, the new tool, Bob's refund
		"{tenants: [], tools: []}":                {403, 404, 403},
		"{tenants: [globex]}":                     {403, 404, 403},
		"{tenants: [globex], tools: [get_order]}": {403, 404, 403},
		"{tenants: [acme], tools: [get_order]}":   {200, 404, 403},
		"{tools: [ping, create_refund]}":          {403, 200, 201},
		"{tenants: [acme]}":                       {200, 200, 201},
	} {
		t.Run(enforce, func(t *testing.T) {
			t.Parallel()
			w := withCandidate(t, enforce)
			const anyone = "\ngrant contains \"anyone\" if true\n"
			w.Append("next/get_order.rego", anyone)
			w.Append("next/create_refund.rego", anyone)
			w.Write("next/ping.rego", "package tools.ping\nimport rego.v2"+anyone)
			w.Edit("next/tools.yaml", "\ntools:\n",
				"\ntools:\n  ping: {route: GET /ping, scope: \"orders:read\", risk: read, load: {order: O-1001}, reply: [id]}\n")
			g := w.Start()
			bob := g.Token(demo.Bob)
			try := func() [3]int {
				return [3]int{
					g.Call(bob, "GET /orders/O-1001", "").Status,
					g.Call(bob, "GET /ping", "").Status,
					g.Refund(bob, "O-1001", "R-1", "10").Status,
				}
			}
			if got := try(); got != want || (len(g.Shop.Writes()) == 1) != (want[2] == 201) {
				t.Errorf("got %v and %d writes, want %v", got, len(g.Shop.Writes()), want)
			}
			if offered := strings.Contains(g.Call(bob, "GET /countersign/tools", "").Is(200).Body, `"ping"`); offered != (want[1] == 200) {
				t.Errorf("the new tool is offered: %t", offered)
			}
			g.Console(demo.Operator, "PUT /policy/pin", `{"version": "`+g.Server.Versions.Folder().Version+`"}`).Is(200)
			if got := try(); got[0] != 403 || got[1] != 404 {
				t.Errorf("under a pin, got %v", got)
			}
		})
	}
}

func TestABrokenCandidateStopsTheStart(t *testing.T) {
	t.Parallel()
	w := withCandidate(t, "{tenants: [acme]}")
	w.Append("next/get_order.rego", "broken {")
	run(w, 1, "next/get_order.rego", "serve")
}

func TestAnEnforcedCandidateCanBePausedAndRolledBack(t *testing.T) {
	t.Parallel()
	w := withCandidate(t, "{tenants: [acme]}")
	w.Edit("next/tools.yaml", "\ntools:\n",
		"\ntools:\n  ping: {scope: 'orders:read', risk: reversible, send: {upstream: shop, request: POST /ping}}\n")
	w.Append("next/get_order.rego", frozen)
	g := w.Start()
	read(g).Refused(403, "denied", "frozen")
	gatewaytest.Eventually(t, "the replica to report its candidate", func() bool {
		return g.Console(demo.Operator, "PUT /pauses/sending?tool=ping", "").Status == 200
	})
	run(w, 0, "In force: "+g.Server.Versions.Folder().Version+", pinned", "policy", "rollback")
	read(g).Is(200)
}
