// Package admin is what people do to the gateway, and who may do it: see,
// approve, reject and resolve operations; pause, revoke and pin.
//
// The console's API, its pages and the command line are doors to it. Every
// method takes the person who acts, and audits in the commit that acts.
package admin

import (
	"context"
	"slices"
	"unicode/utf8"

	"countersign/proxy/internal/audit"
	"countersign/proxy/internal/audit/auditlog"
	"countersign/proxy/internal/config"
	"countersign/proxy/internal/identity"
	"countersign/proxy/internal/ledger"
	"countersign/proxy/internal/policy/versions"
	"countersign/proxy/internal/store"
	"countersign/proxy/internal/value/problem"
)

// The roles that the gateway itself knows.
const (
	Operator = "operator"
	Auditor  = "auditor"
)

// MaxComment bounds a person's comment, in characters.
const MaxComment = 2000

// Service is safe for concurrent use.
type Service struct {
	Config   *config.Config
	Ledger   *ledger.Ledger
	Versions *versions.Registry
	Masker   audit.Masker
	Sealer   *auditlog.Sealer // nil on the command line, which signs nothing
}

// Actor is one request of one person.
type Actor struct {
	*identity.Person
	RequestID string

	service  *Service
	platform bool // the person's operator and auditor roles span all tenants
}

// Actor is for a person whose token or login has been verified.
func (d *Service) Actor(person *identity.Person, requestID string) *Actor {
	return &Actor{Person: person, RequestID: requestID, service: d, platform: person.Tenant == d.Config.PlatformTenant}
}

// Local is for the command line. Whoever can open the store could change it
// anyway, so they operate and audit every tenant; they approve nothing.
func (d *Service) Local(name string) *Actor {
	person := &identity.Person{User: identity.User{Issuer: "command-line", Subject: name}, Name: name, Roles: []string{Operator, Auditor}}
	return &Actor{Person: person, service: d, platform: true}
}

// Has reports whether the person has any of the roles.
func (s *Actor) Has(roles ...string) bool {
	return slices.ContainsFunc(roles, func(role string) bool { return slices.Contains(s.Roles, role) })
}

// Reach returns the tenant whose things the person can see, or store.AnyTenant.
func (s *Actor) Reach() string {
	if s.platform && s.Has(Operator, Auditor) {
		return store.AnyTenant
	}
	return s.Tenant
}

// Within returns the tenant on which a person with one of the roles acts when
// they name one, or none. For the platform's people none means all, which is
// store.Platform; for anyone else it means their own.
func (s *Actor) Within(tenant string, roles ...string) (string, error) {
	switch {
	case !s.Has(roles...):
		return "", denied("missing_role", "This needs the %s role.", roles[0])
	case tenant != "" && !identity.IsTenant(tenant):
		return "", problem.New(problem.InvalidArguments, "%.128q cannot be a tenant's name; to mean all tenants, name none.", tenant)
	case s.platform:
		return tenant, nil
	case tenant != "" && tenant != s.Tenant:
		return "", denied("other_tenant", "You act only within your own tenant.")
	}
	return s.Tenant, nil
}

func denied(reason, format string, args ...any) error {
	p := problem.New(problem.Denied, format, args...)
	p.Reasons = []string{reason}
	return p
}

func checkComment(comment string) error {
	if !utf8.ValidString(comment) || utf8.RuneCountInString(comment) > MaxComment {
		return problem.New(problem.InvalidArguments, "A comment is at most %d characters of UTF-8.", MaxComment)
	}
	return nil
}

// Sign marks a record as this person's action.
func (s *Actor) Sign(r *audit.Record, action, comment string) *audit.Record {
	r.Request, r.Actor, r.Action = s.RequestID, &s.User, action
	if comment != "" {
		r.Comment = s.service.Masker.Mask(comment)
	}
	return r
}

// refuse audits an attempt that was refused, and returns the error to answer with.
func (s *Actor) refuse(ctx context.Context, r *audit.Record, err error, untold ...string) error {
	told := problem.From(err, "")
	if told.Code == problem.Unavailable {
		return err
	}
	r.Verdict, r.Code, r.Reasons = audit.Deny, string(told.Code), slices.Concat(told.Reasons, untold)
	if err := s.service.Ledger.Audit(ctx, r); err != nil {
		return err
	}
	return err
}
