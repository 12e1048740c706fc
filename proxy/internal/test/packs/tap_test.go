package packs_test

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
)

// tap stands between the gateway and a provider, real or fake. It records each
// exchange, and can spoil the next write before or after the provider sees it.
type tap struct {
	next http.Handler

	mu        sync.Mutex
	exchanges []exchange
	faults    []fault
}

type exchange struct {
	method, target, body string
	header               http.Header
	status               int // the provider's own; 0 if the request did not reach it
	reply                string
}

// A GraphQL read is a POST too.
func (e exchange) isWrite() bool {
	if strings.HasSuffix(e.target, "/graphql.json") {
		return strings.Contains(e.body, "mutation")
	}
	return e.method == http.MethodPost && !strings.HasSuffix(e.target, "/access_token")
}

// fault answers a write in the provider's place. Without a status, the connection is cut.
type fault struct {
	afterEffect bool
	status      int
	body        string
}

func (p *tap) spoil(faults ...fault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.faults = append(p.faults, faults...)
}

func (p *tap) all() []exchange {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.exchanges)
}

func (p *tap) writes() []exchange {
	return slices.DeleteFunc(p.all(), func(e exchange) bool { return !e.isWrite() })
}

func (p *tap) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	seen := exchange{method: r.Method, target: r.URL.RequestURI(), body: string(body), header: r.Header.Clone()}

	var spoilt *fault
	p.mu.Lock()
	if seen.isWrite() && len(p.faults) > 0 {
		spoilt, p.faults = &p.faults[0], p.faults[1:]
	}
	p.mu.Unlock()

	answer := httptest.NewRecorder()
	if spoilt == nil || spoilt.afterEffect {
		r.Header.Del("Accept-Encoding")
		p.next.ServeHTTP(answer, r)
		seen.status, seen.reply = answer.Code, answer.Body.String()
	}
	p.mu.Lock()
	p.exchanges = append(p.exchanges, seen)
	p.mu.Unlock()

	status, reply := seen.status, seen.reply
	if spoilt != nil {
		status, reply = spoilt.status, spoilt.body
	}
	if status == 0 {
		panic(http.ErrAbortHandler)
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, reply)
}

// remote is a provider that runs as a program on this machine.
func remote(t *testing.T, address string) http.Handler {
	t.Helper()
	target, err := url.Parse(address)
	if err != nil {
		t.Fatal(err)
	}
	return httputil.NewSingleHostReverseProxy(target)
}
