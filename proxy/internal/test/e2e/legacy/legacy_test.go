// Package legacy tests the gateway beside systems that need a login, speak XML, or go down.
package legacy

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"countersign/proxy/internal/demo"
	"countersign/proxy/internal/test/gatewaytest"
)

const fixedKeys = "    auth:\n      bearer: {file: read-key}\n    write_auth:\n      bearer: {file: write-key}\n"

// world has the example policy, and a shop that ignores idempotency keys and checks no balance.
type world struct {
	*gatewaytest.World
	returns atomic.Int64
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	return &world{World: gatewaytest.NewWorld(t, gatewaytest.Options{Shop: demo.Options{IgnoreIdempotencyKeys: true, IgnoreBalance: true}})}
}

// putInFront makes the gateway talk to a handler instead of the shop, with these settings instead of its keys.
func (w *world) putInFront(front http.HandlerFunc, settings string) (url string) {
	server := httptest.NewServer(front)
	w.T.Cleanup(server.Close)
	w.Edit("countersign.yaml", w.ShopURL, server.URL)
	w.Edit("countersign.yaml", fixedKeys, "    "+strings.ReplaceAll(settings, "FRONT", server.URL)+"\n")
	return server.URL
}

// forward lets the shop answer a request that the handler in front of it has accepted.
func (w *world) forward(out http.ResponseWriter, r *http.Request) {
	r.Header.Set("Authorization", "Bearer "+gatewaytest.WriteKey)
	w.Shop.ServeHTTP(out, r)
}

// refund asks for a refund that the policy approves by itself, of a new order of the user's.
func (w *world) refund(g *gatewaytest.Gateway, user string) *gatewaytest.Reply {
	n := 5000 + w.returns.Add(1)
	order, goods := fmt.Sprint("O-", n), fmt.Sprint("R-", n)
	w.Shop.PutOrder(demo.Order{ID: order, Customer: "C-" + user, Total: 100_00})
	w.Shop.PutReturn(demo.Return{ID: goods, Order: order, Reason: "damaged"})
	return g.Refund(w.Token(user, demo.TokenClaims{"customer_id": "C-" + user}), order, goods, "1")
}

func (w *world) readOrder(g *gatewaytest.Gateway) *gatewaytest.Reply {
	return g.Call(w.Token(demo.Alice), "GET /orders/O-1001", "")
}

func (w *world) wantRefunds(want int) {
	w.T.Helper()
	if got := w.Shop.Refunds(""); len(got) != want {
		w.T.Fatalf("the shop has %d refunds, want %d", len(got), want)
	}
}

func metrics(g *gatewaytest.Gateway) string { return g.Do(g.MetricsURL, "", "GET /metrics", "").Body }

// awaitTroubles waits until the console's API lists a text, or with "" lists nothing.
func awaitTroubles(g *gatewaytest.Gateway, text string) {
	g.T.Helper()
	gatewaytest.Eventually(g.T, "the troubles to be "+text, func() bool {
		body := g.Console(demo.Operator, "GET /upstreams", "").Is(200).Body
		return strings.Contains(body, text) && (text != "" || strings.Contains(body, "[]"))
	})
}

// wantHidden fails if a secret is in the log, the audit or any of the other texts.
func wantHidden(g *gatewaytest.Gateway, secret string, others ...string) {
	g.T.Helper()
	records, _ := json.Marshal(g.Audit(demo.Acme))
	for _, text := range append(others, g.Log.String(), string(records)) {
		if strings.Contains(text, secret) {
			g.T.Errorf("%q shows in %s", secret, text)
		}
	}
}
