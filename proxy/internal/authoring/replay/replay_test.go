package replay_test

import (
	"fmt"
	"strings"
	"testing"

	"countersign/proxy/internal/authoring/explain"
	"countersign/proxy/internal/authoring/replay"
	"countersign/proxy/internal/demo"
	"countersign/proxy/internal/policy/catalog"
	"countersign/proxy/internal/test/gatewaytest"
)

const (
	rules = "policy/create_refund.rego"
	tools = "policy/tools.yaml"
)

// recorded makes four calls: a refund that is sent, a repeat of it, a refund that is held, and a
// refund of another customer's order.
func recorded(t *testing.T) (*gatewaytest.Gateway, *gatewaytest.Reply) {
	w := gatewaytest.NewWorld(t)
	g := w.Start()
	direct := demo.TokenClaims{"azp": "desktop-client"}
	alice, bob := w.Token(demo.Alice, direct), w.Token(demo.Bob, direct)
	for range 2 {
		g.Call(alice, "POST /orders/O-1001/refunds", `{"return_id": "R-1", "amount": 25, "comment": "it broke"}`).Is(201)
	}
	held := g.Refund(alice, "O-1001", "R-2", "30").Is(202)
	g.Refund(bob, "O-1002", "R-3", "5").Is(403)
	return g, held
}

func TestReplay(t *testing.T) {
	g, _ := recorded(t)
	for _, c := range []struct {
		name, rule, old, text string
		same                  int
		want                  string
	}{
		{name: "no change", same: 3, want: "[] []"},
		{
			name: "a new denial", rule: `deny contains "big" if input.amount.minor > 2500`,
			same: 2, want: "hold (not_auto_approved: supervisor) deny (big)  1",
		},
		{name: "another approver", old: "role: supervisor", text: "role: finance", same: 2, want: "hold (not_auto_approved: finance)"},
		{name: "a narrower schema", old: "exclusiveMinimum: 0", text: "minimum: 6", same: 1, want: "deny (no_grant) deny (invalid_arguments)"},
		{
			name: "a masked value", rule: `deny contains "rude" if contains(input.args.comment, "!")`,
			same: 2, want: "a rule reads a value that is masked 1",
		},
		{name: "a masked value in a whole", rule: `deny contains "rude" if contains(json.marshal(input.args), "!")`, same: 2, want: "masked 1"},
		{name: "a masked value in a loop", rule: `deny contains "rude" if { some v in input.args; v == "!" }`, same: 2, want: "masked 1"},
		{
			name: "a masked value under not", rule: `hold contains "odd" if { input.amount.minor == 2500; not input.args.comment == "ok" }`,
			same: 2, want: "masked 1",
		},
		{
			name: "a masked value that is only carried", rule: "big(call) if call.amount.minor > 9999\ndeny contains \"big\" if big(input)",
			same: 3, want: "[] []",
		},
		{
			name: "a new fact that no rule reads", old: "      owner", text: "      state: ${response.body.status}\n      owner",
			same: 3, want: "[] []",
		},
		{
			name: "a new fact", old: "      owner", text: "      state: ${response.body.status}\n      owner",
			rule: `deny contains "lost" if input.facts.order.state == "lost"`, want: "facts.order.state is new or has changed 3",
		},
		{
			name: "a changed fact", old: "${response.body.reason}", text: "${response.body.why}",
			want: "facts.return.reason is new or has changed 3",
		},
		{
			name: "a changed amount", old: "money.minor(args.amount", text: "money.floor(args.amount",
			want: "the amount is worked out in a new way 3",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := gatewaytest.NewWorld(t)
			w.Append(rules, "\n"+c.rule+"\n")
			if c.old != "" {
				w.Edit(tools, c.old, c.text)
			}
			proposed, err := catalog.Open(catalog.Under(g.Server.Config, w.Path("policy")))
			if err != nil {
				t.Fatal(err)
			}
			s, err := replay.Run(t.Context(), g.Server.Admin, proposed, replay.Query{})
			if err != nil || s.Same != c.same || s.Early != 1 || !strings.Contains(fmt.Sprint(s.Changed, s.Unjudged), c.want) {
				t.Errorf("got %+v, %v", s, err)
			}
		})
	}
}

func TestExplainARecordedCall(t *testing.T) {
	g, held := recorded(t)
	for _, id := range []string{held.Header.Get("Countersign-Request"), held.Operation()} {
		all, err := explain.Recorded(t.Context(), g.Server.Admin, id)
		if err != nil || len(all) != 1 || all[0].Verdict != "hold (not_auto_approved)" || len(all[0].Rules) != 4 {
			t.Fatalf("got %+v, %v", all, err)
		}
		grant, automatic := all[0].Rules[0], all[0].Rules[2]
		if grant.String() != g.Path(rules)+":5" || fmt.Sprint(grant.Gave) != `["own_return"]` {
			t.Errorf("the grant is %+v", grant)
		}
		if automatic.Gave != nil || automatic.Stopped.Text != `input.facts.return.reason == "damaged"` {
			t.Errorf("the automatic approval is %+v", automatic)
		}
	}
	if _, err := explain.Recorded(t.Context(), g.Server.Admin, "req_"); err == nil {
		t.Error("a part of an id was explained")
	}
}
