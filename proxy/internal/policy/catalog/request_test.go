package catalog

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"countersign/proxy/internal/value/exactjson"
)

// compileSend compiles a folder whose one tool is a read with these keys under `send`.
func compileSend(version int, keys string) (*Catalog, error) {
	return Compile(Files{toolsFile: fmt.Sprintf(`
version: %d
scopes: {s: {}}
tools:
  t: {scope: s, risk: read, args: {properties: {v: {}}}, send: {upstream: u, request: POST /x, %s}}`, version, keys),
	}, Options{PolicyTime: time.Minute})
}

func TestWhatARequestSends(t *testing.T) {
	const joined = `query: {"ids?": {value: "${args.v}", join: ","}}`
	for _, c := range []struct{ keys, args, want string }{
		{joined, `{"v": ["a b", 7]}`, "/x?ids=a+b%2C7 "},
		{joined, `{"v": "a"}`, "/x?ids=a "},
		{joined, `{}`, "/x "},
		{joined, `{"v": ["a,b"]}`, `query.ids: an item contains the separator ","`},
		{joined, `{"v": [{}]}`, "expected text or a number"},
		{`json: {a: 1}, content_type: application/merge-patch+json`, `{}`, `map[Content-Type:application/merge-patch+json] {"a":1}`},
		{`reads: text`, `{}`, `map[Accept:*/*]`},
		{`xml: {r: {z: "${args.v}", "@k": 1, "n?": "${args.v.none}", a: [1, {b: 2}]}}`, `{"v": "</z><y>"}`,
			`<r k="1"><z>&lt;/z&gt;&lt;y&gt;</z><a>1</a><a><b>2</b></a></r>`},
		{`xml: {"e:Envelope": {"@xmlns:e": "http://www.w3.org/2003/05/soap-envelope"}}`, `{}`, "Content-Type:application/soap+xml"},
		{`xml: {r: "${args.v}"}`, `{"v": "\u0001"}`, "send.xml: the text has a control character"},
		{`xml: {r: "${args.v}"}`, `{"v": {"a><b": 1}}`, "send.xml: a key in XML"},
	} {
		folder, err := compileSend(2, c.keys)
		if err != nil {
			t.Fatal(err)
		}
		args, _ := exactjson.Decode([]byte(c.args), exactjson.Generous)
		request, err := folder.Tools["t"].Send.Build(exactjson.Object{"args": args})
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(request.Path, " ", request.Header, " ", request.Body)
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s with %s gives %s, want %s", c.keys, c.args, got, c.want)
		}
	}
}

func TestMistakesInARequest(t *testing.T) {
	for keys, want := range map[string]string{
		`xml: {a: 1, b: 2}`:                  "exactly one root element",
		`xml: {a: {"b c": 1}}`:               "xml.a.b c: a key in XML",
		`xml: {"a?": 1}`:                     "is always present",
		`reads: xlm`:                         `did you mean "xml"?`,
		`reads: text, lists: [a]`:            "only an XML or form reply",
		`content_type: text/xml`:             "has no body",
		`json: {}, content_type: json`:       "expected a media type",
		`query: {a: {value: [1], join: ""}}`: "expected the text to put between",
		`xml: {a: 1}, content_type: "text/xml; charset=latin1"`: "always sent in UTF-8",
	} {
		if _, err := compileSend(2, keys); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s gives %v, want %s", keys, err, want)
		}
	}
}

func TestGraphQLVariablesAreErrorsInVersion2AndWarningsInVersion1(t *testing.T) {
	for keys, want := range map[string]string{
		`query: "query($id: ID) { a(x: {y: [$idd]}, z: $id) }"`:                     `$idd is used, but not declared; did you mean "id"?`,
		`query: "query($id: ID, $n: Int) { a(x: $id) }"`:                            "$n is declared, but never used",
		`query: "query($amount: Int) { a(x: $amount) }", variables: {"amuont?": 1}`: `declares no $amuont; did you mean "amount"?`,
		`query: "query($id: ID!) { a(x: $id) }"`:                                    "$id is required, but is given no value",
		`query: "query A { a } query B { b }"`:                                      "exactly one query or mutation",

		`query: "query($k: ID!, $n: Int! = 1) { ...f } fragment f on Q { ... on Q { a @d(k: $k) { b(n: $n) } } }", variables: {k: 1}`: "",
	} {
		_, err := compileSend(2, "graphql: {"+keys+"}")
		if (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s gives %v, want %s", keys, err, want)
		}
		if old, err := compileSend(1, "graphql: {"+keys+"}"); err != nil || !strings.Contains(fmt.Sprint(old.Warnings), want) {
			t.Errorf("in version 1, %s gives %v and %v", keys, err, old.Warnings)
		}
	}
}
