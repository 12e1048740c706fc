package upstream_test

import (
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"countersign/proxy/internal/upstream"
)

func gzipped(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		packed := gzip.NewWriter(w)
		_, _ = io.WriteString(packed, body)
		_ = packed.Close()
	}
}

func TestACompressedReplyIsDecodedExactly(t *testing.T) {
	s := newShop(t, gzipped(`{"id": 9007199254740993}`))
	f := connect(t, "", "{url: %q}", s.URL)
	for _, r := range []*upstream.Response{f.must(f.read("acme")), f.must(f.write("acme", "{}"))} {
		if got := fmt.Sprint(r.Body); got != "map[id:9007199254740993]" {
			t.Errorf("got %s", got)
		}
	}
	if got := s.headers("Accept-Encoding"); got != "gzip|gzip" {
		t.Errorf("the gateway offered %q, and can decode only gzip", got)
	}
}

func TestTheCapCountsDecodedBytes(t *testing.T) {
	text := func(size int) string { return `"` + strings.Repeat("a", size-2) + `"` }
	f := connect(t, "", "{url: %q}", newShop(t, gzipped(text(replyBytes))).URL)
	if body, _ := f.must(f.read("acme")).Body.(string); len(body) != replyBytes-2 {
		t.Errorf("a reply at the cap has %d bytes", len(body))
	}
	f = connect(t, "", "{url: %q}", newShop(t, gzipped(text(replyBytes+1))).URL)
	_, err := f.write("acme", "{}")
	if err == nil || !strings.Contains(err.Error(), "limits.reply_bytes") || errors.Is(err, upstream.ErrNotSent) {
		t.Errorf("a reply over the cap gave %v", err)
	}
}

func TestABodyThatIsNotPlainJSON(t *testing.T) {
	for body, want := range map[string]string{
		"":                         "<nil> false",
		"\ufeff{\"id\": 1}\r\n":    "map[id:1] false", // a PHP file saved with a BOM
		"<html>Bad Gateway</html>": "<nil> true",
		`{"id": 1, "id": 2}`:       "<nil> true",
	} {
		f := connect(t, "", "{url: %q}", newShop(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) }).URL)
		if r := f.must(f.read("acme")); fmt.Sprint(r.Body, " ", r.Unreadable != nil) != want {
			t.Errorf("%q: got %v %v, want %s", body, r.Body, r.Unreadable != nil, want)
		}
	}
}

func TestRetryAfterSilencesOneAccountForThatLong(t *testing.T) {
	for name, c := range map[string]struct {
		header func(now time.Time) string
		want   time.Duration
	}{
		"seconds":    {func(time.Time) string { return "30" }, 30 * time.Second},
		"a fraction": {func(time.Time) string { return "2.5" }, 2500 * time.Millisecond},
		"a date":     {func(now time.Time) string { return now.Add(time.Minute).UTC().Format(http.TimeFormat) }, time.Minute},
		"a year":     {func(time.Time) string { return "31536000" }, 10 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			header := make(chan string, 1)
			s := newShop(t, func(w http.ResponseWriter, _ *http.Request) {
				if len(header) > 0 {
					w.Header().Set("Retry-After", <-header)
					w.WriteHeader(http.StatusTooManyRequests)
				}
			})
			f := connect(t, "", "{url: %q, tenants: {acme: {url: %[1]q}, globex: {url: %[1]q}}}", s.URL)
			header <- c.header(f.now())
			if r := f.must(f.write("acme", "{}")); !r.RetryAt.Equal(f.now().Add(c.want)) {
				t.Errorf("retry in %s, want %s", r.RetryAt.Sub(f.now()), c.want)
			}
			f.moved.Store(int64(c.want - time.Millisecond))
			if _, err := f.write("acme", "{}"); !errors.Is(err, upstream.ErrNotSent) || s.calls() != 1 {
				t.Errorf("while told to wait: %v after %d calls", err, s.calls())
			}
			f.must(f.read("globex"))
			f.moved.Store(int64(c.want))
			f.must(f.write("acme", "{}"))
		})
	}
}

func TestAnUnreadableRetryAfterSilencesNothing(t *testing.T) {
	for _, text := range []string{"", "soon", "-5", "NaN"} {
		s := newShop(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", text)
			w.WriteHeader(http.StatusTooManyRequests)
		})
		f := connect(t, "", "{url: %q}", s.URL)
		f.must(f.read("acme"))
		if r := f.must(f.read("acme")); !r.RetryAt.IsZero() {
			t.Errorf("%q: retry at %s", text, r.RetryAt)
		}
	}
}
