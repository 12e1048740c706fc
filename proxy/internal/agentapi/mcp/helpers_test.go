package mcp_test

import (
	"fmt"
	"strings"
	"testing"

	"countersign/proxy/internal/test/gatewaytest"
	"countersign/proxy/internal/value/exactjson"
)

const (
	endpoint = "/countersign/mcp"
	listing  = `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`

	heldRefund  = `{"order_id":"O-1001","return_id":"R-2","amount":25.10}`
	smallRefund = `{"order_id":"O-1001","return_id":"R-1","amount":10.25}`
)

func post(g *gatewaytest.Gateway, token, body string, headers ...string) *gatewaytest.Reply {
	return g.Call(token, "POST "+endpoint, body, append([]string{"Accept", "application/json, text/event-stream"}, headers...)...)
}

func message(id int, tool, args string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":%q,"arguments":%s}}`, id, tool, args)
}

func call(g *gatewaytest.Gateway, token, tool, args string) *gatewaytest.Reply {
	return post(g, token, message(1, tool, args))
}

// column returns the value at a dotted path in each object of a list, as text.
func column(list any, path string) []string {
	var texts []string
	items, _ := list.([]any)
	for _, item := range items {
		value, _ := exactjson.Lookup(item, strings.Split(path, ".")...)
		text, _ := exactjson.Text(value)
		texts = append(texts, text)
	}
	return texts
}

func wantWrites(t *testing.T, g *gatewaytest.Gateway, want int) {
	t.Helper()
	if got := len(g.Shop.Writes()); got != want {
		t.Fatalf("the shop received %d writes, want %d", got, want)
	}
}

func wantContains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from %s", part, text)
		}
	}
}
