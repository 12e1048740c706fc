package demo_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"countersign/proxy/internal/demo"
)

type shop struct {
	*demo.Shop
	url string
}

func openShop(t *testing.T, options demo.Options) shop {
	options.ReadKey, options.WriteKey = "read", "write"
	s := demo.NewShop(options)
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	return shop{s, server.URL}
}

// ask sends a request, and returns the reply's status and body. The status is 0 if no reply came.
func (s shop) ask(ctx context.Context, key, method, path, body string) (int, string) {
	request, _ := http.NewRequestWithContext(ctx, method, s.url+path, strings.NewReader(body))
	request.Header.Set("Authorization", "Bearer "+key)
	request.Header.Set("Idempotency-Key", body)
	request.Close = true // net/http would resend on a reused connection
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, ""
	}
	defer response.Body.Close()
	reply, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(reply)
}

func TestShop(t *testing.T) {
	const refunds = "/orders/O-1001/refunds"
	s := openShop(t, demo.Options{})
	for _, step := range []struct {
		key, method, path, body string
		status                  int
		has                     string
	}{
		{"", "GET", "/orders/O-1001", "", 401, "API key"},
		{"read", "POST", refunds, `{"amount":"1.00"}`, 401, "API key"},
		{"read", "GET", "/orders/O-9", "", 404, "no such order"},
		{"read", "GET", "/orders/O-4001", "", 200, `"customer_id":null`},
		{"read", "GET", "/returns/R-1", "", 200, `"reason":"damaged"`},
		{"read", "GET", "/orders?store=globex", "", 200, `{"orders":[{"currency":"USD","customer_id":"C-1"`},
		{"write", "POST", refunds, `{"amount":"0.10","items":[{"sku":"MUG","quantity":1}]}`, 201, `"id":"RF-1"`},
		{"write", "POST", refunds, `{"amount":0.2}`, 201, `"id":"RF-2"`},
		{"write", "POST", refunds, `{"amount":0.2}`, 201, `"id":"RF-2"`},
		{"read", "GET", "/orders/O-1001", "", 200, `"refunded":"0.30"`},
		{"read", "GET", "/orders/O-1001", "", 200, `"refunded_quantity":1,"sku":"MUG"`},
		{"write", "POST", refunds, `{"amount":0.001}`, 422, "not an amount"},
		{"write", "POST", refunds, `{"amount":249.71}`, 422, "more than is left"},
		{"write", "POST", refunds, `{"amonut":1}`, 201, `"amount":"249.70"`},
		{"read", "GET", refunds, "", 200, `"id":"RF-3"`},
	} {
		status, body := s.ask(t.Context(), step.key, step.method, step.path, step.body)
		if status != step.status || !strings.Contains(body, step.has) {
			t.Errorf("%+v: got %d %s", step, status, body)
		}
	}
	if got := len(s.Writes()); got != 7 {
		t.Errorf("recorded %d writes, want 7", got)
	}
}

func TestCarelessShopRefundsTwiceAndTooMuch(t *testing.T) {
	s := openShop(t, demo.Options{IgnoreIdempotencyKeys: true, IgnoreBalance: true})
	for range 2 {
		s.ask(t.Context(), "write", "POST", "/orders/O-1001/refunds", `{"amount":200}`)
	}
	if got := s.Refunds("O-1001"); len(got) != 2 {
		t.Errorf("refunds: %+v", got)
	}
}

func TestFaults(t *testing.T) {
	for name, c := range map[string]struct {
		fault           demo.Fault
		status, refunds int
	}{
		"error before": {demo.Fault{Status: 503}, 503, 0},
		"error after":  {demo.Fault{Status: 400, After: true}, 400, 1},
		"drop before":  {demo.Fault{Drop: true}, 0, 0},
		"drop after":   {demo.Fault{Drop: true, After: true}, 0, 1},
		"hang before":  {demo.Fault{Hang: true}, 0, 0},
		"hang after":   {demo.Fault{Hang: true, After: true}, 0, 1},
		"elsewhere":    {demo.Fault{Match: demo.On("POST", "/emails"), Drop: true}, 201, 1},
	} {
		t.Run(name, func(t *testing.T) {
			s := openShop(t, demo.Options{})
			ctx, giveUp := context.WithCancel(t.Context())
			defer giveUp()
			if c.fault.Hang {
				c.fault.Do = giveUp
			}
			s.Inject(c.fault)
			status, _ := s.ask(ctx, "write", "POST", "/orders/O-1001/refunds", `{"amount":1}`)
			if got := len(s.Refunds("")); status != c.status || got != c.refunds {
				t.Errorf("got status %d and %d refunds", status, got)
			}
			if status, _ := s.ask(t.Context(), "write", "POST", "/orders/O-1001/refunds", `{"amount":2}`); status != 201 {
				t.Errorf("the fault struck twice: %d", status)
			}
		})
	}
}

func TestProcessingRefundCountsOnceItIsDone(t *testing.T) {
	s := openShop(t, demo.Options{})
	s.Inject(demo.Fault{StartAs: demo.Processing})
	s.ask(t.Context(), "write", "POST", "/orders/O-1001/refunds", `{"amount":5}`)
	for _, want := range []string{`"refunded":"0.00"`, `"refunded":"5.00"`} {
		if _, body := s.ask(t.Context(), "read", "GET", "/orders/O-1001", ""); !strings.Contains(body, want) {
			t.Errorf("want %s in %s", want, body)
		}
		s.SetRefundStatus("RF-1", demo.Done)
	}
}
