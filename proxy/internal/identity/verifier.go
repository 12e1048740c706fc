package identity

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/golang-jwt/jwt/v5"
	lru "github.com/hashicorp/golang-lru/v2"

	"countersign/proxy/internal/config"
	"countersign/proxy/internal/keys"
	"countersign/proxy/internal/value/exactjson"
	"countersign/proxy/internal/value/problem"
)

const (
	// Leeway is how far an issuer's clock may be from the gateway's.
	Leeway = 5 * time.Second
	// MaxTokenBytes is the maximum size of a token that is presented or issued.
	MaxTokenBytes = 32 << 10

	cacheSize   = 8192
	cachedBytes = 4 << 10 // longer tokens are not cached
	cacheLife   = 30 * time.Second
)

// Verifier checks the signatures, lifetimes and audiences of tokens. It does not check revocations.
// Those are in the store, and the gate checks them on every call.
type Verifier struct {
	config *config.Config
	ring   *keys.Ring
	now    func() time.Time
	name   string // the issuer and audience of the gateway's own tokens
	keys   map[string]*issuerKeys
	cache  *lru.Cache[[sha256.Size]byte, cached] // by the token's hash

	mu    sync.Mutex
	ahead map[string]time.Duration // how far each issuer's clock was seen to be ahead; at most Leeway
}

type cached struct {
	principal  *Principal
	until      time.Time
	keyTrusted func() bool
}

// New returns a Verifier. It reads the issuers' key files now, but leaves an issuer's OIDC
// discovery until its first token arrives.
func New(c *config.Config, ring *keys.Ring, now func() time.Time, log *slog.Logger) (*Verifier, error) {
	v := &Verifier{config: c, ring: ring, now: now, name: "urn:countersign:" + c.Environment, keys: map[string]*issuerKeys{}}
	v.ahead = map[string]time.Duration{}
	v.cache, _ = lru.New[[sha256.Size]byte, cached](cacheSize) // fails only for a size below 1
	for _, issuer := range c.Issuers {
		keys := &issuerKeys{source: &discoveredKeys{issuer: issuer.URL, now: now}, log: log.With("issuer", issuer.URL)}
		keys.logged.Store(&keyState{})
		if v.keys[issuer.URL] = keys; issuer.JWKSFile != "" {
			keys.source = fileKeys{config.Watch(issuer.JWKSFile, parseKeys)}
			if _, err := keys.current(); err != nil {
				return nil, fmt.Errorf("%s: jwks_file: %w", issuer.At.Key("jwks_file").Pos, err)
			}
		}
	}
	return v, nil
}

func invalid(why error) error {
	if errors.Is(why, errNoKeys) {
		return why
	}
	return problem.New(problem.InvalidToken, "The token is not valid: %v.", why)
}

// Agent verifies a token at the agents' listener. It must be a delegated token, or an issuer's
// token whose client is a direct agent.
func (v *Verifier) Agent(token string) (*Principal, error) {
	now, key := v.now(), sha256.Sum256([]byte(token))
	if hit, ok := v.cache.Get(key); ok && now.Before(hit.until) && now.Before(hit.principal.Expires) && hit.keyTrusted() {
		return hit.principal, nil
	}
	p, c, err := v.principal(token)
	if err != nil {
		return nil, invalid(err)
	}
	if len(p.Tokens) == 1 {
		client := c.client()
		if !v.config.Agents[client].Direct {
			return nil, invalid(errors.New("its client is not a direct agent, so it must first be exchanged at /countersign/token"))
		}
		p.Tokens[0].Agent = client
	}
	if !v.Knows(p) {
		return nil, invalid(errors.New("its issuer or agent is no longer trusted"))
	}
	if len(token) <= cachedBytes {
		v.cache.Add(key, cached{p, now.Add(cacheLife), c.keyTrusted})
	}
	return p, nil
}

