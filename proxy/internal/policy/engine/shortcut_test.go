package engine

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"countersign/proxy/internal/value/exactjson"
	"countersign/proxy/internal/value/yamlfile"
)

// FuzzShortcuts requires each shortcut to agree with the evaluator.
func FuzzShortcuts(f *testing.F) {
	values := []string{
		`1`, `1.0`, `-0`, `"1"`, `"10.50"`, `10.505`, `"usd"`, `9007199254740993`, `576460752303423487`, `1e2`,
		`true`, `null`, `[1]`, `{}`, ``,
	}
	for _, a := range values {
		for _, b := range values {
			f.Add(a, b)
		}
	}
	p := Compile(Source{Data: exactjson.Object{}, Timeout: time.Minute}, &yamlfile.Report{})
	roots := Roots{"args": nil}
	var fast, slow []*Expr
	for _, text := range []string{
		`args.a`, `args.a + args.b`, `args.a - args.b - 1`, `args.a == args.b`, `args.a == "1"`, `money.minor(args.a, args.b)`,
		`money.floor(args.a, "USD") - money.minor(args.b, "JPY")`, `money.decimal(args.a, "KWD")`, `money.number(args.a, "USD") == 1`,
	} {
		for i, compile := range []func(string, Roots) (*Expr, error){p.Value, p.Condition} {
			e, err := compile(text, roots)
			if err != nil || e.short == nil {
				f.Fatalf("%s has no shortcut: %v", text, err)
			}
			evaluated := &Expr{policy: p}
			body, err := parseBody([]string{string(resultVar) + " = ", ""}[i] + text)
			if err := errors.Join(err, evaluated.compile(body, roots)); err != nil {
				f.Fatal(err)
			}
			fast, slow = append(fast, e), append(slow, evaluated)
		}
	}
	f.Fuzz(func(t *testing.T, a, b string) {
		args := exactjson.Object{}
		for name, text := range map[string]string{"a": a, "b": b} {
			if value, err := exactjson.Decode([]byte(text), exactjson.Generous); err == nil && len(text) < 24 {
				args[name] = value
			}
		}
		outcome := func(e *Expr, isValue bool) string {
			if !isValue {
				return fmt.Sprint(e.IsTrue(exactjson.Object{"args": args}))
			}
			value, err := e.Eval(exactjson.Object{"args": args})
			return fmt.Sprint(string(exactjson.Canonical(value)), err)
		}
		for i := range fast {
			if got, want := outcome(fast[i], i%2 == 0), outcome(slow[i], i%2 == 0); got != want && !strings.Contains(want, string(errUnreadable)) {
				t.Errorf("%s over %v: the shortcut gives %s, and the evaluator %s", slow[i].body, args, got, want)
			}
		}
	})
}
