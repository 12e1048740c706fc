package legacy

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"countersign/proxy/internal/demo"
	"countersign/proxy/internal/server"
	"countersign/proxy/internal/test/gatewaytest"
)

const password = "the-right-password"

// sessions puts a login in front of the shop. Only the latest session works, until it is ended.
type sessions struct {
	logins, reads, writes atomic.Int64
	current               atomic.Value
	ended                 http.HandlerFunc // answers a request without a session
}

func withSessions(w *world, more string) *sessions {
	s := &sessions{ended: func(out http.ResponseWriter, r *http.Request) {
		http.Error(out, r.Header.Get("Authorization"), http.StatusUnauthorized)
	}}
	w.Write("password", password)
	w.putInFront(func(out http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/login" {
			token := fmt.Sprint("session-token-", s.logins.Add(1))
			if r.FormValue("password") != password {
				http.Error(out, "wrong: "+r.FormValue("password"), http.StatusForbidden)
				return
			}
			s.current.Store("Bearer " + token)
			fmt.Fprintf(out, `{"token": %q}`, token)
			return
		}
		map[bool]*atomic.Int64{true: &s.reads, false: &s.writes}[r.Method == http.MethodGet].Add(1)
		if r.Header.Get("Authorization") != s.current.Load() {
			s.ended(out, r)
			return
		}
		w.forward(out, r)
	}, "auth: {session: {request: POST /login, form: {password: {file: password}}, from: {body: token}"+more+"}}")
	return s
}

func (s *sessions) end() { s.current.Store("none") }

func (s *sessions) want(t *testing.T, logins int64) {
	t.Helper()
	if got := s.logins.Load(); got != logins {
		t.Fatalf("there were %d logins, want %d", got, logins)
	}
}

func TestManyCallersShareOneLoginAndOneRenewal(t *testing.T) {
	for name, ended := range map[string]http.HandlerFunc{
		"401":             func(out http.ResponseWriter, _ *http.Request) { out.WriteHeader(http.StatusUnauthorized) },
		"a redirect":      func(out http.ResponseWriter, r *http.Request) { http.Redirect(out, r, "/login", http.StatusFound) },
		"the login page":  func(out http.ResponseWriter, _ *http.Request) { fmt.Fprint(out, "<html>Sign in</html>") },
		"an empty answer": func(out http.ResponseWriter, _ *http.Request) { fmt.Fprint(out, `{"id": null}`) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			s := withSessions(w, "")
			w.Edit("policy/tools.yaml", "request: GET /orders/${id}\n", "request: GET /orders/${id}\n      ok: ${response.body.id != null}\n")
			s.ended = ended
			g := w.Start()
			for round := range int64(3) {
				var all sync.WaitGroup
				for range 20 {
					all.Go(func() {
						if r := w.readOrder(g); r.Status != 200 {
							t.Error(r)
						}
					})
				}
				all.Wait()
				s.want(t, round+1)
				s.end()
			}
			wantHidden(g, "session-token")
			if strings.Contains(g.Log.String(), "credential does not work") {
				t.Error("an ended session was reported as a broken credential")
			}
		})
	}
}

func TestASessionIsRenewedAfterItsTime(t *testing.T) {
	w := newWorld(t)
	s := withSessions(w, ", renew_after: 30m")
	g := w.Start()
	for _, step := range []struct {
		wait   time.Duration
		logins int64
	}{{0, 1}, {29 * time.Minute, 1}, {2 * time.Minute, 2}} {
		w.Advance(step.wait)
		w.readOrder(g).Is(200)
		s.want(t, step.logins)
	}
}

func TestAReadThatStaysBadIsRepeatedOnceAndCausesFewLogins(t *testing.T) {
	w := newWorld(t)
	s := withSessions(w, "")
	now := time.Now()
	g := w.Start(func(o *server.Options) { o.Now = func() time.Time { return now } })
	w.Shop.Inject(demo.Fault{Match: demo.On("GET", "/orders/O-1002"), Status: 500, Times: demo.Always})
	for range 10 {
		g.Call(w.Token(demo.Alice, demo.TokenClaims{"iat": now.Unix()}), "GET /orders/O-1002", "").Is(502)
		g.Call(w.Token(demo.Alice, demo.TokenClaims{"iat": now.Unix()}), "GET /orders/O-1001", "").Is(200)
	}
	if s.want(t, 2); s.reads.Load() != 21 {
		t.Errorf("the shop got %d reads, want 21", s.reads.Load())
	}
}

