package config

import (
	"slices"
	"time"

	"countersign/proxy/internal/value/yamlfile"
)

// Issuer is a login server whose tokens the gateway trusts.
type Issuer struct {
	At          *yamlfile.Node `yaml:"-"`
	URL         string         `yaml:"url,required"`
	JWKSFile    string         `yaml:"jwks_file"`
	Tenants     []string       `yaml:"tenants,required"`
	Audience    string         `yaml:"audience,required"`
	Console     *Console       `yaml:"console"`
	TokenClaims TokenClaims    `yaml:"claims"`
}

// SpeaksFor reports whether the issuer is trusted to issue tokens for the tenant.
func (i *Issuer) SpeaksFor(tenant string) bool {
	return slices.Contains(i.Tenants, tenant) || slices.Contains(i.Tenants, "*")
}

// SoleTenant returns the deployment's only tenant, or "" if the issuers allow more than one.
func (c *Config) SoleTenant() string {
	var tenants []string
	for _, issuer := range c.Issuers {
		tenants = append(tenants, issuer.Tenants...)
	}
	if tenants = slices.Compact(tenants); len(tenants) != 1 || tenants[0] == "*" {
		return ""
	}
	return tenants[0]
}

// Console says which of an issuer's tokens identify a person at the console.
type Console struct {
	Audience string   `yaml:"audience"`
	Clients  []string `yaml:"clients"`
	Login    *Login   `yaml:"login"`
}

// Login is the OAuth client that the console uses for the browser login at this issuer.
type Login struct {
	ClientID     string        `yaml:"client_id,required"`
	ClientSecret *Secret       `yaml:"client_secret"`
	Scopes       []string      `yaml:"scopes"`
	MaxAge       time.Duration `yaml:"max_age"`
}

// TokenClaims says which token claims carry the subject, the tenant and so on. An entry that is
// left out falls back to the usual names.
type TokenClaims struct {
	Subject  Claim            `yaml:"subject"`
	Tenant   Claim            `yaml:"tenant"`
	Roles    Claim            `yaml:"roles"`
	Scopes   Claim            `yaml:"scopes"`
	Client   Claim            `yaml:"client"`
	Audience Claim            `yaml:"audience"`
	Extra    map[string]Claim `yaml:"extra"`
}

// Claim is the path to a token claim. A single name is never split at its dots, because some
// issuers use URLs as names.
type Claim []string

// UnmarshalNode reads a name or a list of path segments.
func (c *Claim) UnmarshalNode(n *yamlfile.Node) {
	if n.IsSequence() {
		n.Decode((*[]string)(c))
		return
	}
	*c = Claim{""}
	n.Decode(&(*c)[0])
}

// Agent is a program that may call tools.
type Agent struct {
	At          *yamlfile.Node `yaml:"-"`
	Secret      *Secret        `yaml:"secret"`
	Direct      bool           `yaml:"direct"`
	Scopes      []string       `yaml:"scopes,required"`
	RequireTask bool           `yaml:"require_task"`
}

func (c *Config) checkIssuers() {
	if c.At.Key("issuers").IsSequence() && len(c.Issuers) == 0 {
		c.At.Key("issuers").Errorf("name at least one issuer")
	}
	for i := range c.Issuers {
		issuer := &c.Issuers[i]
		at := issuer.At
		c.resolve(&issuer.JWKSFile)
		if issuer.JWKSFile == "" {
			checkURL(at.Key("url"), issuer.URL)
		}
		if slices.ContainsFunc(c.Issuers[:i], func(other Issuer) bool { return other.URL == issuer.URL }) {
			at.Key("url").Errorf("this issuer is listed twice")
		}
		anyTenant := slices.Contains(issuer.Tenants, "*")
		if anyTenant && len(c.Issuers) > 1 {
			at.Key("tenants").Errorf(`"*" is allowed only if there is a single issuer; list this issuer's tenants by name`)
		}
		if at.Key("tenants").IsSequence() && len(issuer.Tenants) == 0 {
			at.Key("tenants").Errorf("name at least one tenant")
		}
		if (anyTenant || len(issuer.Tenants) > 1) && issuer.TokenClaims.Tenant == nil {
			at.Key("claims").Errorf(`"tenant" is required when an issuer has several tenants`)
		}
		if issuer.Console != nil {
			c.checkConsole(issuer)
		}
	}
}

// checkConsole makes sure that an agent's token can never be accepted as a person's token.
func (c *Config) checkConsole(issuer *Issuer) {
	console, at := issuer.Console, issuer.At.Key("console")
	if console.Login == nil || len(console.Clients) > 0 {
		at.Require("audience", "clients")
	}
	if console.Audience != "" && console.Audience == issuer.Audience {
		at.Key("audience").Errorf("must differ from the agents' audience, or an agent could approve")
	}
	clients := console.Clients
	if login := console.Login; login != nil {
		c.registerSecrets(login.ClientSecret)
		clients = append(slices.Clone(clients), login.ClientID)
	}
	for _, client := range clients {
		if _, isAgent := c.Agents[client]; isAgent {
			at.Errorf("%q is an agent, and an agent cannot be a client of the console", client)
		}
	}
}

func (c *Config) checkAgents() {
	for _, agent := range c.Agents {
		if agent.Secret == nil && !agent.Direct {
			agent.At.Errorf(`needs a "secret" to exchange tokens with, or "direct: true"`)
		}
		c.registerSecrets(agent.Secret)
	}
}