// Parent verifies a token that is to be exchanged.
func (v *Verifier) Parent(token string) (*Principal, error) {
	p, _, err := v.principal(token)
	if err != nil {
		return nil, invalid(err)
	}
	if !v.Knows(p) {
		return nil, invalid(errors.New("its issuer or agent is no longer trusted"))
	}
	return p, nil
}

// ErrNotOurs means that a token came from an issuer, so only that issuer can revoke it.
var ErrNotOurs = errors.New("the token was not issued by this gateway")

// Issued verifies one of the gateway's own tokens, so that it can be revoked. It accepts an expired
// token, because operations that were proposed with it may still be waiting.
func (v *Verifier) Issued(token string) (*Principal, error) {
	c, err := v.verify(token, jwt.WithoutClaimsValidation())
	switch {
	case err != nil:
		return nil, err
	case c.issuer != nil:
		return nil, ErrNotOurs
	}
	return delegated(c.values)
}

// Knows reports whether the config file still lists the principal's issuer, tenant and agents.
func (v *Verifier) Knows(p *Principal) bool {
	issuer := v.issuer(p.Issuer)
	return issuer != nil && issuer.SpeaksFor(p.Tenant) && !slices.ContainsFunc(p.Agents(), func(name string) bool {
		_, listed := v.config.Agents[name]
		return !listed
	})
}

// Person verifies a bearer token at the console.
func (v *Verifier) Person(token string) (*Person, error) {
	c, err := v.verify(token)
	switch {
	case err != nil:
		return nil, invalid(err)
	case c.issuer == nil || v.forAgents(c):
		return nil, invalid(errors.New("it is for agents, and the console is for people"))
	case c.issuer.Console == nil || !slices.Contains(c.audience(), c.issuer.Console.Audience):
		return nil, invalid(errors.New("its audience is not the console's"))
	case !slices.Contains(c.issuer.Console.Clients, c.client()):
		return nil, invalid(errors.New("its client is not one of the console's"))
	}
	return PersonFrom(c.issuer, c.values)
}

// forAgents reports whether a token's audience is the agents' listener. Besides the configured
// audience, it accepts the gateway's own URL, which MCP clients ask for (RFC 8707).
func (v *Verifier) forAgents(c tokenClaims) bool {
	return slices.ContainsFunc(c.audience(), func(audience string) bool {
		public := v.config.PublicURL.Agents
		return audience == c.issuer.Audience ||
			(public != "" && (strings.TrimSuffix(audience, "/") == public || audience == public+"/countersign/mcp"))
	})
}

func (v *Verifier) issuer(url string) *config.Issuer {
	if i := slices.IndexFunc(v.config.Issuers, func(issuer config.Issuer) bool { return issuer.URL == url }); i >= 0 {
		return &v.config.Issuers[i]
	}
	return nil
}

func (v *Verifier) principal(token string) (p *Principal, c tokenClaims, err error) {
	c, err = v.verify(token)
	switch {
	case err != nil:
		return nil, c, err
	case c.issuer == nil:
		if p, err = delegated(c.values); err == nil && !v.now().Before(p.Expires) {
			err = reword(jwt.ErrTokenExpired) // the gateway's own clock needs no leeway
		}
		return p, c, err
	case !v.forAgents(c):
		return nil, c, errors.New("its audience is not this gateway's")
	}
	p = &Principal{Roles: c.roles(), Scopes: c.scopes(), TokenClaims: c.extra()}
	if p.User, err = c.user(); err != nil {
		return nil, c, err
	}
	stated, err := ParseBounds(c.values["authorization_details"], true)
	if err == nil {
		p.Bounds, err = Bounds{}.Narrow(stated)
	}
	if err != nil {
		return nil, c, fmt.Errorf("in its authorization_details, %w", err)
	}
	link := Token{ID: c.text(nil, "jti"), HasTask: p.Task != nil}
	if link.ID == "" {
		// Derive the id from the token without its signature. Anyone can turn an ECDSA signature into a
		// second valid one, which must not give the token a new id.
		link.ID = exactjson.Key(token[:strings.LastIndexByte(token, '.')])
	}
	if issued, _ := jwt.MapClaims(c.values).GetIssuedAt(); issued != nil {
		link.Issued = v.byOwnClock(c.issuer.URL, issued.Time).UnixMilli()
	}
	expires, _ := jwt.MapClaims(c.values).GetExpirationTime() // verify required it
	p.Tokens, p.Expires = []Token{link}, expires.UTC()
	return p, c, nil
}

