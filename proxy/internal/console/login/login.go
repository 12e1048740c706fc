// Package login signs people in to the console's pages, with OpenID Connect's
// code flow and PKCE.
//
// A replica remembers nothing. A login under way travels in its `state`, sealed
// with a key that all replicas share and tied to the browser that began it, so a
// stranger's request writes nothing. A finished login is a record in the store,
// so signing out ends it everywhere.
package login

import (
	"cmp"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"countersign/proxy/internal/config"
	"countersign/proxy/internal/keys"
	"countersign/proxy/internal/ledger"
	"countersign/proxy/internal/value/problem"
)

const (
	// CallbackPath is where an issuer sends the browser back to.
	CallbackPath = "/login/callback"

	attemptLife = 15 * time.Minute
	maxNext     = 512

	browserCookie = "countersign_login"
	sessionCookie = "countersign_session"
)

// Service is safe for concurrent use.
type Service struct {
	ledger    *ledger.Ledger
	public    string // the console's URL
	providers []*provider
	sealer    cipher.AEAD
	proofKey  []byte
}

// New contacts no issuer: discovery waits for the first login.
func New(c *config.Config, l *ledger.Ledger, ring *keys.Ring) *Service {
	s := &Service{ledger: l, public: c.PublicURL.Console, proofKey: ring.Derive("console login proof")}
	block, _ := aes.NewCipher(ring.Derive("console login state")) // fails only for a key of another length
	s.sealer, _ = cipher.NewGCMWithRandomNonce(block)
	for i := range c.Issuers {
		issuer := &c.Issuers[i]
		if issuer.Console == nil || issuer.Console.Login == nil {
			continue
		}
		// Each issuer has a path of its own, so that one cannot pass another's
		// answer off as its own and be handed the code (RFC 9700, 4.4.2.2).
		path := CallbackPath
		if len(s.providers) > 0 {
			path += "/" + Name(issuer)
		}
		s.providers = append(s.providers, &provider{issuer: issuer, login: issuer.Console.Login, public: s.public, path: path, now: l.Now})
	}
	return s
}

// Name returns an issuer's URL as a person reads it.
func Name(issuer *config.Issuer) string {
	_, name, _ := strings.Cut(issuer.URL, "://")
	return strings.TrimSuffix(name, "/")
}

// Issuers returns those at which people can sign in.
func (s *Service) Issuers() []*config.Issuer {
	issuers := make([]*config.Issuer, len(s.providers))
	for i, p := range s.providers {
		issuers[i] = p.issuer
	}
	return issuers
}

func (s *Service) provider(issuer string) *provider {
	for _, p := range s.providers {
		if p.issuer.URL == issuer {
			return p
		}
	}
	return nil
}

// attempt is a login under way.
type attempt struct {
	Issuer  string `json:"i"`
	Next    string `json:"n"`
	Expires int64  `json:"e"`
}

// Begin returns the issuer's page to send the browser to. The login will end at
// next, a path of the console. With again, the issuer must ask who is there even
// if it remembers.
func (s *Service) Begin(w http.ResponseWriter, r *http.Request, issuer, next string, again bool) (string, error) {
	p := s.provider(issuer)
	if p == nil {
		return "", problem.New(problem.NotFound, "That is not one of the console's login providers.")
	}
	if !strings.HasPrefix(next, "/") || len(next) > maxNext {
		next = "/"
	}
	// One secret serves all of a browser's tabs.
	browser := cmp.Or(s.Cookie(r, browserCookie), rand.Text())
	s.SetCookie(w, browserCookie, browser, attemptLife)
	plain, err := json.Marshal(attempt{issuer, next, s.ledger.Now().Add(attemptLife).Unix()})
	if err != nil {
		return "", err
	}
	state := base64.RawURLEncoding.EncodeToString(s.sealer.Seal(nil, nil, plain, []byte(browser)))
	return p.authURL(r.Context(), s.proofs(state), again)
}

// Finish takes the issuer's answer and starts a session. It returns the path at
// which to go on, with an error too if that is known.
func (s *Service) Finish(w http.ResponseWriter, r *http.Request) (next string, err error) {
	answer := r.URL.Query()
	var begun attempt
	sealed, err := base64.RawURLEncoding.DecodeString(answer.Get("state"))
	if err == nil {
		sealed, err = s.sealer.Open(nil, nil, sealed, []byte(s.Cookie(r, browserCookie)))
	}
	if err != nil || json.Unmarshal(sealed, &begun) != nil {
		return "/", refused("This sign-in was not begun in this browser, or it was left for too long.")
	}
	p := s.provider(begun.Issuer)
	switch {
	case s.ledger.Now().Unix() > begun.Expires:
		return begun.Next, refused("This sign-in was left for too long.")
	case p == nil || r.URL.Path != p.path || (answer.Has("iss") && answer.Get("iss") != begun.Issuer):
		return begun.Next, refused("The answer came from another login provider than the one that was asked.")
	case answer.Has("error"):
		return begun.Next, refused("The login provider did not sign you in: it answered %.64q.", answer.Get("error"))
	}
	session, err := p.redeem(r.Context(), answer.Get("code"), s.proofs(answer.Get("state")))
	if err != nil {
		return begun.Next, err
	}
	return begun.Next, s.start(w, r, session, p)
}

// proofs tie a code and an ID token to one attempt. They are worked out from its
// state under a secret key, so they need not be kept.
type proofs struct{ state, verifier, nonce string }

func (s *Service) proofs(state string) proofs {
	derive := func(purpose string) string {
		mac := hmac.New(sha256.New, s.proofKey)
		mac.Write([]byte(purpose + " " + state))
		return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
	}
	return proofs{state, derive("verifier"), derive("nonce")}
}

func refused(format string, args ...any) error { return problem.New(problem.Denied, format, args...) }
