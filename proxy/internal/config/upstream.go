package config

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"time"

	"golang.org/x/net/http/httpguts"

	"countersign/proxy/internal/value/yamlfile"
)

const (
	defaultTimeout = 10 * time.Second
	maxTimeout     = 2 * time.Minute
)

// Upstream is an API behind the gateway.
type Upstream struct {
	Account
	Timeout time.Duration      `yaml:"timeout"`
	TLS     *ClientTLS         `yaml:"tls"`
	Tenants map[string]Account `yaml:"tenants"` // after loading, each includes the settings that it inherits
}

// Account says where one tenant's requests are sent, and with which credentials.
type Account struct {
	At        *yamlfile.Node    `yaml:"-"`
	URL       string            `yaml:"url"`
	Auth      *Auth             `yaml:"auth"`
	WriteAuth *Auth             `yaml:"write_auth"`
	Headers   map[string]string `yaml:"headers"`
	Webhook   *Webhook          `yaml:"webhook"`
}

// Auth says how a credential is presented to an upstream. Exactly one of the methods is set.
type Auth struct {
	At     *yamlfile.Node `yaml:"-"`
	Bearer *Secret        `yaml:"bearer"`
	Basic  *struct {
		User     Name    `yaml:"user,required"`
		Password *Secret `yaml:"password"`
	} `yaml:"basic"`
	Header *struct {
		Name  string  `yaml:"name,required"`
		Value *Secret `yaml:"value,required"`
	} `yaml:"header"`
	OAuth2 *struct {
		TokenURL     string   `yaml:"token_url,required"`
		ClientID     Name     `yaml:"client_id,required"`
		ClientSecret *Secret  `yaml:"client_secret,required"`
		Scopes       []string `yaml:"scopes"`
		Header       string   `yaml:"header"` // a header for the token alone, if the API accepts no bearer token
	} `yaml:"oauth2"`
}

// Webhook says how to verify a provider's events, and which account at the provider they must come
// from.
type Webhook struct {
	Verify  string  `yaml:"verify"`
	Secret  *Secret `yaml:"secret"`
	Account string  `yaml:"account"`
}

func (c *Config) checkUpstream(u *Upstream) {
	u.Timeout = cmp.Or(u.Timeout, defaultTimeout)
	if u.Timeout > maxTimeout {
		u.At.Key("timeout").Errorf("must be at most %s", maxTimeout)
	}
	c.checkClientTLS(u.At.Key("tls"), u.TLS)
	c.checkAccount(&u.Account)
	if u.Tenants == nil {
		u.checkComplete()
	}
	for tenant, account := range u.Tenants {
		c.checkAccount(&account)
		sharesSecret := account.Webhook == nil || account.Webhook.Secret == nil
		account.inherit(&u.Account)
		account.checkComplete()
		if account.Webhook != nil && account.Webhook.Account == "" && sharesSecret && len(u.Tenants) > 1 {
			account.At.Key("webhook").Errorf(`tenants that share a webhook secret each need an "account", to tell their events apart`)
		}
		u.Tenants[tenant] = account
	}
}

func (c *Config) checkAccount(a *Account) {
	checkBaseURL(a.At.Key("url"), &a.URL)
	c.checkAuth(a.Auth)
	c.checkAuth(a.WriteAuth)
	headers := make(map[string]string, len(a.Headers))
	for name, value := range a.Headers {
		at := a.At.Key("headers").Key(name)
		CheckHeaderName(at, name)
		if !httpguts.ValidHeaderFieldValue(value) {
			at.Errorf("a header cannot contain control characters")
		}
		headers[http.CanonicalHeaderKey(name)] = value
	}
	a.Headers = headers
	if a.Webhook != nil {
		a.At.Key("webhook").Key("verify").OneOf("stripe", "shopify", "woocommerce", "standard")
		c.registerSecrets(a.Webhook.Secret)
	}
}

// CheckHeaderName reports a mistake if the name is not one that the config file or tools.yaml may
// set on an upstream request.
func CheckHeaderName(at *yamlfile.Node, name string) {
	transport := []string{"Host", "Content-Length", "Transfer-Encoding", "Connection", "Upgrade", "Accept-Encoding"}
	switch canonical := http.CanonicalHeaderKey(name); {
	case !httpguts.ValidHeaderFieldName(name):
		at.Errorf("%q is not a header name", name)
	case canonical == "Authorization":
		at.Errorf(`credentials belong under the upstream's "auth", as secrets`)
	case slices.Contains(transport, canonical):
		at.Errorf("the gateway sets this header itself")
	}
}

func (a *Account) inherit(from *Account) {
	a.URL = cmp.Or(a.URL, from.URL)
	// A tenant with its own credential never writes with the shared one.
	if a.Auth == nil {
		a.Auth, a.WriteAuth = from.Auth, cmp.Or(a.WriteAuth, from.WriteAuth)
	}
	headers := maps.Clone(from.Headers)
	maps.Copy(headers, a.Headers)
	a.Headers = headers
	if shared := from.Webhook; shared != nil {
		own := cmp.Or(a.Webhook, &Webhook{})
		a.Webhook = &Webhook{cmp.Or(own.Verify, shared.Verify), cmp.Or(own.Secret, shared.Secret), own.Account}
	}
}

func (a *Account) checkComplete() {
	if a.URL == "" {
		a.At.Require("url")
	}
	if a.Webhook != nil && (a.Webhook.Verify == "" || a.Webhook.Secret == nil) {
		a.At.Key("webhook").Errorf(`needs both "verify" and "secret"`)
	}
}

func (c *Config) checkAuth(a *Auth) {
	if a == nil {
		return
	}
	ways := 0
	for range a.At.Entries() {
		ways++
	}
	switch {
	case ways != 1 || (a.Bearer == nil && a.Basic == nil && a.Header == nil && a.OAuth2 == nil):
		a.At.Errorf("give exactly one of bearer, basic, header and oauth2")
	case a.Basic != nil:
		if a.Basic.User.secret == nil && a.Basic.Password == nil {
			a.At.Key("basic").Errorf(`without a password, "user" is the credential; give it as {env: NAME} or {file: PATH}`)
		}
		c.registerSecrets(a.Basic.User.secret, a.Basic.Password)
	case a.Header != nil:
		if a.Header.Name != "" && !httpguts.ValidHeaderFieldName(a.Header.Name) {
			a.At.Key("header").Errorf("%q is not a header name", a.Header.Name)
		}
		c.registerSecrets(a.Header.Value)
	case a.OAuth2 != nil:
		checkURL(a.At.Key("oauth2").Key("token_url"), a.OAuth2.TokenURL)
		if name := a.OAuth2.Header; name != "" && !httpguts.ValidHeaderFieldName(name) {
			a.At.Key("oauth2").Key("header").Errorf("%q is not a header name", name)
		}
		c.registerSecrets(a.OAuth2.ClientID.secret, a.OAuth2.ClientSecret)
	default:
		c.registerSecrets(a.Bearer)
	}
}