// byOwnClock converts an issuer's time to the gateway's clock, by subtracting the most that the
// issuer's clock has been seen to run ahead. Otherwise a token could seem newer than its own
// revocation.
func (v *Verifier) byOwnClock(issuer string, issued time.Time) time.Time {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.ahead[issuer] = max(v.ahead[issuer], issued.Sub(v.now()))
	return issued.Add(-v.ahead[issuer])
}

// verify checks a token's signature and lifetime. In the result, issuer is nil if the token is one
// of the gateway's own.
func (v *Verifier) verify(token string, options ...jwt.ParserOption) (tokenClaims, error) {
	if token == "" {
		return tokenClaims{}, errors.New("there is no bearer token")
	}
	if len(token) > MaxTokenBytes {
		return tokenClaims{}, fmt.Errorf("it is longer than %d bytes", MaxTokenBytes)
	}
	values, c := jwt.MapClaims{}, tokenClaims{}
	_, err := jwt.ParseWithClaims(token, values, func(parsed *jwt.Token) (key any, err error) {
		name, _ := values.GetIssuer()
		if c.issuer = v.issuer(name); c.issuer != nil {
			key, c.keyTrusted, err = v.keys[name].find(parsed)
			return key, err
		}
		if name != v.name || parsed.Header["typ"] != accessTokenType {
			return nil, jwt.ErrTokenInvalidIssuer
		}
		id, _ := parsed.Header["kid"].(string)
		if key := v.ring.Find(keys.Token, id); key != nil {
			c.keyTrusted = func() bool { return v.ring.Find(keys.Token, id) != nil }
			return key.Public(), nil
		}
		return nil, ErrKeyGone
	}, append(options,
		jwt.WithValidMethods([]string{"RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"}),
		jwt.WithExpirationRequired(), jwt.WithIssuedAt(), jwt.WithLeeway(Leeway), jwt.WithTimeFunc(v.now),
		jwt.WithJSONNumber(), jwt.WithStrictDecoding())...)
	if c.values = values; err == nil && values["cnf"] != nil {
		// The gateway does not check proof of possession, so accepting a key-bound token would let a
		// thief use it (RFC 9449, 7.2; RFC 8705, 3).
		return c, errors.New("it is bound to a key (cnf), and the gateway takes only bearer tokens")
	}
	return c, reword(err)
}

// ErrKeyGone means that a token names the gateway as its issuer, but the gateway does not have its
// signing key, or no longer has it.
var ErrKeyGone = errors.New("its key is not known")

// reword replaces the JWT library's error with a fixed message. The library's text can quote the
// token, so it must stay out of replies.
func reword(err error) error {
	switch {
	case err == nil, errors.Is(err, errNoKeys):
		return err
	case errors.Is(err, ErrKeyGone):
		return ErrKeyGone
	case errors.Is(err, jwt.ErrTokenExpired):
		return errors.New("it has expired")
	case errors.Is(err, jwt.ErrTokenNotValidYet), errors.Is(err, jwt.ErrTokenUsedBeforeIssued):
		return errors.New("it is not valid yet")
	case errors.Is(err, jwt.ErrTokenInvalidIssuer):
		return errors.New("its issuer or key is not known")
	case errors.Is(err, jwt.ErrTokenInvalidClaims):
		return errors.New("it has no usable expiry")
	case errors.Is(err, jwt.ErrTokenMalformed):
		return errors.New("it is not a JWT")
	}
	return errors.New("its signature does not verify")
}
