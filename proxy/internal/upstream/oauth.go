package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"countersign/proxy/internal/identity"
	"countersign/proxy/internal/value/exactjson"
)

const (
	jwtBearerGrant = "urn:ietf:params:oauth:grant-type:jwt-bearer"
	// expiryMargin is how long before its end an access token is replaced.
	expiryMargin = 10 * time.Second
)

// oauthLogin gets the client's own access token. With `per_user`, it trades an assertion about the
// caller for that user's token instead (RFC 7523), which works long after the caller's token has ended.
func (c *credential) oauthLogin(caller *identity.Principal) (login, error) {
	settings := c.auth.OAuth2
	id, idErr := settings.ClientID.Reveal()
	secret, err := settings.ClientSecret.Reveal()
	if err := errors.Join(idErr, err); err != nil {
		return login{}, err
	}
	return login{fingerprint: exactjson.Key(id, secret), run: func(ctx context.Context) (*token, error) {
		grant := clientcredentials.Config{ClientID: id, ClientSecret: secret, TokenURL: settings.TokenURL, Scopes: settings.Scopes}
		if settings.PerUser {
			audience := cmp.Or(settings.Audience, settings.TokenURL)
			assertion, err := c.client.options.Assert(identity.Assertion{Purpose: identity.Purpose{Caller: caller}, Audience: audience})
			if err != nil {
				return nil, err
			}
			grant.EndpointParams = url.Values{"grant_type": {jwtBearerGrant}, "assertion": {assertion}}
		}
		noRedirect := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
		client := &http.Client{Transport: c.account.upstream.pools.reads, CheckRedirect: noRedirect}
		issued, err := grant.Token(context.WithValue(ctx, oauth2.HTTPClient, client))
		if err != nil {
			return nil, tokenFailure(err, settings.PerUser)
		}
		p := presentIn(settings.Header, issued.AccessToken)
		t := &token{header: p.header, secrets: append(p.secrets, secret)}
		if !issued.Expiry.IsZero() {
			t.expires = c.client.options.Now().Add(time.Until(issued.Expiry) - expiryMargin)
		}
		return t, nil
	}}, nil
}

// tokenFailure leaves out the token endpoint's reply, which may repeat the secret or the assertion.
func tokenFailure(err error, perUser bool) error {
	refusal, answered := errors.AsType[*oauth2.RetrieveError](err)
	if !answered {
		return err
	}
	why := fmt.Sprintf("the token endpoint answered %d", refusal.Response.StatusCode)
	switch {
	case perUser && refusal.ErrorCode == "invalid_grant":
		return &refusedLogin{why: why + " (invalid_grant) for this user", oneUser: true}
	case refusal.Response.StatusCode >= http.StatusInternalServerError:
		return errors.New(why)
	}
	return loginFailure(refusal.Response.StatusCode, why)
}
