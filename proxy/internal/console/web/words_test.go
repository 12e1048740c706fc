package web

import (
	"fmt"
	"html"
	"regexp"
	"slices"
	"testing"
	"time"

	"countersign/proxy/internal/audit/auditlog"
	"countersign/proxy/internal/httpio"
	"countersign/proxy/internal/operation"
	"countersign/proxy/internal/value/exactjson"
	"countersign/proxy/internal/value/money"
	"countersign/proxy/internal/value/safetext"
)

func TestWords(t *testing.T) {
	for _, c := range [][2]string{
		{amount(money.Amount{Minor: 5, Currency: "USD", Exponent: 2}), "0.05 USD"},
		{amount(money.Amount{Minor: 100000, Currency: "JPY"}), "100,000 JPY"},
		{amount(money.Amount{Minor: -1234567, Currency: "KWD", Exponent: 3}), "-1,234.567 KWD"},
		{amount(money.Amount{Minor: 9007199254740993, Currency: "USD", Exponent: 2}), "90,071,992,547,409.93 USD"},
		{grouped(-123456), "-123,456"},
		{relative(59 * time.Second), "in under a minute"},
		{relative(119 * time.Second), "in 1 min"},
		{relative(-time.Second), "just now"},
		{relative(-61 * time.Minute), "1 h 1 min ago"},
		{span(720 * time.Hour), "30 days"},
		{words("émile_\u202e") + words("") + initial(""), "Émile <U+202E>"},
		{
			layOut(&operation.Request{Header: map[string]string{"Content-Type": httpio.FormType}, Body: "a%5Bb%5D=1%0Aamount%3D2&c=3"}),
			"a[b]=1<U+000A>amount=2\nc=3",
		},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}

func TestCompareMissesNoChange(t *testing.T) {
	entries := func(document string) []entry {
		value, err := exactjson.Decode([]byte(document), exactjson.Generous)
		if err != nil {
			t.Fatal(err)
		}
		return flatten(value)
	}
	var got []string
	before := entries(`{"same": 1, "type": 1, "a": {"b": 2}, "list": [{"n": 1}], "gone": null}`)
	after := entries(`{"same": 1, "type": "1", "a.b": 2, "list": []}`)
	for _, c := range compare(before, after) {
		got = append(got, fmt.Sprint(c.Path, " ", c.Before != nil, c.After != nil))
	}
	want := []string{`"a.b" false true`, "a.b true false", "gone true false", "list false true", "list[0].n true false", "type true true"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTheChartStacksAndHidesNoCall(t *testing.T) {
	c := chartOf([]auditlog.Hour{{}, {Allowed: 1500, Held: 200, Refused: 1}})
	want := []bar{{"allowed", 250, 750}, {"held", 150, 100}, {"refused", 140, 10}}
	if c.Top != 2000 || len(c.Columns[0].Bars) != 0 || !slices.Equal(c.Columns[1].Bars, want) {
		t.Errorf("the chart is %+v", c)
	}
}

func FuzzMarkedIsOnlyText(f *testing.F) {
	f.Add("<mark>\"'&lt;\u202e\x00\xff")
	marks, markup := regexp.MustCompile(`<mark title="A hidden character">|</mark>`), regexp.MustCompile(`[<>"']`)
	f.Fuzz(func(t *testing.T, text string) {
		bare := marks.ReplaceAllString(string(marked(text)), "")
		if markup.MatchString(bare) || html.UnescapeString(bare) != safetext.Lines(text) {
			t.Errorf("%q becomes %q", text, marked(text))
		}
	})
}
