package engine_test

import (
	"testing"
	"time"

	"countersign/proxy/internal/policy/engine"
	"countersign/proxy/internal/value/exactjson"
	"countersign/proxy/internal/value/yamlfile"
)

// Each body runs on an input that has the required fields and none of the optional ones. It must
// get a warning if, and only if, stock Rego then loses a deny that rego.v2 would give.
func TestAWarningNamesEachNotThatDropsADeny(t *testing.T) {
	args := engine.Object(map[string]*engine.Shape{
		"amount": engine.Number(), "risk": engine.Number(), "code": engine.Text(),
	}).WithOptional("risk", "code")
	compile := func(imports, body string) (*engine.Policy, bool) {
		var report yamlfile.Report
		p := engine.Compile(engine.Source{
			Version2: true, Timeout: time.Minute, Data: exactjson.Object{"limits": exactjson.Object{"USD": exactjson.Int(1)}},
			Inputs: map[string]*engine.Shape{"pay": engine.Object(map[string]*engine.Shape{"args": args})},
			Modules: map[string]string{
				"pay.rego": "package tools.pay\n" + imports + "deny contains \"no\" if data.lib.own.bad\n",
				"own.rego": "package lib.own\n" + imports + "bad if { " + body + " }\n" +
					"cap := 1\nrisk := input.args.risk\nsmall(n) if n < 1\nhalf(n) := n / 2 if n < 1\nunused if not input.args.risk > 1\n",
			},
		}, &report)
		if err := report.Err(); err != nil {
			t.Fatal(err)
		}
		decision, err := p.Decide("pay", exactjson.Object{"args": exactjson.Object{"amount": exactjson.Int(5)}})
		if err != nil {
			t.Fatal(err)
		}
		return p, len(decision.Denials) > 0
	}
	for _, body := range []string{
		`not input.args.risk > 80`, `not input.args.risk`, `not input.args.risk == 1`, `not input.args.risk != 1`, `not input.args.risk in {1}`,
		`not small(input.args.risk)`, `not risk > 1`, `not risk`, `not half(9) == 1`, `not count(input.args.code) == 1`,
		`not data.limits[input.args.code]`, `not 1 == data.limits[input.args.code]`, `not [input.args.risk] == [1]`,
		`not 5 < data.limits.USD`, `not 5 < cap`, `n := 5; not small(n)`, `not small(count([1 | input.args.risk; true]) + 1)`,
		`input.args.risk; not input.args.risk > 80`,
	} {
		stock, denied := compile("", body)
		v2, deniedInV2 := compile("import rego.v2\n", body)
		if lost := deniedInV2 && !denied; lost != (len(stock.Warnings()) == 1) || len(stock.Warnings()) > 1 || v2.Warnings() != nil {
			t.Errorf("%s: the deny is lost: %v; the warnings are %v, and with rego.v2 %v", body, lost, stock.Warnings(), v2.Warnings())
		}
	}
}

func TestVersion2OrdersNoTwoTypes(t *testing.T) {
	for body, refused := range map[string]bool{
		`args.v < "2026-01-01"`: true, `args.v < true`: true, `max([args.v, "a"])`: true,
		`sort(["a", args.v])`: true, `[1, args.v] < [1, "a"]`: true,
		`"a" < "b"`: false, `sort([[2, "a"], [1, "b"]])`: false, `args.v <= args.v`: false,
	} {
		p := engine.Compile(engine.Source{Version2: true, Timeout: time.Minute, Data: exactjson.Object{}}, &yamlfile.Report{})
		condition, err := p.Condition(body, engine.Roots{"args": nil})
		if err != nil {
			t.Fatal(err)
		}
		if met, err := condition.IsTrue(exactjson.Object{"args": exactjson.Object{"v": nil}}); met == refused || (err != nil) != refused {
			t.Errorf("%s: got %v, %v", body, met, err)
		}
	}
}
