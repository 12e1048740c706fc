package mcp_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"countersign/proxy/internal/demo"
	"countersign/proxy/internal/test/gatewaytest"
	"countersign/proxy/internal/value/exactjson"
)

func TestEachCallerSeesOnlyItsTools(t *testing.T) {
	t.Parallel()
	g := gatewaytest.NewWorld(t).Start()
	const task = `[{"type":"countersign_task","id":"T-1","tools":["create_refund"]}]`
	tasked := g.Exchange(gatewaytest.Bot, g.Login.Token(demo.Alice), "", task).Text("access_token")
	for token, own := range map[string]string{
		g.Token(demo.Alice): "create_refund get_order",
		g.Token(demo.Alice, demo.TokenClaims{"scope": "orders:read"}): "get_order",
		tasked: "create_refund",
	} {
		want := strings.Fields(own + " get_operation cancel_operation")
		listed := post(g, token, listing).Has("result.cacheScope", "private")
		if got := column(listed.Get("result.tools"), "name"); !slices.Equal(got, want) || listed.Header.Get("Cache-Control") != "no-store" {
			t.Errorf("MCP lists %q with %v, want %q", got, listed.Header, want)
		}
		for format, paths := range map[string][2]string{
			"openai":           {"function.name", "function.parameters.type"},
			"openai-responses": {"name", "parameters.type"},
			"anthropic":        {"name", "input_schema.type"},
		} {
			r := g.Call(token, "GET /countersign/tools?format="+format, "")
			if !slices.Equal(column(r.Get("tools"), paths[0]), want) || column(r.Get("tools"), paths[1])[0] != "object" ||
				strings.Contains(r.Body, "customer_id") {
				t.Errorf("%s lists %s, want %q", format, r, want)
			}
		}
	}
	g.Call(tasked, "GET /countersign/tools?format=other", "").Refused(400, "invalid_arguments")

	r := post(g, g.Token(demo.Alice), listing)
	tools := r.Get("result.tools")
	hints := fmt.Sprint(column(tools, "annotations.readOnlyHint"), column(tools, "annotations.destructiveHint"))
	if hints != "[false true true false] [true false false false]" {
		t.Errorf("the hints are %s", hints)
	}
	d := column(tools, "description")
	if !strings.Contains(d[0], "may be held") || strings.Contains(d[1], "held") || strings.Contains(r.Body, "customer_id") {
		t.Errorf("the tools are %s", r)
	}
}

func TestCombinatorsLeaveTheTopLevelAndStillBind(t *testing.T) {
	t.Parallel()
	w := gatewaytest.NewWorld(t)
	w.Edit("policy/tools.yaml", "      required: [order_id]\n", `      required: [order_id]
      $defs: {mail: {required: [email], properties: {email: {type: string, x-mcp-header: Email}}}}
      anyOf: [{$ref: "#/$defs/mail"}, {required: [zip], properties: {zip: {type: integer, maximum: 9007199254740993}}}]
`)
	g := w.Start()
	alice := g.Token(demo.Alice)
	schema, _ := exactjson.Lookup(post(g, alice, listing).Get("result.tools").([]any)[1], "inputSchema")
	if _, has := exactjson.Lookup(schema, "anyOf"); has {
		t.Errorf("anyOf is at the top of %s", exactjson.Encode(schema))
	}
	wantContains(t, string(exactjson.Encode(schema.(exactjson.Object)["properties"])),
		`"email":{"type":"string"}`, `"zip":{"maximum":9007199254740993,`, `"order_id"`)
	call(g, alice, "get_order", `{"order_id":"O-1001"}`).Has("result.structuredContent.code", "invalid_arguments")
	call(g, alice, "get_order", `{"order_id":"O-1001","zip":9007199254740993}`).Has("result.structuredContent.id", "O-1001")
	call(g, alice, "get_order", `{"order_id":"O-1001","zip":9007199254740994}`).Has("result.structuredContent.code", "invalid_arguments")
}

func TestNumbersInAReplyStayExact(t *testing.T) {
	t.Parallel()
	g := gatewaytest.NewWorld(t).Start()
	g.Shop.Inject(demo.Fault{Status: 201, Body: `{"id":9007199254740993,"amount":10.250,"status":"done"}`})
	r := call(g, g.Token(demo.Alice), "create_refund", smallRefund).
		Has("result.structuredContent.id", "9007199254740993").Has("result.structuredContent.amount", "10.250")
	wantContains(t, strings.Join(column(r.Get("result.content"), "text"), " "), "Done.", `"id":9007199254740993`)
}

