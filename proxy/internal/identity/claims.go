package identity

import (
	"cmp"
	"errors"
	"strings"
	"unicode"

	"countersign/proxy/internal/config"
	"countersign/proxy/internal/store"
	"countersign/proxy/internal/value/exactjson"
)

const (
	maxSubject = 512
	maxTenant  = 128
)

// tokenClaims are the token claims of a verified token, together with the issuer's settings, which
// say where to find each value.
type tokenClaims struct {
	issuer *config.Issuer
	values exactjson.Object
	// keyTrusted reports whether the key that verified the token is still trusted.
	keyTrusted func() bool
}

// get returns the token claim that the config file maps. If there is no mapping, it returns the
// first of the usual token claims that is present.
func (c tokenClaims) get(mapped config.Claim, usual ...string) any {
	if mapped != nil {
		value, _ := exactjson.Lookup(c.values, mapped...)
		return value
	}
	for _, name := range usual {
		if value := c.values[name]; value != nil {
			return value
		}
	}
	return nil
}

func (c tokenClaims) text(mapped config.Claim, usual ...string) string {
	text, _ := exactjson.Text(c.get(mapped, usual...))
	return text
}

// list reads a token claim that is either a list of strings or a single string.
func (c tokenClaims) list(mapped config.Claim, usual ...string) []string {
	value := c.get(mapped, usual...)
	items, isList := value.([]any)
	if !isList {
		items = []any{value}
	}
	var list []string
	for _, item := range items {
		if text, _ := item.(string); text != "" {
			list = append(list, text)
		}
	}
	return list
}

func (c tokenClaims) audience() []string { return c.list(c.issuer.TokenClaims.Audience, "aud") }
func (c tokenClaims) roles() []string    { return c.list(c.issuer.TokenClaims.Roles, "roles") }

func (c tokenClaims) client() string {
	return c.text(c.issuer.TokenClaims.Client, "azp", "client_id", "cid", "appid")
}

func (c tokenClaims) scopes() []string {
	return strings.Fields(strings.Join(c.list(c.issuer.TokenClaims.Scopes, "scope", "scp"), " "))
}

// extra returns the additional token claims that the config file asks for. It leaves out any that
// is null or empty, so that a rule can never find it equal to a missing value, such as the customer
// id of a guest's order.
func (c tokenClaims) extra() exactjson.Object {
	extra := exactjson.Object{}
	for name, mapped := range c.issuer.TokenClaims.Extra {
		if value := c.get(mapped); value != nil && value != "" {
			extra[name] = value
		}
	}
	return extra
}

func (c tokenClaims) user() (User, error) {
	u := User{Issuer: c.issuer.URL, Subject: c.text(c.issuer.TokenClaims.Subject, "sub"), Tenant: c.text(c.issuer.TokenClaims.Tenant)}
	if c.get(c.issuer.TokenClaims.Tenant) == nil && len(c.issuer.Tenants) == 1 {
		u.Tenant = c.issuer.Tenants[0]
	}
	switch {
	case !isName(u.Subject, maxSubject):
		return u, errors.New("it has no usable subject")
	case !IsTenant(u.Tenant):
		return u, errors.New("it has no usable tenant")
	case !c.issuer.SpeaksFor(u.Tenant):
		return u, errors.New("its issuer does not speak for its tenant")
	}
	return u, nil
}

// IsTenant reports whether text can be a tenant's name.
func IsTenant(text string) bool { return isName(text, maxTenant) && text != store.AnyTenant }

func isName(text string, limit int) bool {
	return strings.TrimSpace(text) != "" && len(text) <= limit && !strings.ContainsFunc(text, unicode.IsControl)
}

// PersonFrom builds a Person from token claims. The caller must already have verified that they
// come from the issuer.
func PersonFrom(issuer *config.Issuer, values exactjson.Object) (*Person, error) {
	c := tokenClaims{issuer: issuer, values: values}
	user, err := c.user()
	if err != nil {
		return nil, invalid(err)
	}
	if values["act"] != nil {
		return nil, invalid(errors.New("it was delegated to an agent, and the console is for people"))
	}
	name := cmp.Or(c.text(nil, "name", "preferred_username", "email"), user.Subject)
	return &Person{User: user, Name: name, Roles: c.roles()}, nil
}
