package e2e

import (
	"strings"
	"testing"

	"countersign/proxy/internal/demo"
	"countersign/proxy/internal/test/gatewaytest"
)

func withRule(rule string) setting {
	return func(w *gatewaytest.World) { w.Write("policy/extra.rego", "package tools.create_refund\n"+rule+"\n") }
}

func withArgument(line string) setting {
	return inTools("        comment:", "        "+line+"\n        comment:")
}

func TestAListOfNamesWithColonsBlocksThem(t *testing.T) {
	g := openTill(t,
		func(w *gatewaytest.World) { w.Append("policy/data.yaml", "blocked: {subjects: [user:42]}\n") },
		withRule(`deny contains "blocked" if input.principal.subject in data.blocked.subjects`),
		inConfigFile("desktop-client:\n    direct: true\n    scopes: *scopes", "desktop-client: {direct: true, scopes: [refunds:create]}"))
	g.refundAs(g.Token(demo.Alice, demo.TokenClaims{"sub": "user:42"}), "O-1001", "10").Refused(403, "denied", "blocked")
	g.wantWrites(0)
}

func TestEachFileIsInTheDialectThatItImports(t *testing.T) {
	const rule = `auto_approve contains "low" if not input.args.risk > 80`
	for _, c := range []struct {
		version, imports string
		status           int
		warning          string
	}{
		{"2", "", 202, ""},
		{"2", "import rego.v1\n", 202, ""},
		{"2", "import rego.v2\n", 201, ""},
		{"1", "import rego.v1\n", 201, "extra.rego:3: warning: if input.args.risk is undefined, this `not` is true"},
	} {
		t.Run(c.version+" "+c.imports, func(t *testing.T) {
			g := openTill(t, inTools("version: 1", "version: "+c.version), withArgument("risk: {type: integer}"), withRule(c.imports+rule))
			g.Refund(g.Token(demo.Alice), "O-1001", "R-2", "20").Is(c.status)
			if output := run(g.World, "check"); !strings.Contains(output, c.warning) || (c.warning == "" && strings.Contains(output, "extra.rego")) {
				t.Error(output)
			}
		})
	}
}

func TestNullIsNotBeforeADate(t *testing.T) {
	for version, status := range map[string]int{"1": 201, "2": 403} {
		t.Run(version, func(t *testing.T) {
			g := openTill(t, inTools("version: 1", "version: "+version), withArgument("bought: {type: [string, 'null']}"),
				withRule(`auto_approve contains "old" if input.args.bought < "2026-01-01"`))
			r := g.Call(g.Token(demo.Alice), "POST /orders/O-1001/refunds", `{"return_id": "R-2", "amount": 20, "bought": null}`).Is(status)
			if d := g.Decision(r); status == 403 && !strings.Contains(d.Detail, "a value of type null is compared with one of type string") {
				t.Errorf("the audit says %q", d.Detail)
			}
		})
	}
}

func TestAMutationIsNoRead(t *testing.T) {
	t.Parallel()
	const mutation = `"# query\nquery A { shop { id } } mutation B { refund { id } }"`
	for name, place := range map[string]func(keys string) setting{
		"fetch": func(keys string) setting { return inTools("GET /returns/${id}", "POST /graphql\n      "+keys) },
		"lookup": func(keys string) setting {
			return inTools("GET /orders/${args.order_id}/refunds", "POST /graphql\n        "+strings.ReplaceAll(keys, "\n      ", "\n        "))
		},
		"read": func(keys string) setting {
			return inTools("    reply: [id, status, total",
				"    send:\n      upstream: shop\n      request: POST /graphql\n      "+keys+"\n    reply: [id, status, total")
		},
	} {
		t.Run(name, func(t *testing.T) {
			for _, c := range []struct {
				version, keys string
				code          int
				want          string
			}{
				{"2", "graphql: {query: " + mutation + "}", 1, "a read contains a GraphQL mutation"},
				{"2", `json: {query: "mutation { refund(by: \"${principal.subject}\") { id } }"}`, 1, "a read contains a GraphQL mutation"},
				{"2", `graphql: {query: "mutation { refund "}`, 1, "not valid GraphQL"},
				{"2", "graphql: {query: 'mutation { quote { id } }'}\n      no_effect: true", 0, "0 mistakes"},
				{"2", `graphql: {query: "query mutation { mutation }"}`, 0, "0 mistakes"},
				{"1", "graphql: {query: " + mutation + "}", 0, "[read-mutation]"},
			} {
				w := carelessWorld(t, inTools("version: 1", "version: "+c.version), place(c.keys))
				if output, code := w.Command("check"); code != c.code || !strings.Contains(output, c.want) {
					t.Errorf("%s in version %s: exit %d: %s", c.keys, c.version, code, output)
				}
			}
		})
	}
}

func TestExplainAgreesWithTheDecision(t *testing.T) {
	// OPA's index skips the first rule, in which the comparison would be an error.
	g := openTill(t, withRule(`
deny contains "never" if {
	input.amount.minor > input.facts.order.currency
	input.facts.return.reason == "stolen"
}

hold contains sprintf("t%d", [input.now])`))
	r := g.refund("O-1001", "10").Is(202)
	output := run(g.World, "explain", r.Operation())
	reason := r.Get("reasons").([]any)[0].(string)
	if !strings.Contains(output, `gives "`+reason+`"`) || strings.Contains(output, "Detail") || strings.Contains(output, "Run again") {
		t.Errorf("the call was held for %s, and explain says:\n%s", reason, output)
	}
}