func TestAWriteThatMeetsAnEndedSessionIsRepeatedOnlyUnderRetry(t *testing.T) {
	for outcome, want := range map[string]int{"": 0, "      retry: ${response.status == 401}\n": 1} {
		t.Run(fmt.Sprint(want), func(t *testing.T) {
			w := newWorld(t)
			s := withSessions(w, "")
			w.Edit("policy/tools.yaml", "    outcome:\n", "    outcome:\n"+outcome)
			g := w.Start()
			w.Shop.Inject(demo.Fault{Match: demo.On("GET", "/returns/R-1"), Do: func() {
				gatewaytest.Eventually(t, "both loads", func() bool { return len(w.Shop.Requests()) >= 2 })
				s.end()
			}})
			r := g.Refund(w.Token(demo.Alice), "O-1001", "R-1", "10").Is(202).Has("state", []string{"unknown", "queued"}[want])
			shown := g.Console(demo.Operator, "GET /operations/"+r.Operation(), "")
			if want == 1 {
				g.Await(w.Token(demo.Alice), r.Operation(), "succeeded")
			} else {
				shown.Has("upstream_reply", "Bearer [credential]")
				w.readOrder(g).Is(200)
			}
			if w.wantRefunds(want); s.writes.Load() != int64(1+want) {
				t.Errorf("%d writes were sent", s.writes.Load())
			}
			s.want(t, 2)
			wantHidden(g, "session-token", r.Body, shown.Body)
		})
	}
}

func TestALoginPageIsNoSuccess(t *testing.T) {
	w := newWorld(t)
	withSessions(w, "")
	tools := w.Read("policy/tools.yaml")
	w.Write("policy/tools.yaml", tools[:strings.Index(tools, "    outcome:")]+tools[strings.Index(tools, "    reply: [id, amount"):])
	w.Shop.Inject(demo.Fault{Status: 200, Body: "<html>Sign in</html>"})
	w.refund(w.Start(), demo.Alice).Is(202).Has("state", "unknown")
}

func TestAWrongPasswordBacksOffAndShowsUntilItIsCorrected(t *testing.T) {
	w := newWorld(t)
	s := withSessions(w, "")
	w.Write("password", "the-wrong-password")
	var minutes atomic.Int64
	began := time.Now().Add(time.Minute)
	g := w.Start(func(o *server.Options) {
		o.Now = func() time.Time { return began.Add(time.Duration(minutes.Load()) * time.Minute) }
	})
	for _, logins := range []int64{1, 2, 3, 3} { // after 5 s, 20 s and 80 s
		for range 5 {
			w.readOrder(g).Refused(502, "upstream_unavailable")
		}
		s.want(t, logins)
		minutes.Add(1)
	}
	const failing = `countersign_upstream_credential_failing{credential="auth",tenant="",upstream="shop"} `
	awaitTroubles(g, "the login failed: the upstream answered 403")
	if !strings.Contains(metrics(g), failing+"1") || strings.Count(g.Log.String(), "credential does not work") != 1 || s.reads.Load() > 0 {
		t.Errorf("after %d reads, the log is %s", s.reads.Load(), g.Log)
	}
	g.Console(demo.Supervisor, "GET /upstreams", "").Is(403)
	wantHidden(g, "wrong-password", g.Console(demo.Operator, "GET /upstreams", "").Body)

	minutes.Add(-1) // within the pause
	w.Write("password", password)
	gatewaytest.Eventually(t, "the new password to be used", func() bool { return w.readOrder(g).Status == 200 })
	if awaitTroubles(g, ""); !strings.Contains(metrics(g), failing+"0") {
		t.Error("the metric stays on")
	}
}

func TestAWithdrawnKeyAndAnotherAPIVersionShow(t *testing.T) {
	w := newWorld(t)
	w.putInFront(func(out http.ResponseWriter, r *http.Request) {
		out.Header().Set("Api-Version", "2027-01")
		w.Shop.ServeHTTP(out, r)
	}, "expect_headers: {api-version: 2026-04}\n"+fixedKeys)
	w.Write("write-key", "a-key-that-was-withdrawn")
	g := w.Start()
	w.refund(g, demo.Alice).Is(202)
	awaitTroubles(g, `"kind":"write_auth","detail":"the upstream answers 401`)
	awaitTroubles(g, `the header api-version is \"2027-01\", and not \"2026-04\"`)
	for _, want := range []string{
		`credential_failing{credential="auth",tenant="",upstream="shop"} 0`,
		`credential_failing{credential="write_auth",tenant="",upstream="shop"} 1`,
		`header_unexpected{tenant="",upstream="shop"} 1`,
	} {
		if !strings.Contains(metrics(g), want) {
			t.Errorf("the metrics lack %s", want)
		}
	}
}
