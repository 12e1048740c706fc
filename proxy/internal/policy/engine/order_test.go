package engine_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"countersign/proxy/internal/policy/engine"
	"countersign/proxy/internal/value/exactjson"
	"countersign/proxy/internal/value/yamlfile"
)

const mixed = "a number is compared with a value of type "

func compileRule(t *testing.T, body string) *engine.Policy {
	t.Helper()
	var report yamlfile.Report
	p := engine.Compile(engine.Source{
		Modules: map[string]string{
			"pay.rego": "package tools.pay\ngrant contains \"ok\" if { " + body + " }\n",
			"lib.rego": "package lib.own\nfits(a, b) if a <= b\nside(a, b) := \"low\" if { a == 0 } else := a < b\n",
		},
		Data:    exactjson.Object{},
		Inputs:  map[string]*engine.Shape{"pay": engine.Object(map[string]*engine.Shape{"args": nil})},
		Timeout: time.Minute,
	}, &report)
	if err := report.Err(); err != nil {
		t.Fatal(err)
	}
	return p
}

func TestANumberIsComparedOnlyWithANumber(t *testing.T) {
	for _, body := range []string{
		`5 < args.cap`, `5 <= args.cap`, `args.cap > 5`, `args.cap >= 5`, `lt(5, args.cap)`, `not 5 > args.cap`,
		`cap := args.cap; fits := 5 < cap; fits`, `data.lib.own.fits(5, args.cap)`, `data.lib.own.side(5, args.cap)`,
		`every n in [5] { n < args.cap }`, `count([n | some n in [5]; n < args.cap]) == 1`, `not { n := 5; n > args.cap }`,
		`min([5, args.cap]) == 5`, `max({5, args.cap}) != 5`,
	} {
		p := compileRule(t, strings.ReplaceAll(body, "args.", "input.args."))
		expression, err := p.Condition(body, engine.Roots{"args": nil})
		if err != nil {
			t.Fatal(err)
		}
		for kind, limit := range map[string]any{
			"": exactjson.Int(9), "string": "1", "null": nil, "object": exactjson.Object{"USD": exactjson.Int(1)},
		} {
			input := exactjson.Object{"args": exactjson.Object{"cap": limit}}
			decision, ruleErr := p.Decide("pay", input)
			met, expressionErr := expression.IsTrue(input)
			got := fmt.Sprintf("%v %v %v; %v", decision.Grants, met, ruleErr, expressionErr)
			if kind == "" && got != "[ok] true <nil>; <nil>" {
				t.Errorf("%s with a number: got %s", body, got)
			}
			if kind != "" && (!strings.HasPrefix(got, "[] false "+mixed+kind+" at ") || !strings.Contains(got, "; "+mixed+kind)) {
				t.Errorf("%s with %s: got %s", body, kind, got)
			}
		}
	}
}

func TestOtherComparisonsKeepTheirMeaning(t *testing.T) {
	input := exactjson.Object{"args": exactjson.Object{"day": "2026-01-02"}}
	for _, body := range []string{`input.args.day > "2026-01-01"`, `not 5 <= input.args.absent`, `input.args.day != 5`, `not max([])`} {
		if decision, err := compileRule(t, body).Decide("pay", input); err != nil || len(decision.Grants) != 1 {
			t.Errorf("%s: got %v, %v", body, decision.Grants, err)
		}
	}
}

func TestWithCannotGoAroundTheGuard(t *testing.T) {
	p := compileRule(t, `data.lib.own.fits(1, 2) with input.args.max as 5`)
	for _, body := range []string{`max([1, 2]) == 7 with max as 7`, `data.lib.own.fits(5, 6) with data.lib.own.fits as lt`} {
		_, expressionErr := p.Condition(body, nil)
		files := map[string]string{"t.rego": "package lib.t\ntest_it if { " + body + " }"}
		_, ruleErr := p.Test(t.Context(), files, func(string) bool { return true })
		if !strings.Contains(fmt.Sprint(expressionErr), `"with" cannot`) || !strings.Contains(fmt.Sprint(ruleErr), `t.rego:2: "with" cannot`) {
			t.Errorf("%s: got %v and %v", body, expressionErr, ruleErr)
		}
	}
}

func TestRegoTestsCompareAsDecisionsDo(t *testing.T) {
	const file = "package tools.pay\ntest_number if { grant.ok with input.args.cap as 9 }\n" +
		"test_text if { grant.ok with input.args.cap as \"1\" }\n"
	p := compileRule(t, `5 < input.args.cap`)
	results, err := p.Test(t.Context(), map[string]string{"pay_test.rego": file}, func(string) bool { return true })
	if err != nil || len(results) != 2 || results[0].Failures != nil || fmt.Sprint(results[1].Failures) != "["+mixed+"string at pay.rego:2]" {
		t.Errorf("got %+v, %v", results, err)
	}
}
