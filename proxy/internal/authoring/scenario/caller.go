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

// What stands in for the operator's file when a folder is tested alone.
const (
	defaultIssuer = "https://login.example.com"
	defaultTenant = "acme"
	defaultAgent  = "agent"
)

// Caller is a user, and the token that an agent holds for them, as policies see it.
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
	if r.operator != nil {
		first := r.operator.Issuers[0]
		if issuer = first.URL; first.Tenants[0] != "*" {
			tenant = first.Tenants[0]
		}
		r.checkAgainstOperator(c)
	}
	c.Subject, c.Issuer, c.Tenant, c.Agent = cmp.Or(c.Subject, name), cmp.Or(c.Issuer, issuer), cmp.Or(c.Tenant, tenant), cmp.Or(c.Agent, agent)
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
	// A real token's claim that is null or empty is left out too.
	maps.DeleteFunc(c.Claims, func(_ string, value any) bool { return value == nil || value == "" })
	c.bounds.Task = boundsOf(c.At.Key("task"), identity.TaskType).Task
	c.bounds.Spend = boundsOf(c.At.Key("spend"), identity.SpendType).Spend
}

// checkAgainstOperator reports a claim that no real token could carry.
func (r reader) checkAgainstOperator(c *Caller) {
	var known []string
	for _, issuer := range r.operator.Issuers {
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

// principal returns what the caller's agent becomes by an exchange.
func (c Caller) principal(now time.Time) *identity.Principal {
	own := &identity.Principal{User: c.person().User, Roles: c.Roles, TokenClaims: c.Claims, Tokens: []identity.Token{{ID: "scenario"}}, Expires: now.Add(time.Hour)}
	return own.Child(c.Agent, c.Scopes, c.bounds, now, time.Hour)
}

// trust makes a scenario's gateway believe the caller. An agent that the operator's
// file lists keeps its own limits.
func (c Caller) trust(in *config.Config, scopes []string) {
	if !slices.ContainsFunc(in.Issuers, func(issuer config.Issuer) bool { return issuer.URL == c.Issuer }) {
		in.Issuers = append(in.Issuers, config.Issuer{URL: c.Issuer, Tenants: []string{"*"}})
	}
	if _, listed := in.Agents[c.Agent]; !listed {
		in.Agents[c.Agent] = config.Agent{Scopes: scopes}
	}
}
