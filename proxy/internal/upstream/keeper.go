package upstream

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// A failed login is not repeated before a pause, which grows with each failure.
var (
	// Many systems lock an account after five wrong passwords. These pauses allow five in seven minutes.
	refusedPauses = []time.Duration{5 * time.Second, 20 * time.Second, 80 * time.Second, 5 * time.Minute, 15 * time.Minute}
	// These apply when the login got no answer, and when a new token did not improve the replies.
	outagePauses = []time.Duration{time.Second, 2 * time.Second, 4 * time.Second, 8 * time.Second, 15 * time.Second, 30 * time.Second}
)

func pauseAfter(failures int, pauses []time.Duration) time.Duration {
	return pauses[min(failures, len(pauses))-1]
}

// maxRejections is how many tokens in a row are given up at once after a 401. If that has not
// helped by then, the upstream probably answers 401 to a request that it forbids.
const maxRejections = 3

var (
	errLoginUnderWay = errors.New("the time ran out while another request was logging in")
	errDud           = errors.New("it gave a session, but the upstream's answers in that session are not ok; the password may be wrong")
	errLoginFailed   = errors.New("the login failed")
)

// token is a session or an access token.
type token struct {
	header  map[string]string // what presents it
	secrets []string
	expires time.Time // zero if it is kept until it stops working

	keeper *keeper
	worked atomic.Bool // the upstream has accepted it at least once
}

func (t *token) present() presented { return presented{header: t.header, secrets: t.secrets, token: t} }

// login is one way to get a token, with the secrets as they are now.
type login struct {
	fingerprint string // a hash of those secrets, so that a corrected password is tried at once
	run         func(context.Context) (*token, error)
}

// refusedLogin means that the server answered a login, and gave no token.
type refusedLogin struct {
	why     string
	oneUser bool // it refused this user, and not the gateway
}

func (r *refusedLogin) Error() string { return r.why }

// loginFailure tells a refusal from an outage. Status 500 counts as a refusal, because that is how
// SOAP reports a wrong password.
func loginFailure(status int, why string) error {
	if isOutage(status) {
		return errors.New(why)
	}
	return &refusedLogin{why: why}
}

// isOutage reports whether a status means that the upstream is busy or down, which says nothing about a credential.
func isOutage(status int) bool {
	switch status {
	case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return true
	}
	return false
}

// keeper keeps one token, and logs in when there is none. However many requests need a token at
// the same time, only one of them logs in.
type keeper struct {
	now     func() time.Time
	current atomic.Pointer[token]
	spare   atomic.Pointer[token] // a token that was given up without a 401, until a login replaces it

	turn chan struct{} // full during a login

	mu         sync.Mutex
	failed     failures
	futile     int       // how many renewals in a row did not improve the replies
	rejections int       // how many tokens in a row were given up after a 401, with no sign that this helped
	calmUntil  time.Time // until then, a bad reply causes no further renewal
}

// failures are the logins in a row that went wrong with the same secrets. Each kind has its own
// count, so that an outage does not lengthen the pause after a refusal.
type failures struct {
	fingerprint       string
	outages, refusals int
	duds              int // logins that seemed to work, but whose session never did
	err               error
	until             time.Time // no login is tried before this
}

func (f *failures) pause(err error, until time.Time) error {
	f.err, f.until = fmt.Errorf("%w: %w", errLoginFailed, err), until
	return f.err
}

func newKeeper(now func() time.Time) *keeper { return &keeper{now: now, turn: make(chan struct{}, 1)} }

func (k *keeper) valid() *token { return k.unexpired(k.current.Load()) }

func (k *keeper) unexpired(t *token) *token {
	if t != nil && (t.expires.IsZero() || k.now().Before(t.expires)) {
		return t
	}
	return nil
}

