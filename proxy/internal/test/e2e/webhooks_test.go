package e2e

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"countersign/proxy/internal/audit"
	"countersign/proxy/internal/demo"
	"countersign/proxy/internal/test/gatewaytest"
)

const hookSecret = "d2ViaG9vay1zZWNyZXQtMDEyMzQ1Njc4OQ=="

// hookWorld returns a world whose lookup waits for an hour, so that during a test only a webhook
// event can make it due.
func hookWorld(t *testing.T, upstreamKeys string) *gatewaytest.World {
	w := gatewaytest.NewWorld(t)
	w.Write("hook-secret", hookSecret)
	w.Write("other-secret", "b3RoZXItc2VjcmV0LTAxMjM0NTY3ODk=")
	w.Append("countersign.yaml", upstreamKeys)
	w.Edit("policy/tools.yaml", "r.note == operation.id]}\n",
		"r.note == operation.id]}\n        after: 1h\n      webhook:\n        operation: ${event.note}\n")
	return w
}

// signedHeaders returns the headers that sign a webhook's body, as the provider documents them.
func signedHeaders(scheme, secret, body, account string, at time.Time) []string {
	mac := func(key, text string) []byte {
		h := hmac.New(sha256.New, []byte(key))
		h.Write([]byte(text))
		return h.Sum(nil)
	}
	stamp, b64 := strconv.FormatInt(at.Unix(), 10), base64.StdEncoding.EncodeToString
	switch scheme {
	case "stripe":
		return []string{"Stripe-Signature", "t=" + stamp + ",v1=00ff,v1=" + hex.EncodeToString(mac(secret, stamp+"."+body))}
	case "shopify":
		return []string{"X-Shopify-Hmac-Sha256", b64(mac(secret, body)), "X-Shopify-Shop-Domain", account, "X-Shopify-Topic", "refunds/create"}
	case "woocommerce":
		return []string{"X-WC-Webhook-Signature", b64(mac(secret, body)), "X-WC-Webhook-Source", account + "/"}
	}
	key, _ := base64.StdEncoding.DecodeString(secret)
	id := "msg_" + hex.EncodeToString(mac("", body)[:4])
	return []string{"webhook-id", id, "webhook-timestamp", stamp, "webhook-signature", "v1," + b64(mac(string(key), id+"."+stamp+"."+body))}
}

func hookRecords(g *gatewaytest.Gateway, tenant string) int {
	return len(slices.DeleteFunc(g.Audit(tenant), func(r audit.Record) bool { return r.Event != audit.Webhook }))
}

func TestAnEventOnlyMakesALookupDue(t *testing.T) {
	t.Parallel()
	for _, scheme := range []string{"stripe", "shopify", "woocommerce", "standard"} {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			g := hookWorld(t, "    webhook: {verify: "+scheme+", secret: {file: hook-secret}, account: ours}\n").Start()
			alice := g.Token(demo.Alice)
			g.Shop.Inject(demo.Fault{StartAs: demo.Processing})
			id := g.Refund(alice, "O-1001", "R-1", "10").Is(202).Has("state", "pending").Operation()
			g.Shop.SetRefundStatus(g.Shop.Refunds("")[0].ID, demo.Failed)

			event := func(account string) string {
				return fmt.Sprintf(`{"id": "evt_1", "account": %q, "note": %q, "status": "done"}`, account, id)
			}
			post := func(body string, headers []string) *gatewaytest.Reply {
				return g.Call("", "POST /countersign/webhooks/shop", body, headers...)
			}
			body := event("ours")
			post(body, nil).Refused(401, "invalid_token")
			post(body, signedHeaders(scheme, "d3Jvbmc=", body, "ours", g.Now())).Refused(401, "invalid_token")
			post(body+" ", signedHeaders(scheme, hookSecret, body, "ours", g.Now())).Refused(401, "invalid_token")
			post(event("theirs"), signedHeaders(scheme, hookSecret, event("theirs"), "theirs", g.Now())).Refused(403, "denied")
			if scheme == "stripe" || scheme == "standard" {
				post(body, signedHeaders(scheme, hookSecret, body, "ours", g.Now().Add(-6*time.Minute))).Refused(401, "invalid_token")
			}
			if n := hookRecords(g, "acme") + hookRecords(g, ""); n != 0 {
				t.Fatalf("%d refused events were stored", n)
			}
			g.Await(alice, id, "pending")

			for range 3 {
				post(body, signedHeaders(scheme, hookSecret, body, "ours", g.Now())).Is(200)
			}
			g.Await(alice, id, "failed") // the shop's status wins over the event's
			if n := hookRecords(g, "acme"); n != 1 {
				t.Errorf("the event was recorded %d times", n)
			}
			wantWrites(t, g, 1)
			wantJSON(t, g.Console(demo.Operator, "GET /events", "").Get("events"), "[]")
		})
	}
}

