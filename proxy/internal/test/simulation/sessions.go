package simulation

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"countersign/proxy/internal/value/exactjson"
)

const (
	shopPassword   = "simulated-shop-password"
	sessionPrefix  = "simulated-session-"
	identityHeader = "Countersign-Identity"
)

// sessions are the shop's logins. They are numbered, and all that are older than a number have ended.
type sessions struct {
	mu            sync.Mutex
	issued, ended int
}

// The slash is there because JSON and URLs may escape it.
const sessionFormat = sessionPrefix + "%d/token"

func (s *sessions) begin() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.issued++
	return fmt.Sprintf(sessionFormat, s.issued)
}

// admits reports whether a request has a session that has not ended.
func (s *sessions) admits(header http.Header) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	n := 0
	_, err := fmt.Sscanf(header.Get("Authorization"), "Bearer "+sessionFormat, &n)
	return err == nil && n > s.ended && n <= s.issued
}

// endSessions makes the shop forget every session, as when it restarts.
func (w *world) endSessions() {
	w.trace("every session ends")
	w.sessions.mu.Lock()
	defer w.sessions.mu.Unlock()
	w.sessions.ended = w.sessions.issued
}

// login answers a replica's login, and applies the fault that was chosen for this step.
func (r *replica) login(body []byte, v verdict) (*http.Response, error) {
	w := r.world
	sent, _ := exactjson.Decode(body, exactjson.Generous)
	switch password, _ := exactjson.Lookup(sent, "password"); {
	case v.fault == loginUnavailable:
		return respond(http.StatusServiceUnavailable, "text/plain", "cannot handle "+string(body)), nil
	case v.fault == loginRefused || password != shopPassword:
		return respond(http.StatusUnauthorized, "text/plain", "no such user: "+string(body)), nil
	}
	token := w.sessions.begin()
	if v.fault == loginLost {
		return nil, errInjected
	}
	if r.turnedAway.Swap(false) {
		w.judge.count(renewedSession)
	}
	return respond(http.StatusOK, "application/json", fmt.Sprintf(`{"data": {"token": %q}}`, token)), nil
}

// complain returns an error from the shop. Most of its errors repeat the request's session and
// assertion, in one of the ways in which careless servers do.
func (w *world) complain(status int, request http.Header, dice int) *http.Response {
	session, assertion := request.Get("Authorization"), request.Get(identityHeader)
	w.judge.echoed(assertion)
	words := fmt.Sprintf("cannot serve %s (password %s) for %s", session, shopPassword, assertion)
	switch dice / 10 % 5 { // the last digit decides other details of the same fault
	case 0:
		return respond(status, "application/json", "")
	case 1:
		return respond(status, "text/html", "<h1>Error</h1><a href='/retry?as="+url.QueryEscape(session)+"'>"+words+"</a>")
	case 2: // The tool's `reason` finds nothing in this one, so the gateway keeps the start of the body.
		return respond(status, "application/json", strings.ReplaceAll(fmt.Sprintf(`{"trace": [%q]}`, words), "/", `\/`))
	}
	return respond(status, "application/json", fmt.Sprintf(`{"error": %q}`, words))
}

func respond(status int, contentType, body string) *http.Response {
	return &http.Response{StatusCode: status, Header: http.Header{"Content-Type": {contentType}}, Body: io.NopCloser(strings.NewReader(body))}
}