// get returns the token. A login has its own timeout, and is finished even if this caller hangs
// up, because others wait for it.
func (k *keeper) get(ctx context.Context, timeout time.Duration, prepare func() (login, error)) (*token, error) {
	if t := k.valid(); t != nil {
		return t, nil
	}
	select {
	case k.turn <- struct{}{}:
		defer func() { <-k.turn }()
	case <-ctx.Done():
		return nil, errLoginUnderWay
	}
	if t := k.valid(); t != nil {
		return t, nil
	}
	l, err := prepare()
	if err != nil {
		return nil, err
	}
	if err := k.pausedFor(l); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
	defer cancel()
	t, err := l.run(ctx)
	k.mu.Lock()
	defer k.mu.Unlock()
	if _, refused := errors.AsType[*refusedLogin](err); refused {
		k.failed.refusals++
		return nil, k.failed.pause(err, k.now().Add(pauseAfter(k.failed.refusals, refusedPauses)))
	} else if err != nil {
		k.failed.outages++
		return nil, k.failed.pause(err, k.now().Add(pauseAfter(k.failed.outages, outagePauses)))
	}
	k.failed.refusals, k.failed.outages, t.keeper = 0, 0, k
	k.spare.Store(nil)
	k.current.Store(t)
	return t, nil
}

// pausedFor returns the last failure, if it is too early to try a login with the same secrets again.
func (k *keeper) pausedFor(l login) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if l.fingerprint != k.failed.fingerprint {
		k.failed = failures{fingerprint: l.fingerprint}
	}
	if k.now().Before(k.failed.until) {
		return k.failed.err
	}
	return nil
}

// discardDud treats a session that has never worked as a refused login, because many login forms
// hand out a cookie whatever the password. It does so if a renewal has just been futile, or if the
// session before was a dud too, and reports whether it did. The session stays as the spare, in case
// it was the request that was bad.
func (k *keeper) discardDud(t *token, renewed bool) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	if t.worked.Load() || (!renewed && k.failed.duds == 0) {
		return false
	}
	if k.current.CompareAndSwap(t, nil) {
		k.failed.duds++
		k.spare.Store(t)
		_ = k.failed.pause(errDud, k.now().Add(pauseAfter(k.failed.duds+1, refusedPauses))) // the first dud took two logins
	}
	return true
}

// noteWorking records that the upstream has accepted a token.
func (k *keeper) noteWorking(t *token) {
	if !t.worked.Swap(true) {
		k.mu.Lock()
		defer k.mu.Unlock()
		if k.failed.duds > 0 {
			k.failed = failures{fingerprint: k.failed.fingerprint}
		}
	}
}

// doubt gives up a token after a reply that may mean that it has ended, and reports whether the
// next request will have another one. Replies are ignored while renewals are futile, so that bad
// requests cannot cause a flood of logins. The exception is a 401 to a token that once worked, up
// to maxRejections times in a row.
func (k *keeper) doubt(t *token, rejected bool) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	counts := (rejected && t.worked.Load() && k.rejections < maxRejections) || !k.now().Before(k.calmUntil)
	switch {
	case !counts || !k.current.CompareAndSwap(t, nil):
	case rejected:
		k.rejections++
	default:
		k.spare.Store(t)
	}
	return k.current.Load() != t
}

// restore takes the spare token back into use, after a reply has shown that it has not ended.
func (k *keeper) restore(t *token) {
	k.noteWorking(t)
	if k.spare.CompareAndSwap(t, nil) && k.current.CompareAndSwap(nil, t) {
		k.noteRenewal(false)
	}
}

// noteWrite records that the upstream has accepted the token for a write. A write is not repeated
// after a renewal, so only a later one can show that its 401 was due to an ended token.
func (k *keeper) noteWrite() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.rejections = 0
}

// noteRenewal records whether a renewal is known to have helped.
func (k *keeper) noteRenewal(helped bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	switch {
	case helped:
		k.futile, k.rejections, k.calmUntil = 0, 0, time.Time{}
	case !k.now().Before(k.calmUntil):
		k.futile++
		k.calmUntil = k.now().Add(pauseAfter(k.futile, outagePauses))
	}
}
