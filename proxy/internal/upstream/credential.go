package upstream

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"countersign/proxy/internal/config"
)

// account is the URL, headers and credentials for an upstream. It belongs to one tenant, or is
// shared by all of them.
type account struct {
	config.Account
	upstream    *upstream
	read, write *credential
	quietUntil  atomic.Int64 // send nothing before this Unix millisecond; from a 429's Retry-After
}

func newAccount(settings config.Account, u *upstream) *account {
	a := &account{Account: settings, upstream: u}
	a.read = &credential{auth: settings.Auth, transport: u.pools.reads}
	a.write = a.read
	if settings.WriteAuth != nil {
		a.write = &credential{auth: settings.WriteAuth, transport: u.pools.reads}
	}
	return a
}

func (a *account) credential(write bool) *credential {
	if write {
		return a.write
	}
	return a.read
}

// credential authenticates requests to an upstream. It looks up its secrets at each use, so a
// rotated secret file takes effect without a restart.
type credential struct {
	auth      *config.Auth // nil for none
	transport http.RoundTripper

	mu    sync.Mutex
	token *oauth2.Token
}

// present sets the credential on a request. It returns the secret strings, which must be removed
// from the reply if the upstream echoes them.
func (c *credential) present(req *http.Request) ([]string, error) {
	switch auth := c.auth; {
	case auth == nil:
		return nil, nil
	case auth.Basic != nil:
		return presentBasic(req, auth.Basic.User, auth.Basic.Password)
	case auth.Header != nil:
		value, err := auth.Header.Value.Reveal()
		req.Header.Set(auth.Header.Name, value)
		return []string{value}, err
	case auth.OAuth2 != nil && auth.OAuth2.Header != "":
		token, err := c.bearer(req.Context())
		req.Header.Set(auth.OAuth2.Header, token)
		return []string{token}, err
	default:
		token, err := c.bearer(req.Context())
		req.Header.Set("Authorization", "Bearer "+token)
		return []string{token}, err
	}
}

func presentBasic(req *http.Request, name config.Name, secret *config.Secret) ([]string, error) {
	user, err := name.Reveal()
	password := ""
	if secret != nil && err == nil {
		password, err = secret.Reveal()
	}
	encoded := base64.StdEncoding.EncodeToString([]byte(user + ":" + password))
	req.Header.Set("Authorization", "Basic "+encoded)
	if name.IsSecret() {
		return []string{encoded, password, user}, err
	}
	return []string{encoded, password}, err
}

func (c *credential) bearer(ctx context.Context) (string, error) {
	settings := c.auth.OAuth2
	if settings == nil {
		return c.auth.Bearer.Reveal()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.token.Valid() {
		return c.token.AccessToken, nil
	}
	id, idErr := settings.ClientID.Reveal()
	secret, err := settings.ClientSecret.Reveal()
	if err := errors.Join(idErr, err); err != nil {
		return "", err
	}
	client := &http.Client{
		Transport:     c.transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	grant := clientcredentials.Config{ClientID: id, ClientSecret: secret, TokenURL: settings.TokenURL, Scopes: settings.Scopes}
	token, err := grant.Token(context.WithValue(ctx, oauth2.HTTPClient, client))
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		// The error's text includes the server's whole reply, which may repeat the secret.
		return "", fmt.Errorf("the token endpoint answered %d", refusal.Response.StatusCode)
	}
	if err != nil {
		return "", err
	}
	c.token = token
	return token.AccessToken, nil
}

// refused drops the cached OAuth token after the upstream answered 401, so that a new one is
// fetched.
func (c *credential) refused() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.token = nil
}