func TestAHoldIsFollowedAndCancelled(t *testing.T) {
	t.Parallel()
	g := gatewaytest.NewWorld(t).Start()
	alice := g.Token(demo.Alice)
	held := call(g, alice, "create_refund", heldRefund).Has("result.isError", "")
	id := held.Text("result.structuredContent.operation_id")
	wantContains(t, column(held.Get("result.content"), "text")[0], "Not executed.", id, "get_operation")
	post(g, alice, message(2, "create_refund", heldRefund)).Has("result._meta.countersign/operation_id", id)

	named := `{"operation_id":"` + id + `"}`
	for _, tool := range []string{"get_operation", "cancel_operation"} {
		call(g, g.Token(demo.Bob), tool, named).Has("result.isError", "true").Has("result.structuredContent.code", "not_found")
		call(g, alice, tool, `{"id":"`+id+`"}`).Has("result.structuredContent.code", "invalid_arguments")
	}
	g.Call(alice, "POST /countersign/tools/get_operation", `{"operation_id":"`+id+`","wait_seconds":"0.05"}`).Is(200).Has("state", "held")
	call(g, alice, "cancel_operation", named).Has("result.structuredContent.state", "cancelled")
	call(g, alice, "get_operation", `{"operation_id":"`+id+`","wait_seconds":1e30}`).Has("result.structuredContent.state", "cancelled")
	wantWrites(t, g, 0)
}

func TestACallThatIsIssuedAgainWhileItIsSentJoinsIt(t *testing.T) {
	t.Parallel()
	g := gatewaytest.NewWorld(t).Start()
	alice, again := g.Token(demo.Alice), make(chan *gatewaytest.Reply, 1)
	g.Shop.Inject(demo.Fault{Do: func() {
		go func() { again <- post(g, alice, message(2, "create_refund", smallRefund)) }()
		gatewaytest.Eventually(t, "the repeat", func() bool { records := g.Audit("acme"); return records[len(records)-1].Verdict == "repeat" })
	}})
	id := call(g, alice, "create_refund", smallRefund).
		Has("result.structuredContent.status", "done").Text("result._meta.countersign/operation_id")
	(<-again).Has("result.structuredContent.status", "done").Has("result._meta.countersign/operation_id", id)
	wantWrites(t, g, 1)
}

func TestIdempotencyKeyInMeta(t *testing.T) {
	t.Parallel()
	g := gatewaytest.NewWorld(t).Start()
	keyed := func(key, args string) *gatewaytest.Reply {
		return call(g, g.Token(demo.Alice), "create_refund", args+`,"_meta":{"countersign/idempotency_key":`+key+`}`)
	}
	keyed(`"k1"`, heldRefund).Has("result.structuredContent.state", "held")
	keyed(`"k1"`, smallRefund).Has("result.structuredContent.code", "key_reused")
	keyed(`7`, smallRefund).Has("result.structuredContent.code", "malformed_request")
	wantWrites(t, g, 0)
}

func BenchmarkWithManyTools(b *testing.B) {
	for _, count := range []int{2, 200} {
		w := gatewaytest.NewWorld(b)
		for i := range count - 2 {
			w.Edit("policy/tools.yaml", "\ntools:\n", fmt.Sprintf("\ntools:\n  get_%d:\n    scope: orders:read\n    risk: read\n"+
				"    args: {required: [id], properties: {id: {type: string}}}\n    load: {order: '${args.id}'}\n", i))
			w.Write(fmt.Sprintf("policy/get_%d.rego", i),
				fmt.Sprintf("package tools.get_%d\n\nimport rego.v2\n\ngrant contains \"all\" if true\n", i))
		}
		g := w.Start()
		alice := g.Token(demo.Alice)
		for name, body := range map[string]string{"list": listing, "call": message(1, "get_order", `{"order_id":"O-1001"}`)} {
			b.Run(fmt.Sprint(name, count), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					post(g, alice, body).Is(200).Has("result.isError", "")
				}
			})
		}
	}
}
