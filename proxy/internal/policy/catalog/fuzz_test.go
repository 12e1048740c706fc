package catalog

import (
	"net/http"
	"net/url"
	"path"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"golang.org/x/net/http/httpguts"

	"countersign/proxy/internal/value/exactjson"
)

// FuzzSplit requires that the pieces join back into the source, so that no literal text is lost or
// becomes Rego.
func FuzzSplit(f *testing.F) {
	for _, seed := range []string{"a${b}c", "$${a}", "$$${a}", `${{"}": "\""}}`, "${`}`}", "${a", "${}${}", `${"\`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, source string) {
		pieces, err := split(source)
		if err != nil {
			return
		}
		var again strings.Builder
		for _, p := range pieces {
			if p.isExpr {
				again.WriteString("${" + p.source + "}")
			} else {
				again.WriteString(strings.ReplaceAll(p.source, "${", "$${"))
			}
		}
		if again.String() != source {
			t.Errorf("%q came back as %q", source, again.String())
		}
	})
}

const fuzzedTools = `
version: 1
scopes: {s: {}}
tools:
  form: &tool
    scope: s
    risk: reversible
    args: {properties: {v: {type: string}, o: {}}}
    send:
      upstream: shop
      request: POST /a/${args.v}/b?inline=${args.v}
      query: {q: "${args.v}"}
      headers: {X-V: "v=${args.v}"}
      form: {v: "${args.v}", o: "${args.o}"}
  json:
    <<: *tool
    send: {upstream: shop, request: POST /a, json: {v: "<${args.v}>"}}
`

// FuzzBuild requires that an agent's text stays a single value, in the part of the request where
// the policy's author put it.
func FuzzBuild(f *testing.F) {
	c, err := Compile(Files{toolsFile: fuzzedTools}, Options{PolicyTime: time.Minute})
	if err != nil {
		f.Fatal(err)
	}
	for _, seed := range []string{
		"a", "..", "a/../b", `..\x`, "..;", "%2e%2e", "?a=b&c#d", "x\r\nHost: y", `"},"v":"`, "a][b", "${args.v}", "é ",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, v string) {
		if !utf8.ValidString(v) {
			return // every door refuses invalid UTF-8
		}
		roots := exactjson.Object{"args": exactjson.Object{"v": v, "o": exactjson.Object{v: "x"}}}
		var body exactjson.Object
		if r, err := c.Tools["json"].Send.Build(roots); err != nil || exactjson.Unmarshal([]byte(r.Body), &body) != nil ||
			len(body) != 1 || body["v"] != "<"+v+">" {
			t.Fatalf("the JSON body is %v, %v", body, err)
		}
		r, err := c.Tools["form"].Send.Build(roots)
		if err != nil {
			if v != "" && !strings.Contains(v, ".") {
				t.Fatal(err)
			}
			return
		}
		sent, err := http.NewRequest(r.Method, "https://shop.invalid"+r.Path, nil)
		if err != nil {
			t.Fatal(err)
		}
		u, query := sent.URL, sent.URL.Query()
		if u.Path != "/a/"+v+"/b" || strings.Count(u.EscapedPath(), "/") != 3 ||
			!strings.HasPrefix(path.Clean(u.Path), "/a/") || u.Fragment != "" {
			t.Errorf("the path is %s", r.Path)
		}
		if len(query) != 2 || query.Get("inline") != v || query.Get("q") != v {
			t.Errorf("the query is %v", query)
		}
		if !httpguts.ValidHeaderFieldValue(r.Header["X-V"]) {
			t.Errorf("the header is %q", r.Header["X-V"])
		}
		form, err := url.ParseQuery(r.Body)
		if err != nil || len(form) != 2 || form.Get("v") != v {
			t.Errorf("the form is %v, %v", form, err)
		}
		for name := range form {
			if strings.Count(name, "[") > 1 || strings.Count(name, "]") > 1 {
				t.Errorf("a key left its brackets: %q", name)
			}
		}
	})
}
