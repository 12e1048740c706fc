package upstream_test

import (
	"crypto/tls"
	"errors"
	"net/http"
	"net/http/httptrace"
	"testing"
	"time"

	"countersign/proxy/internal/upstream"
)

// When a suspended machine wakes up, its wall clock has advanced but no timer has fired. This test
// simulates that at the moment when the connection is ready for the request.
func TestAWriteDoesNotLeaveAfterItsDeadline(t *testing.T) {
	dir := t.TempDir()
	for name, s := range map[string]*shop{"plain": newShop(t, nil), "TLS": privateShop(t, dir, &tls.Config{})} {
		for _, body := range []string{`{"amount":1}`, ""} {
			t.Run(name+" "+body, func(t *testing.T) {
				f := connect(t, dir, "{url: %q, tls: {ca_file: ca.pem}}", s.URL)
				request := f.address("acme", &upstream.Request{Method: http.MethodPost, Path: "/refunds", Body: body})
				suspend := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { f.moved.Add(int64(time.Hour)) }}
				for _, connection := range []string{"new", "reused"} {
					before := s.calls()
					_, err := f.Write(httptrace.WithClientTrace(t.Context(), suspend), request, forUserOf("acme"), f.deadline())
					f.must(f.write("acme", body))
					if !errors.Is(err, upstream.ErrNotSent) || s.calls() != before+1 {
						t.Errorf("on a %s connection: got %v, and the shop saw %d writes where only one was in time", connection, err, s.calls()-before)
					}
				}
			})
		}
	}
}
