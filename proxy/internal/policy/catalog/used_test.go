package catalog

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"countersign/proxy/internal/value/exactjson"
)

// An expression must give the same value on the decoded parts as on the whole reply, and must not
// make the gateway decode the comments, which it does not read.
func TestOnlyWhatAnExpressionReadsIsDecoded(t *testing.T) {
	const body = `{"id": 1, "key": "b", "name": "abc", "byKey": {"a": {"n": 1, "comment": "x"}, "b": {"n": 2, "comment": "x"}},
		"rows": [{"n": 1, "tags": ["t"], "comment": "x"}, {"n": 2, "parts": [{"n": 5, "comment": "x"}], "comment": "x"}, {"comment": "x"}]}`
	for expression, readsComments := range map[string]bool{
		`sum([r.n | some r in response.body.rows])`:                                                                       false,
		`[1 | some r in response.body.rows]`:                                                                              false,
		`[k | some k, v in response.body.byKey; v.n == 2]`:                                                                false,
		`[p.n | some r in response.body.rows; some p in r.parts]`:                                                         false,
		`[r.n | some r in response.body.rows; "t" in r.tags]`:                                                             false,
		`[r.n | some r in response.body.rows; not r.tags]`:                                                                false,
		`[1 | every v in response.body.byKey { v.n > 0 }]`:                                                                false,
		`[count(response.body.rows), count(response.body.byKey), count(response.body.name)]`:                              false,
		`sum([sum([p.n | some p in r.parts]) | some r in response.body.rows])`:                                            false,
		`[count(r.parts) | some r in response.body.rows]`:                                                                 false,
		`{r.n: [t | some t in r.tags] | some r in response.body.rows}`:                                                    false,
		`[$"{r.n}!" | some r in response.body.rows]`:                                                                      false,
		`[[a.n | some b in response.body.rows; some a in b.parts], [b | some a in response.body.rows; some b in a.tags]]`: true,
		`[r | some r in response.body.rows][0].n`:                                                                         true,
		`[x.n | some x in [r | some r in response.body.rows]]`:                                                            true,
		`response.body.rows[1].parts[0].n`:                                                                                false,
		`response.body.byKey[response.body.key].n`:                                                                        false,
		`[[r.n | some r in response.body.rows], [r.n | some r in response.body.byKey]]`:                                   false,
		`[r | some r in response.body.rows]`:                                                                              true,
		`count({r | some r in response.body.rows})`:                                                                       true,
		`[x.n | some r in response.body.rows; x := r]`:                                                                    true,
		`[n | some {"n": n, "comment": "x"} in response.body.byKey]`:                                                      true,
		`[object.get(r, "n", 0) | some r in response.body.rows]`:                                                          true,
		`[b.id | some b in response; b.id]`:                                                                               false,
		`object.get(response, ["body", "id"], 0)`:                                                                         true,
	} {
		c, err := Compile(Files{toolsFile: fmt.Sprintf(
			"version: 2\nscopes: {}\ntools: {}\nresources: {r: {fetch: {upstream: u, request: GET /r}, facts: {id: 1, v: %q}}}", "${"+expression+"}",
		)}, Options{PolicyTime: time.Minute})
		if err != nil {
			t.Fatal(expression, err)
		}
		resource, results := c.Resources["r"], []string{}
		for _, keep := range []*exactjson.Selection{nil, resource.Fetch.Used} {
			part, _ := exactjson.DecodePart([]byte(body), exactjson.Generous, keep, nil)
			facts, err := resource.Facts.Eval(exactjson.Object{"response": exactjson.Object{"body": part}})
			if err != nil {
				t.Fatal(expression, err)
			}
			results = append(results, string(exactjson.Canonical(facts)), string(exactjson.Canonical(part)))
		}
		if results[0] != results[2] || strings.Contains(results[3], "comment") != readsComments {
			t.Errorf("%s gives %s on the whole, and %s on %s", expression, results[0], results[2], results[3])
		}
	}
}
