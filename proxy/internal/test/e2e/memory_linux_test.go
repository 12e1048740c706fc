package e2e

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"countersign/proxy/internal/demo"
	"countersign/proxy/internal/test/gatewaytest"
	"countersign/proxy/internal/value/exactjson"
)

// peakMemory returns the peak resident memory of a spawned gateway, in MB.
func peakMemory(g *gatewaytest.Gateway) uint64 {
	process, err := procfs.NewProc(g.Process.Process.Pid)
	if err != nil {
		g.T.Fatal(err)
	}
	status, err := process.NewStatus()
	if err != nil {
		g.T.Fatal(err)
	}
	return status.VmHWM / 1e6
}

// nestedObjects returns about 243 KB of JSON that is within every default limit, but takes 17 MB
// once decoded.
func nestedObjects() string {
	chain := strings.Repeat(`{"":`, 24) + "0" + strings.Repeat("}", 24)
	half := "[" + strings.Repeat(chain+",", 989) + chain + "]"
	return "[" + half + "," + half + "]"
}

func TestTwoHundredLargeCallsAtOnceFitInMemory(t *testing.T) {
	nested := nestedObjects()
	var lines []any
	for i := range 9000 {
		lines = append(lines, exactjson.Object{
			"sku": fmt.Sprint("SKU-", i), "tax": exactjson.Object{"rate": exactjson.Int(19)}, "title": strings.Repeat("x", 60),
		})
	}
	const read = "POST /countersign/tools/get_order"
	mcp := `{"jsonrpc": "2.0", "id": 1, "method": "tools/call", ` +
		`"params": {"name": "get_order", "arguments": {"order_id": "O-1002"}, "_meta": {"a": ` + nested + `}}}`
	var form strings.Builder
	for i := range 990 {
		fmt.Fprintf(&form, "a%d%s=1&", i, strings.Repeat("[b]", 30))
	}
	for name, c := range map[string]struct {
		settings   []setting
		line, body string
		headers    []string
	}{
		"stripped fields": {nil, read, `{"order_id": "O-1002", "extra": ` + nested + `}`, nil},
		"declared fields": {
			[]setting{inTools("      properties:\n",
				"      $defs: {any: {items: {$ref: '#/$defs/any'}, additionalProperties: {$ref: '#/$defs/any'}}}\n"+
					"      properties:\n        extra: {$ref: '#/$defs/any'}\n")},
			read, `{"order_id": "O-1002", "extra": ` + nested + `}`, nil,
		},
		"a form":            {nil, read, form.String() + "order_id=O-1002", []string{"Content-Type", "application/x-www-form-urlencoded"}},
		"an MCP envelope":   {nil, "POST /countersign/mcp", mcp, []string{"Accept", "application/json, text/event-stream"}},
		"a large order":     {nil, read, `{"order_id": "O-1001"}`, nil},
		"all of that order": {[]setting{inTools("reply: [id, status,", "reply: [lines, id, status,")}, read, `{"order_id": "O-1001"}`, nil},
	} {
		t.Run(name, func(t *testing.T) {
			w := carelessWorld(t, c.settings...)
			w.Shop.ChangeOrder("O-1001", func(o *demo.Order) { o.Extra = exactjson.Object{"lines": lines} })
			direct := &gatewaytest.Gateway{World: w, Client: http.DefaultClient}
			order := direct.Do(w.ShopURL, gatewaytest.ReadKey, "GET /orders/O-1001", "").Is(200).Body
			// A fixed reply saves the shop from encoding the large order for every call.
			w.Shop.Inject(demo.Fault{Match: demo.On("GET", "/orders/O-1001"), Times: demo.Always, Status: 200, Body: order})
			// The shop is slow, so that the calls overlap.
			w.Shop.Inject(demo.Fault{Match: demo.On("GET", "/orders/O-1002"), Times: demo.Always, Do: func() { time.Sleep(300 * time.Millisecond) }})
			g := w.Spawn()
			g.Client.Transport = discardBodies{g.Client.Transport}
			statuses := map[int]int{}
			for _, r := range allAtOnce(200, func(i int) *gatewaytest.Reply {
				return g.Call(g.Token(demo.Alice, demo.TokenClaims{"sub": fmt.Sprint("user-", i), "org_id": "acme"}), c.line, c.body, c.headers...)
			}) {
				statuses[r.Status]++
			}
			peak := peakMemory(g)
			t.Logf("%d MB, with the statuses %v", peak, statuses)
			if statuses[200] == 0 || statuses[200]+statuses[429]+statuses[503] != 200 {
				t.Errorf("the statuses are %v", statuses)
			}
			if peak >= 300 && !gatewaytest.Race { // the race detector multiplies the memory use
				t.Errorf("the gateway took %d MB", peak)
			}
			g.Call(g.Token(demo.Alice), c.line, c.body, c.headers...).Is(200) // the earlier calls have released their memory
		})
	}
}

// discardBodies keeps the test itself from decoding two hundred large replies.
type discardBodies struct{ http.RoundTripper }

func (d discardBodies) RoundTrip(r *http.Request) (*http.Response, error) {
	reply, err := d.RoundTripper.RoundTrip(r)
	if err == nil {
		_, err = io.Copy(io.Discard, reply.Body)
	}
	return reply, err
}
