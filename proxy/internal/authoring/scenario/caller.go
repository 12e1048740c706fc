package scenario

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"countersign/proxy/internal/config"
	"countersign/proxy/internal/identity"
	"countersign/proxy/internal/value/exactjson"
	"countersign/proxy/internal/value/yamlfile"
)

// These defaults are used when a folder is tested without a config file.
const (
	defaultIssuer = "https://login.example.com"
	defaultTenant = "acme"
	defaultAgent  = "agent"
)

// Caller is a user together with the token that an agent has for them, as the rules see it.
type Caller struct {
	At      *yamlfile.Node `yaml:"-"`
	Subject string         `yaml:"subject"`
	Issuer  string         `yaml:"issuer"`
	Tenant  string         `yaml:"tenant"`
	Roles   []string       `yaml:"roles"`
	Claims  map[string]any `yaml:"claims"`
	Agent   string         `yaml:"agent"`
	Scopes  []string       `yaml:"scopes"`
	Task    map[string]any `yaml:"task"`
	Spend   map[string]any `yaml:"spend"`

	bounds identity.Bounds
}

// completeCaller fills in what the file leaves out.
func (r reader) completeCaller(name string, c *Caller) {
	issuer, tenant, agent := defaultIssuer, defaultTenant, defaultAgent
	if r.cfg != nil {
		first := r.cfg.Issuers[0]
		if issuer = first.URL; first.Tenants[0] != "*" {
			tenant = first.Tenants[0]
		}
		r.checkTokenClaims(c)
	}
	c.Subject, c.Issuer = cmp.Or(c.Subject, name), cmp.Or(c.Issuer, issuer)
	c.Tenant, c.Agent = cmp.Or(c.Tenant, tenant), cmp.Or(c.Agent, agent)
	if !identity.IsTenant(c.Tenant) {
		c.At.Key("tenant").Errorf("this cannot be a tenant's name")
	}
	scopes := slices.Sorted(maps.Keys(r.catalog.Scopes))
	for _, at := range c.At.Key("scopes").Items() {
		at.OneOf(scopes...)
	}
	if c.Scopes == nil {
		c.Scopes = scopes
	}
	// Drop null and empty token claims, as the gateway does for a real token.
	maps.DeleteFunc(c.Claims, func(_ string, value any) bool { return value == nil || value == "" })
	c.bounds.Task = boundsOf(c.At.Key("task"), identity.TaskType).Task
	c.bounds.Spend = boundsOf(c.At.Key("spend"), identity.SpendType).Spend
}

// checkTokenClaims reports each token claim that no issuer in the config file maps, because no real
// caller could have it.
func (r reader) checkTokenClaims(c *Caller) {
	var known []string
	for _, issuer := range r.cfg.Issuers {
		known = slices.AppendSeq(known, maps.Keys(issuer.TokenClaims.Extra))
	}
	for name, at := range c.At.Key("claims").Entries() {
		if !slices.Contains(known, name) {
			at.Errorf(`no issuer has this under "claims.extra"%s`, yamlfile.Suggest(name, known))
		}
	}
}

func boundsOf(at *yamlfile.Node, kind string) identity.Bounds {
	detail, given := at.Value().(exactjson.Object)
	if !given {
		return identity.Bounds{}
	}
	detail["type"] = kind
	bounds, err := identity.ParseBounds([]any{detail}, false)
	if err == nil {
		bounds, err = identity.Bounds{}.Narrow(bounds)
	}
	if err != nil {
		at.Errorf("%v", err)
	}
	return bounds
}

func (c Caller) person() *identity.Person {
	return &identity.Person{User: identity.User{Issuer: c.Issuer, Subject: c.Subject, Tenant: c.Tenant}, Name: c.Subject, Roles: c.Roles}
}

// principal returns the identity that the caller's agent would have after a token exchange.
func (c Caller) principal(now time.Time) *identity.Principal {
	own := &identity.Principal{
		User: c.person().User, Roles: c.Roles, TokenClaims: c.Claims,
		Tokens: []identity.Token{{ID: "scenario"}}, Expires: now.Add(time.Hour),
	}
	return own.Child(c.Agent, c.Scopes, c.bounds, now, time.Hour)
}

// trust adds the caller's issuer and agent to the config of a scenario's gateway. An agent that the
// real config file lists keeps its limits from there.
func (c Caller) trust(in *config.Config, scopes []string) {
	if !slices.ContainsFunc(in.Issuers, func(issuer config.Issuer) bool { return issuer.URL == c.Issuer }) {
		in.Issuers = append(in.Issuers, config.Issuer{URL: c.Issuer, Tenants: []string{"*"}})
	}
	if _, listed := in.Agents[c.Agent]; !listed {
		in.Agents[c.Agent] = config.Agent{Scopes: scopes}
	}
}
