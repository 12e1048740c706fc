package catalog

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"countersign/proxy/internal/config"
	"countersign/proxy/internal/identity"
	"countersign/proxy/internal/operation"
	"countersign/proxy/internal/upstream"
	"countersign/proxy/internal/value/exactjson"
)

// canned answers every request with one reply.
type canned struct {
	status            int
	contentType, body string
}

func (c canned) RoundTrip(*http.Request) (*http.Response, error) {
	header := http.Header{"Content-Type": {c.contentType}}
	return &http.Response{StatusCode: c.status, Header: header, Body: io.NopCloser(strings.NewReader(c.body))}, nil
}

// answer returns the reply as it is decoded for a request.
func (c canned) answer(t *testing.T, r *Request) *upstream.Response {
	t.Helper()
	upstreams := map[string]config.Upstream{"u": {Account: config.Account{URL: "https://shop.invalid"}, Timeout: time.Minute}}
	client, err := upstream.New(upstreams, upstream.Options{ReplyBytes: 1 << 20, Now: time.Now, Transport: c})
	if err != nil {
		t.Fatal(err)
	}
	how := r.Handling(identity.Purpose{Caller: &identity.Principal{}}, nil, r.Used)
	reply, err := client.Read(t.Context(), &upstream.Request{Upstream: "u", Base: "https://shop.invalid"}, how)
	if err != nil {
		t.Fatal(err)
	}
	return reply
}

func compileWrite(t *testing.T, version int, send, more string) (*Catalog, *Tool) {
	t.Helper()
	c, err := Compile(Files{toolsFile: fmt.Sprintf(`
version: %d
scopes: {s: {}}
tools:
  t: {scope: s, risk: reversible, send: {upstream: u, request: POST /x, %s}, %s}`, version, send, more)}, Options{PolicyTime: time.Minute})
	if err != nil {
		t.Fatal(err)
	}
	return c, c.Tools["t"]
}

func TestAPageInPlaceOfAnAnswerSettlesNothing(t *testing.T) {
	text, page := canned{200, "text/plain", "Session expired."}, canned{200, "text/html", "<html>Sign in</html>"}
	const byBody = `outcome: {refused: "${not response.body.id}"}`
	for _, c := range []struct {
		version       int
		send, outcome string
		reply         canned
		want          operation.Verdict
	}{
		{2, "xml: {a: 1}", "", text, operation.SeenUnknown},
		{2, "reads: xml", "", page, operation.SeenUnknown},
		{2, "reads: form", byBody, page, operation.SeenUnknown},
		{2, "json: {}", byBody, canned{200, "", `{"id": 1, "id": 2}`}, operation.SeenUnknown},
		{2, "xml: {a: 1}", "", canned{200, "text/xml", "<ok/>"}, operation.SeenSucceeded},

		// Version 1 judges these as it always has.
		{1, "json: {}", "", page, operation.SeenSucceeded},
		{1, "json: {}", `outcome: {succeeded: "${response.status == 200}"}`, page, operation.SeenSucceeded},
		{1, "json: {}", `outcome: {refused: "${response.body != null}"}`, canned{504, "text/plain", "Timeout"}, operation.SeenUnknown},
	} {
		_, tool := compileWrite(t, c.version, c.send, c.outcome)
		if seen := tool.Judge(exactjson.Object{}, c.reply.answer(t, tool.Send)); seen.Verdict != c.want {
			t.Errorf("%+v gives %+v", c, seen)
		}
	}
}

func TestOnlyAReplyInTheExpectedFormatProvesAWriteAbsent(t *testing.T) {
	const lookup = `reconcile: {lookup: {upstream: u, request: GET /x, %s absent_after: 1h, complete: "${response.status == 200}",
    find: "${[r | some r in response.body.a.Refund; r.note == operation.id]}"}}`
	_, tool := compileWrite(t, 2, "json: {}", fmt.Sprintf(lookup, "lists: [Refund],"))
	for reply, want := range map[canned]operation.Verdict{
		{200, "text/xml", "<a><Refund><note>op_1</note></Refund></a>"}: operation.SeenSucceeded,
		{200, "text/xml", "<a/>"}:                                      operation.SeenAbsent,
		{200, "text/plain", "Back soon"}:                               operation.SeenUnknown,
		{200, "application/json", `{"back": "soon"}`}:                  operation.SeenUnknown,
		{200, "text/xml", "<html>Back soon</html>"}:                    operation.SeenUnknown,
	} {
		roots := exactjson.Object{"operation": exactjson.Object{"id": "op_1"}}
		if seen := tool.JudgeLookup(roots, reply.answer(t, &tool.Reconcile.Lookup.Request)); seen.Verdict != want {
			t.Errorf("%v gives %+v, want %s", reply, seen, want)
		}
	}
	c, _ := compileWrite(t, 2, "json: {}", fmt.Sprintf(lookup, "reads: xml,"))
	if !strings.Contains(fmt.Sprint(c.Warnings), "Refund is used as a list") {
		t.Errorf("without lists, the warnings are %v", c.Warnings)
	}
}
