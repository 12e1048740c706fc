// Package upstream calls the APIs behind the gateway, with the gateway's own
// credentials.
//
// It sends a write at most once: it follows no redirect, and gives the transport no way to retry a
// write. A failure wraps ErrNotSent if the request provably never left the gateway. After any other
// failure, the write may have happened.
package upstream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptrace"
	"strings"
	"time"

	"countersign/proxy/internal/config"
	"countersign/proxy/internal/value/exactjson"
	"countersign/proxy/internal/value/memory"
)

var (
	// ErrNotSent means that no byte of the request left the gateway.
	ErrNotSent = errors.New("the request was not sent")
	// ErrNoAccount means that the upstream is not configured for the tenant.
	ErrNoAccount = errors.New("the upstream has no account for this tenant")
	// ErrMoved means that the upstream's URL has changed since the request was built. The current
	// credentials must not go to the old host, and the request was not meant for the new one.
	ErrMoved = errors.New("the upstream's url has changed")
)

// Request is everything that is sent to an upstream, except the credentials.
type Request struct {
	Upstream string
	Method   string
	Base     string
	Path     string // escaped, with its query
	Header   map[string]string
	Body     string
}

// URL returns where the request goes.
func (r *Request) URL() string { return r.Base + r.Path }

// Options configure a Client.
type Options struct {
	ReplyBytes int64
	Now        func() time.Time
	// Transport, if set, replaces the network, for canned replies and simulations. Its error must
	// wrap ErrNotSent when a request was never sent.
	Transport http.RoundTripper
	// Wrap, if set, decorates each transport.
	Wrap func(upstream string, next http.RoundTripper) http.RoundTripper
}

// Client sends requests to all the configured upstreams.
type Client struct {
	options   Options
	upstreams map[string]*upstream
}

type upstream struct {
	timeout time.Duration
	pools   pools
	shared  *account
	tenants map[string]*account
}

// New returns a Client. It loads the upstreams' TLS certificates, but opens no connection.
func New(upstreams map[string]config.Upstream, options Options) (*Client, error) {
	c := &Client{options: options, upstreams: map[string]*upstream{}}
	for name, settings := range upstreams {
		pools, err := newPools(name, settings.TLS, options)
		if err != nil {
			return nil, fmt.Errorf("upstreams.%s.tls: %w", name, err)
		}
		u := &upstream{timeout: settings.Timeout, pools: pools, tenants: map[string]*account{}}
		if settings.Tenants == nil {
			u.shared = newAccount(settings.Account, u)
		}
		for tenant, account := range settings.Tenants {
			u.tenants[tenant] = newAccount(account, u)
		}
		c.upstreams[name] = u
	}
	return c, nil
}

// Close drops the idle connections.
func (c *Client) Close() {
	for _, u := range c.upstreams {
		u.pools.close()
	}
}

func (c *Client) account(name, tenant string) (*account, error) {
	u := c.upstreams[name]
	switch {
	case u != nil && u.shared != nil:
		return u.shared, nil
	case u != nil && u.tenants[tenant] != nil:
		return u.tenants[tenant], nil
	}
	return nil, ErrNoAccount
}

// Destination is the part of a request that the config file decides.
type Destination struct {
	URL     string
	Header  map[string]string
	Timeout time.Duration
}

// Destination returns where a tenant's requests to an upstream go.
func (c *Client) Destination(name, tenant string) (Destination, error) {
	a, err := c.account(name, tenant)
	if err != nil {
		return Destination{}, err
	}
	return Destination{URL: a.URL, Header: a.Headers, Timeout: a.upstream.timeout}, nil
}

// Address sets the destination's URL and headers on a request. Headers from the config file
// override those from the policy, because they can select the account at the upstream.
func (d Destination) Address(r *Request) {
	r.Base = d.URL
	if r.Header == nil && len(d.Header) > 0 {
		r.Header = map[string]string{}
	}
	maps.Copy(r.Header, d.Header)
}

// Read sends a request that changes nothing. Only the parts of the reply's body
// that keep selects are decoded; nil selects all of it.
func (c *Client) Read(ctx context.Context, tenant string, r *Request, keep *exactjson.Selection) (*Response, error) {
	return c.send(ctx, tenant, r, keep, nil)
}

// Write sends a request once, with the write credential. No byte of it is sent after the deadline,
// which is measured by Options.Now.
func (c *Client) Write(ctx context.Context, tenant string, r *Request, keep *exactjson.Selection, deadline time.Time) (*Response, error) {
	permit := newPermit(c.options.Now, deadline)
	ctx, cancel := context.WithDeadline(ctx, permit.steady)
	defer cancel()
	if ctx.Err() != nil {
		return nil, notSent(errTooLate)
	}
	return c.send(ctx, tenant, r, keep, permit)
}

// send makes one request. permit is nil for a read.
func (c *Client) send(ctx context.Context, tenant string, r *Request, keep *exactjson.Selection, permit *permit) (*Response, error) {
	write := permit != nil
	a, err := c.account(r.Upstream, tenant)
	switch {
	case err != nil:
		return nil, notSent(err)
	case a.URL != r.Base:
		return nil, notSent(ErrMoved)
	case c.options.Now().UnixMilli() < a.quietUntil.Load():
		return nil, notSent(errors.New("the upstream asked for a pause (Retry-After)"))
	}
	ctx, cancel := context.WithTimeout(ctx, a.upstream.timeout)
	defer cancel()

	req, err := newRequest(ctx, r, write)
	if err != nil {
		return nil, notSent(err)
	}
	credential := a.credential(write)
	secrets, err := credential.present(req)
	if err != nil {
		return nil, notSent(err)
	}
	// The trace is added only after the credential is fetched, so that a connection to the token
	// endpoint is not mistaken for one to the upstream.
	watched := write && c.options.Transport == nil
	if watched {
		trace := &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) { permit.attach(got.Conn) }}
		req = req.WithContext(httptrace.WithClientTrace(ctx, trace))
	}
	reply, err := a.upstream.pools.choose(r, write).RoundTrip(req)
	if err != nil {
		if watched && permit.withdraw() {
			return nil, notSent(err)
		}
		return nil, err
	}
	defer reply.Body.Close()
	reserve := memory.Reserve
	if write {
		reserve = memory.Insist
	}
	response, err := c.readResponse(ctx, reply, keep, reserve, secrets)
	switch reply.StatusCode {
	case http.StatusUnauthorized:
		credential.refused()
	case http.StatusTooManyRequests:
		a.quietUntil.Store(retryAfter(reply.Header, c.options.Now()).UnixMilli())
	}
	return response, err
}

func notSent(cause error) error { return fmt.Errorf("%w: %w", ErrNotSent, cause) }

func newRequest(ctx context.Context, r *Request, write bool) (*http.Request, error) {
	var body io.Reader
	if r.Body != "" {
		body = strings.NewReader(r.Body)
	}
	req, err := http.NewRequestWithContext(ctx, r.Method, r.URL(), body)
	if err != nil {
		return nil, errors.New("the request's URL is not valid") // err would quote the URL
	}
	if write {
		req.GetBody = nil // otherwise the transport resends the request when a reused connection dies
	}
	req.Header = http.Header{"Accept": {"application/json"}, "User-Agent": {"countersign"}}
	for name, value := range r.Header {
		req.Header.Set(name, value)
	}
	return req, nil
}
