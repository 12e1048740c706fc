package packs_test

import (
	"net/http"
	"slices"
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
