package packs_test

import (
	"encoding/json"
	"maps"
	"net/http"
	"path"
	"regexp"
	"slices"
	"sync/atomic"
	"testing"
	"time"
)

func TestAProvidersRefusalIsFinal(t *testing.T) {
	eachShop(t, func(_ *testing.T, s *shop) {
		s.spoil(s.refusal)
		s.refund(s.mine, "10.00").Is(http.StatusUnprocessableEntity).Has("code", "upstream_refused")
		s.refunded()
		s.sent(1)
	})
}

func TestTheAgentIsToldTheProvidersReason(t *testing.T) {
	reasons := map[string]string{"stripe": "No.", "shopify": "No.", "woocommerce": "Invalid refund amount."}
	eachShop(t, func(_ *testing.T, s *shop) {
		s.spoil(s.refusal)
		s.refund(s.mine, "10.00").Is(http.StatusUnprocessableEntity).Has("upstream_reason", reasons[s.pack])
	}, slices.Collect(maps.Keys(reasons))...)
}

func TestABusyProviderIsAskedAgain(t *testing.T) {
	eachShop(t, func(_ *testing.T, s *shop) {
		s.spoil(s.busy)
		r := s.refund(s.mine, "10.00").Is(http.StatusAccepted).Has("state", "queued")
		s.after(time.Minute, s.alice(), r.Operation(), "succeeded")
		s.refunded("10.00")
	})
}

func TestTheLookupSettlesAFailureAfterTheMoneyMoved(t *testing.T) {
	eachShop(t, func(_ *testing.T, s *shop) {
		for _, f := range []fault{{}, s.unclear} {
			f.afterEffect = true
			s.spoil(f)
			r := s.refund(s.mine, "10.00").Is(http.StatusAccepted).Has("state", "unknown")
			s.after(time.Minute, s.alice(), r.Operation(), "succeeded")
		}
		s.refunded("10.00", "10.00")
		s.sent(2)
	})
}

func TestALostRequestIsResentOnlyWhereThereAreKeys(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		s.spoil(s.unclear)
		r := s.refund(s.mine, "10.00").Is(http.StatusAccepted).Has("state", "unknown")
		if !s.resends {
			s.lookAgain(24 * time.Hour)
			s.Await(s.as(s.alice()), r.Operation(), "unknown")
			s.sent(1)
			return
		}
		s.after(5*time.Minute, s.alice(), r.Operation(), "succeeded")
		s.refunded("10.00")
		if w := s.writes(); w[0].body != w[1].body || w[0].header.Get("Idempotency-Key") != w[1].header.Get("Idempotency-Key") {
			t.Errorf("the resent request differs: %+v", w)
		}
	})
}

func TestARefundThatIsNotListedAfterADayHasFailed(t *testing.T) {
	eachShop(t, func(_ *testing.T, s *shop) {
		s.spoil(slices.Repeat([]fault{s.unclear}, 100)...)
		r := s.refund(s.mine, "10.00").Is(http.StatusAccepted).Has("state", "unknown")
		s.lookAgain(time.Hour)
		s.Await(s.as(s.alice()), r.Operation(), "unknown")
		s.after(25*time.Hour, s.alice(), r.Operation(), "failed")
		s.refunded()
	}, "stripe", "shopify")
}

func TestAPendingRefundSucceedsAndMayStillFail(t *testing.T) {
	eachShop(t, func(_ *testing.T, s *shop) {
		s.books.change(func() { s.books.newState = "pending" })
		r := s.refund(s.mine, "20.00").Is(http.StatusAccepted).Has("state", "pending")
		// The provider's balance already counts the pending refund, so the gateway must not subtract it
		// again.
		s.refund(s.mine, "80.50").Is(http.StatusAccepted).Has("state", "held")
		s.refund(s.mine, "80.51").Refused(http.StatusForbidden, "denied", "over_balance")
		for _, state := range []string{"succeeded", "failed"} {
			s.books.change(func() { s.books.refunds[0].state = state })
			s.after(48*time.Hour, s.alice(), r.Operation(), state)
		}
		s.sent(1)
	}, "stripe", "shopify")
}

