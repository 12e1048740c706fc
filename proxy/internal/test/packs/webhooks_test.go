package packs_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"testing"
	"time"

	"countersign/proxy/internal/demo"
	"countersign/proxy/internal/test/gatewaytest"
)

// deliver posts an event as the provider signs it.
func (s *shop) deliver(body string) {
	s.T.Helper()
	sign := func(text string) []byte {
		mac := hmac.New(sha256.New, []byte(secret))
		mac.Write([]byte(text))
		return mac.Sum(nil)
	}
	now := s.Now().Unix()
	headers := map[string][]string{
		"stripe": {"Stripe-Signature", fmt.Sprintf("t=%d,v1=%x", now, sign(fmt.Sprint(now, ".", body)))},
		"shopify": {
			"X-Shopify-Hmac-Sha256", base64.StdEncoding.EncodeToString(sign(body)), "X-Shopify-Shop-Domain", "your-store.myshopify.com",
		},
		"woocommerce": {"X-Wc-Webhook-Signature", base64.StdEncoding.EncodeToString(sign(body))},
	}
	s.Call("", "POST /countersign/webhooks/"+s.pack, body, headers[s.pack]...).Is(http.StatusOK)
}

func (s *shop) unmatchedEvents() int {
	events, _ := s.Console(demo.Operator, "GET /events", "").Is(http.StatusOK).Get("events").([]any)
	return len(events)
}

func TestAWebhookMakesTheLookupDue(t *testing.T) {
	gatewaytest.Slow(t)
	events := map[string]string{
		"stripe":      `{"id": "evt_%[1]s", "type": "refund.updated", "data": {"object": {"metadata": {"countersign_operation": "%[1]s"}}}}`,
		"shopify":     `{"id": 5001, "order_id": 1001, "note": %q}`,
		"woocommerce": `{"id": 1001, "refunds": [{"id": 5001, "reason": %q, "total": "-10.00"}]}`,
	}
	for _, p := range providers() {
		t.Run(p.pack, func(t *testing.T) {
			s := openShop(t, p, func(w *gatewaytest.World) { w.Edit("countersign.yaml", "# webhook: {verify", "webhook: {verify") })
			s.books.change(func() { s.books.newState = "pending" })
			id := s.refund(s.mine, "10.00").Is(http.StatusAccepted).Operation()
			for range 5 { // back-off then puts the next lookup later than the test would wait
				s.lookAgain(time.Hour)
			}
			s.books.change(func() { s.books.refunds[0].state = "succeeded" })
			s.deliver(fmt.Sprintf(events[p.pack], id))
			s.Await(s.as(s.alice()), id, "succeeded")

			if p.pack == "woocommerce" {
				s.deliver(`{"id": 1002, "status": "completed", "refunds": []}`)
			}
			if n := s.unmatchedEvents(); n != 0 {
				t.Errorf("%d events are listed for a person", n)
			}
			s.deliver(fmt.Sprintf(events[p.pack], "made-by-hand"))
			if n := s.unmatchedEvents(); n != 1 {
				t.Errorf("after a refund made around the gateway, %d events are listed", n)
			}
		})
	}
}