func TestAnUnmatchedEventWaitsForAPerson(t *testing.T) {
	t.Parallel()
	g := hookWorld(t, "    webhook: {verify: stripe, secret: {file: hook-secret}}\n").Start()
	const body = `{"id": "evt_9", "type": "refund.created", "note": "made in the dashboard"}`
	for range 2 {
		g.Call("", "POST /countersign/webhooks/shop", body, signedHeaders("stripe", hookSecret, body, "", g.Now())...).Is(200)
	}
	events := g.Console(demo.Operator, "GET /events", "").Is(200).Get("events").([]any)
	if len(events) != 1 || events[0].(map[string]any)["body"] != body || events[0].(map[string]any)["type"] != "refund.created" {
		t.Fatalf("the list is %v", events)
	}
	dismiss := "POST /events/" + events[0].(map[string]any)["id"].(string) + "/dismiss"
	g.Console(demo.Supervisor, "GET /events", "").Refused(403, "denied", "missing_role")
	g.Console(demo.Supervisor, dismiss, "").Refused(403, "denied", "missing_role")
	g.Console(demo.Operator, dismiss, `{"comment": "a goodwill refund"}`).Is(200)
	g.Console(demo.Operator, dismiss, "").Refused(404, "not_found")
	wantJSON(t, g.Console(demo.Operator, "GET /events", "").Get("events"), "[]")
	wantWrites(t, g, 0)
}

func TestAnEventReachesOnlyItsAccountsTenant(t *testing.T) {
	t.Parallel()
	g := hookWorld(t, `    webhook: {verify: stripe, secret: {file: hook-secret}}
    tenants:
      acme: {webhook: {account: acct_acme}}
      globex: {webhook: {account: acct_globex}}
      initech: {webhook: {secret: {file: other-secret}}}
`).Start()
	alice := g.Token(demo.Alice)
	g.Shop.Inject(demo.Fault{StartAs: demo.Processing})
	id := g.Refund(alice, "O-1001", "R-1", "10").Is(202).Operation()
	g.Shop.SetRefundStatus(g.Shop.Refunds("")[0].ID, demo.Done)
	post := func(path, account string) *gatewaytest.Reply {
		body := fmt.Sprintf(`{"id": "evt_1", "account": %q, "note": %q}`, account, id)
		return g.Call("", "POST /countersign/webhooks/"+path, body, signedHeaders("stripe", hookSecret, body, "", g.Now())...)
	}

	post("shop/acme", "acct_globex").Refused(403, "denied")
	post("shop", "acct_stranger").Refused(403, "denied")
	post("shop", "").Refused(403, "denied")
	post("shop/initech", "").Refused(401, "invalid_token")
	post("shop/nobody", "acct_acme").Refused(404, "not_found")
	post("bank", "acct_acme").Refused(404, "not_found")
	post("shop", "acct_globex").Is(200) // names Acme's operation, so for Globex it matches nothing
	if acme, globex := hookRecords(g, "acme"), hookRecords(g, "globex"); acme != 0 || globex != 1 {
		t.Fatalf("Acme has %d events and Globex %d", acme, globex)
	}
	g.Await(alice, id, "pending")

	post("shop", "acct_acme").Is(200)
	g.Await(alice, id, "succeeded")
}

func TestAnEventAboutAFailedOperationIsListedForAPerson(t *testing.T) {
	t.Parallel()
	g := tillOn(hookWorld(t, "    webhook: {verify: stripe, secret: {file: hook-secret}}\n"))
	id := g.unknown("O-1001", "10", true)
	g.Advance(time.Minute)
	g.resolve(demo.Operator, id, "failed").Is(200)
	body := fmt.Sprintf(`{"id":"evt_1","note":%q,"status":"done"}`, id)
	g.Call("", "POST /countersign/webhooks/shop", body, signedHeaders("stripe", hookSecret, body, "", g.Now())...).Is(200)
	if listed := g.Console(demo.Operator, "GET /events", "").Is(200); !strings.Contains(listed.Body, id) {
		t.Errorf("the events are %s", listed)
	}
	g.wantWrites(1)
}