func TestAWooCommerceRefundIsNotDoneUntilItsMoneyHasMoved(t *testing.T) {
	eachShop(t, func(_ *testing.T, s *shop) {
		s.books.change(func() { s.books.newState = "pending" })
		s.spoil(fault{afterEffect: true})
		r := s.refund(s.mine, "10.00").Is(http.StatusAccepted)
		s.lookAgain(time.Minute)
		s.Await(s.as(s.alice()), r.Operation(), "unknown")
		s.books.change(func() { s.books.refunds[0].state = "succeeded" })
		s.after(time.Hour, s.alice(), r.Operation(), "succeeded")
	}, "woocommerce")
}

// metric reports whether a gauge about the upstream is 1.
func (s *shop) metric(name string) bool {
	s.T.Helper()
	found := regexp.MustCompile(`countersign_` + name + `\{.*\} (\d)`).FindStringSubmatch(s.Do(s.MetricsURL, "", "GET /metrics", "").Body)
	if found == nil {
		s.T.Fatalf("there is no metric %s", name)
	}
	return found[1] == "1"
}

func TestAnotherShopifyVersionRaisesAWarning(t *testing.T) {
	var lapsed atomic.Bool
	p := providers()[1]
	p.fake = func(b *books) http.Handler {
		fake := fakeShopify(b)
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			version := path.Base(path.Dir(r.URL.Path))
			if lapsed.Load() {
				version = "2099-01"
			}
			w.Header().Set("X-Shopify-API-Version", version)
			fake.ServeHTTP(w, r)
		})
	}
	s := openShop(t, p)
	for _, want := range []bool{false, true} {
		lapsed.Store(want)
		s.read(s.mine).Is(http.StatusOK)
		if got := s.metric("upstream_header_unexpected"); got != want {
			t.Errorf("the version has lapsed: %t; the gateway warns: %t", want, got)
		}
	}
}

func TestWooCommercesOwnRefusalsDoNotOpenTheBreaker(t *testing.T) {
	eachShop(t, func(_ *testing.T, s *shop) {
		for range 10 {
			s.spoil(s.refusal)
			s.refund(s.mine, "1.00").Is(http.StatusUnprocessableEntity)
		}
		s.refund(s.mine, "1.00").Is(s.done)
		s.refunded("1.00")
	}, "woocommerce")
}

// To WooCommerce, a refund that the payment gateway declines is the same 500 as an outage.
func TestOneCustomersDeclinedRefundsDoNotHoldUpAnothers(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		newOrder := func(customer int) int { return s.add(order{customer: customer, currency: "USD", total: "5.00"}) }
		s.spoil(s.unclear)
		s.refund(s.mine, "1.00").Is(http.StatusAccepted).Has("state", "unknown")
		s.refund(s.mine, "1.00").Is(http.StatusAccepted).Has("state", "held") // so one order alone cannot open the breaker
		for range 4 {
			s.spoil(s.unclear)
			s.refund(newOrder(alice), "1.00").Is(http.StatusAccepted).Has("state", "unknown")
		}
		waiting := s.refund(newOrder(alice), "2.00").Is(http.StatusAccepted).Has("state", "queued").Because("upstream_unavailable")
		s.sent(5)
		if !s.metric("upstream_breaker_open") {
			t.Error("the breaker is closed after five unknown outcomes")
		}
		bobs := object{"order_id": s.orderID(newOrder(bob)), "amount": json.Number("3"), "ticket_id": s.ticket()}
		s.tool(s.as(s.customer(bob)), "create_refund", bobs).Is(s.done)
		if s.metric("upstream_breaker_open") {
			t.Error("the breaker is open after a refund has succeeded")
		}
		s.after(time.Minute, s.alice(), waiting.Operation(), "succeeded")
		s.refunded("3.00", "2.00")
	}, "woocommerce")
}
