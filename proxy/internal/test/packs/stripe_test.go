package packs_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"countersign/proxy/internal/demo"
)

// stripeThatErrsOnce is a shop whose Stripe answers the first refund with a fault and a Stripe-Should-Retry header.
func stripeThatErrsOnce(t *testing.T, f fault, shouldRetry string) *shop {
	t.Helper()
	var erred atomic.Bool
	p := providers()[0]
	p.fake = func(b *books) http.Handler {
		fake := fakeStripe(b)
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method != http.MethodPost || erred.Swap(true) {
				fake.ServeHTTP(w, r)
				return
			}
			if f.afterEffect {
				fake.ServeHTTP(httptest.NewRecorder(), r)
			}
			if shouldRetry != "" {
				w.Header().Set("Stripe-Should-Retry", shouldRetry)
			}
			w.WriteHeader(f.status)
			_, _ = w.Write([]byte(f.body))
		})
	}
	return openShop(t, p)
}

func TestAnErrorThatStripeDoesNotCallFinalEndsInOneRefund(t *testing.T) {
	const (
		limited = `{"error": {"type": "invalid_request_error", "code": "rate_limit"}}`
		locked  = `{"error": {"type": "invalid_request_error", "code": "lock_timeout"}}`
		invalid = `{"error": {"type": "invalid_request_error"}}`
		broken  = `{"error": {"type": "api_error"}}`
	)
	for name, c := range map[string]struct {
		fault              fault
		shouldRetry, state string
		writes             int
	}{
		"a rate limit as 400":              {fault{status: 400, body: limited}, "", "queued", 2},
		"a lock timeout":                   {fault{status: 429, body: locked}, "true", "queued", 2},
		"a 400 to retry":                   {fault{status: 400, body: invalid}, "true", "unknown", 2},
		"a 400 to retry, after the refund": {fault{afterEffect: true, status: 400, body: invalid}, "true", "unknown", 1},
		"a 503 to retry, after the refund": {fault{afterEffect: true, status: 503, body: broken}, "true", "unknown", 1},
		"a final 500, after the refund":    {fault{afterEffect: true, status: 500, body: broken}, "false", "unknown", 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := stripeThatErrsOnce(t, c.fault, c.shouldRetry)
			r := s.refund(s.mine, "10.00").Is(http.StatusAccepted).Has("state", c.state)
			s.after(time.Minute, s.alice(), r.Operation(), "succeeded")
			s.refunded("10.00")
			s.sent(c.writes)
			if w := s.writes(); w[0].header.Get("Idempotency-Key") != w[len(w)-1].header.Get("Idempotency-Key") {
				t.Errorf("the repeat has another idempotency key: %+v", w)
			}
		})
	}
}

func TestStripesWordsAboutTheKeyAreOnlyForPeople(t *testing.T) {
	const body = `{"error": {"type": "invalid_request_error", "message": "The key rk_live_***1234 may not refund on acct_1Acme."}}`
	s := stripeThatErrsOnce(t, fault{status: http.StatusForbidden, body: body}, "false")
	r := s.refund(s.mine, "10.00").Is(http.StatusUnprocessableEntity).Has("code", "upstream_refused")
	shown := s.Console(demo.Supervisor, "GET /operations/"+r.Operation(), "")
	if strings.Contains(r.Body, "acct_1Acme") || !strings.Contains(shown.Body, "acct_1Acme") {
		t.Errorf("the agent sees %s, and a supervisor %s", r, shown)
	}
}

func TestStripesBalanceAfterAPartialCapture(t *testing.T) {
	// Of 30.00 that were authorized, the shop captured a part. Before API version 2025-03-31, Stripe
	// listed the rest as a refund.
	for name, c := range map[string]struct {
		captured, listed string
		uncaptured       int
		unclear, over    string // the least amounts that are held and denied
		sure             string // the most that is sent at once
	}{
		"too little refunded to include the rest": {captured: "20.00", uncaptured: 1000, listed: "9.99", sure: "10.01", over: "10.02"},
		"more refunded than was captured":         {captured: "10.00", uncaptured: 2000, listed: "20.00", sure: "10.00", over: "10.01"},
		"a refund that may be the rest": {
			captured: "20.00", uncaptured: 1000, listed: "10.00", sure: "10.00", unclear: "10.01", over: "20.01",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := openShop(t, providers()[0])
			o := s.add(order{customer: alice, currency: "USD", total: c.captured, uncaptured: c.uncaptured})
			s.books.change(func() { s.books.refund(refund{order: o, amount: s.written(c.listed)}) })
			s.refund(o, c.over).Refused(http.StatusForbidden, "denied", "over_balance")
			if c.unclear != "" {
				s.refund(o, c.unclear).Is(http.StatusAccepted).Has("state", "held").Because("unclear_balance")
			}
			s.refund(o, c.sure).Is(http.StatusOK)
			s.refunded(c.listed, c.sure)
		})
	}
}
