package packs_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"countersign/proxy/internal/test/gatewaytest"
)

// provider describes how one pack and its provider differ from the others, so that the same tests
// can run on all of them.
type provider struct {
	pack          string
	fake          func(*books) http.Handler
	list, get     string // the names of the two read tools
	orderArg      string
	orderID       func(int) any
	customer      func(int) any
	minorUnits    bool // amounts are in minor units: 1025 instead of 10.25
	resends       bool
	done          int   // the status of a refund that succeeded
	refusal, busy fault // replies that mean that nothing was done
	unclear       fault // a reply that leaves the outcome unknown
}

func providers() []provider {
	return []provider{{
		pack: "stripe", done: 200, fake: fakeStripe, list: "list_charges", get: "get_charge", orderArg: "charge", minorUnits: true, resends: true,
		orderID:  func(n int) any { return fmt.Sprint("ch_", n) },
		customer: func(n int) any { return fmt.Sprint("cus_", n) },
		refusal:  fault{status: 400, body: `{"error": {"type": "invalid_request_error", "message": "No."}}`},
		busy:     fault{status: 429, body: `{"error": {"type": "invalid_request_error", "code": "rate_limit"}}`},
		unclear:  fault{status: 500, body: `{"error": {"type": "api_error"}}`},
	}, {
		pack: "shopify", done: 200, fake: fakeShopify, list: "list_orders", get: "get_order", orderArg: "order_id", resends: true,
		orderID:  func(n int) any { return strconv.Itoa(n) },
		customer: func(n int) any { return n },
		refusal:  fault{status: 200, body: `{"data": {"refundCreate": {"refund": null, "userErrors": [{"field": null, "message": "No."}]}}}`},
		busy:     fault{status: 200, body: `{"errors": [{"message": "Throttled", "extensions": {"code": "THROTTLED"}}]}`},
		unclear:  fault{status: 200, body: `{"errors": [{"message": "Internal error.", "extensions": {"code": "INTERNAL_SERVER_ERROR"}}]}`},
	}, {
		pack: "woocommerce", done: 201, fake: fakeWooCommerce, list: "list_orders", get: "get_order", orderArg: "order_id",
		orderID:  func(n int) any { return json.Number(strconv.Itoa(n)) },
		customer: func(n int) any { return strconv.Itoa(n) },
		refusal: fault{
			status: 500, body: `{"code": "woocommerce_rest_cannot_create_order_refund", "message": "Invalid refund amount.", "data": 500}`,
		},
		busy:    fault{status: 429, body: `<html>Too Many Requests</html>`},
		unclear: fault{status: 500, body: `{"code": "woocommerce_rest_cannot_create_order_refund", "message": "cURL error 28", "data": 500}`},
	}}
}

// shop is a gateway that serves a pack in front of its fake provider. Alice has an order of 100.50
// USD there.
type shop struct {
	*gateway
	provider
	books *books
	mine  int
}

func openShop(t *testing.T, p provider, edits ...func(*gatewaytest.World)) *shop {
	t.Helper()
	s := &shop{provider: p, books: &books{}}
	s.gateway = start(t, p.pack, p.fake(s.books), edits...)
	s.mine = s.add(order{customer: alice, currency: "USD", total: "100.50"})
	return s
}

// eachShop runs a test on every pack that has a fake, or on those named.
func eachShop(t *testing.T, test func(*testing.T, *shop), only ...string) {
	for _, p := range providers() {
		if len(only) == 0 || slices.Contains(only, p.pack) {
			t.Run(p.pack, func(t *testing.T) {
				t.Parallel()
				test(t, openShop(t, p))
			})
		}
	}
}

// written converts a decimal amount to the provider's format. The amount must have all of its
// currency's decimal places, as in "10.00".
func (s *shop) written(decimal string) string {
	if s.minorUnits {
		return strings.TrimLeft(strings.ReplaceAll(decimal, ".", ""), "0")
	}
	return decimal
}

func (s *shop) add(o order) int {
	o.total = s.written(o.total)
	return s.books.add(o)
}

func (s *shop) alice() any { return s.customer(alice) }

func (s *shop) read(order int) *gatewaytest.Reply {
	return s.tool(s.as(s.alice()), s.get, object{s.orderArg: s.orderID(order)})
}

func (s *shop) refund(order int, decimal string) *gatewaytest.Reply {
	return s.tool(s.as(s.alice()), "create_refund", object{
		s.orderArg: s.orderID(order), "amount": json.Number(s.written(decimal)), "ticket_id": s.ticket(), "comment": "It arrived broken.",
	})
}

// refunded fails unless the provider made exactly these refunds.
func (s *shop) refunded(decimals ...string) {
	s.T.Helper()
	var want []string
	for _, decimal := range decimals {
		want = append(want, s.written(decimal))
	}
	if got := s.books.amounts(); !slices.Equal(got, want) {
		s.T.Fatalf("the provider refunded %q, want %q", got, want)
	}
}
