package lint

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"countersign/proxy/internal/test/gatewaytest"
)

const (
	configFile = "countersign.yaml"
	toolsFile  = "policy/tools.yaml"
)

// example returns the example gateway's files, edited so that they give no warning.
func example(t *testing.T) *gatewaytest.World {
	w := gatewaytest.NewWorld(t)
	w.Edit(configFile, ", tickets:read, cards:read, emails:send, invoices:pay", "")
	w.Edit(configFile, ", users:delete", "")
	w.Edit(toolsFile, "version: 1", "version: 2")
	w.Edit(toolsFile, "  return:\n", "  # Its order has the tenant. accept: shared-upstream\n  return:\n")
	return w
}

func check(t *testing.T, w *gatewaytest.World) *Report {
	t.Helper()
	report, err := Check(w.Path(configFile), "", "")
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func withoutBudgets(w *gatewaytest.World, budgets string) {
	before, _, _ := strings.Cut(w.Read(toolsFile), "\nbudgets:")
	w.Write(toolsFile, before+"\nbudgets: {"+budgets+"}\n")
}

func TestWarnings(t *testing.T) {
	edit := func(file, old, text string) func(*gatewaytest.World) {
		return func(w *gatewaytest.World) { w.Edit(file, old, text) }
	}
	if report := check(t, example(t)); report.Mistakes != nil || report.Warnings != nil {
		t.Fatalf("the example has %v and %v", report.Mistakes, report.Warnings)
	}
	for want, change := range map[string]func(*gatewaytest.World){
		`no budget limits how often`:                         func(w *gatewaytest.World) { withoutBudgets(w, "") },
		`can invent args.comment, and so choose who is`:      edit(toolsFile, "      at_most:", "      payee: ${args.comment}\n      at_most:"),
		`can invent args.amount, and with each new value`:    edit(toolsFile, "unique_by: [return_id]", "unique_by: [return_id, amount]"),
		`writes args.comment where create_refund marks its`:  edit(toolsFile, "note: ${operation.id}", "note: ${operation.id} ${args.comment}"),
		`by values that another write can have too`:          edit(toolsFile, "== operation.id", "== args.comment"),
		`resources.return: tenants share the upstream shop`:  edit(toolsFile, "accept: shared-upstream", "accept: no-budget"),
		`no call of create_refund is held after a rejection`: edit(toolsFile, "version: 2", "version: 1"),
		`removed.0: this is still in the folder`:             edit(toolsFile, "version: 2", "version: 2\nremoved: [budgets.store_daily]"),
		`this line has a non-breaking space`:                 edit(configFile, "environment: test", "environment: test\u00a0"),
		`no scope "order:read", so no token carries it`:      edit(configFile, "scopes: *scopes", "scopes: [order:read]"),
		`is marked failed, and a retry then pays again`: edit(toolsFile,
			"        find:", "        absent_after: 30s\n        complete: true\n        find:"),
		`the candidate has no tool "create_refunds"; did you mean`: func(w *gatewaytest.World) {
			w.Append(configFile, "candidate: {policy: policy, enforce: {tools: [create_refunds]}}\n")
		},
	} {
		t.Run(want, func(t *testing.T) {
			w := example(t)
			change(w)
			report := check(t, w)
			if report.Mistakes != nil || len(report.Warnings) != 1 ||
				!strings.Contains(report.Warnings[0].Message, want) || report.Warnings[0].Line == 0 {
				t.Errorf("got %v and %v", report.Mistakes, report.Warnings)
			}
		})
	}
}

func TestAccountsOfTheirOwnAreNotShared(t *testing.T) {
	for accounts, warnings := range map[string]int{"{acme: {headers: {Account: a}}, globex: {}}": 0, "{acme: {}, globex: {}}": 1} {
		w := example(t)
		w.Edit(toolsFile, "accept: shared-upstream", "")
		w.Edit(configFile, "    timeout: 20s", "    tenants: "+accounts)
		if report := check(t, w); report.Mistakes != nil || len(report.Warnings) != warnings {
			t.Errorf("with %s: %v and %v", accounts, report.Mistakes, report.Warnings)
		}
	}
}

func TestMistakesInEveryFileAreReportedTogether(t *testing.T) {
	w := example(t)
	w.Edit(configFile, "platform_tenant:", "platform_tenat:")
	w.Edit(toolsFile, "description:", "descripton:")
	w.Write("policy/get_order.rego", "package tools.get_order\n")
	w.Edit("policy/create_refund.rego", "claims.customer", "claims.custmer")
	got := fmt.Sprint(check(t, w).Mistakes)
	for _, want := range []string{
		`countersign.yaml:4: unknown key "platform_tenat"`, `"descripton"`,
		"tools.get_order: no rule grants this tool", `did you mean "customer"?`,
	} {
		if !strings.Contains(got, want) {
			t.Errorf("no %s in %s", want, got)
		}
	}
}

func TestExposure(t *testing.T) {
	budget := func(name, rest string) string { return name + ": {tools: [create_refund], over: hold, " + rest + "}," }
	for budgets, want := range map[string]string{
		"": "[{unbounded unbounded}]",
		budget("a", "window: 24h, amount: {USD: 100}, per: [subject]"): "[{1.00 USD (a) unbounded USD}]",
		budget("a", "window: 7h, amount: {jpy: 100}"):                  "[{400 JPY (a) 400 JPY (a)}]",
		budget("a", "window: 168h, amount: {USD: 100}, per: [agent]"):  "[{3.00 USD (a) 3.00 USD (a)}]",
		budget("a", "window: 24h, amount: {USD: 100}, per: [task]"):    "[{unbounded USD unbounded USD}]",
		budget("a", "window: 1s, amount: {USD: 4000000000000000}"):     "[{unbounded USD unbounded USD}]",
		budget("a", "window: 12h, calls: 5"):                           "[{unbounded, in 10 calls (a) unbounded, in 10 calls (a)}]",

		budget("a", "window: 24h, amount: {USD: 100}, per: [resource]") +
			budget("b", "window: 24h, calls: 5, per: [subject]"): "[{5.00 USD (b × a) unbounded USD}]",
		budget("a", "window: 24h, amount: {USD: 900, EUR: 1}") +
			budget("b", "window: 24h, amount: {USD: 200}, per: [subject]"): "[{2.00 USD (b) 9.00 USD (a)}]",
		budget("a", "window: 24h, amount: {USD: 900}") +
			budget("b", "window: 24h, amount: {EUR: 200}"): "[{nothing nothing}]",
	} {
		w := example(t)
		withoutBudgets(w, budgets)
		if report := check(t, w); report.Mistakes != nil || fmt.Sprint(report.Folders[0].Exposure[0].Rows) != want {
			t.Errorf("with %s\nwant %s, got %v", budgets, want, report)
		}
	}
}

func TestFilesSavedOnWindowsGiveTheSameReport(t *testing.T) {
	w := gatewaytest.NewWorld(t)
	want := check(t, w)
	for _, name := range []string{configFile, toolsFile, "policy/data.yaml", "policy/create_refund.rego"} {
		w.Write(name, "\uFEFF"+strings.ReplaceAll(w.Read(name), "\n", "\r\n"))
	}
	if got := check(t, w); len(got.Warnings) == 0 || len(got.Folders) != 1 || !reflect.DeepEqual(got, want) {
		t.Errorf("want %v, got %v", want, got)
	}
}
