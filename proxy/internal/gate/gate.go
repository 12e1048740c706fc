// Package gate is the one path that every call takes, from every door:
//
//	identify ► shape arguments ► a repeat? ► load facts ► decide ► refuse | hold | claim ► send once ► observe
//
// An approved operation joins it again at "load facts". One attempt at that path
// is a pass. A pass reads versioned records, and ends in one commit that compares
// them; if another call got in first, nothing was stored and a new pass begins.
// Nothing is sent, and nobody is answered, before that commit is durable.
package gate

import (
	"context"
	"log/slog"
	"slices"

	"countersign/proxy/internal/audit"
	"countersign/proxy/internal/config"
	"countersign/proxy/internal/identity"
	"countersign/proxy/internal/ledger"
	"countersign/proxy/internal/policy/catalog"
	"countersign/proxy/internal/policy/versions"
	"countersign/proxy/internal/upstream"
	"countersign/proxy/internal/value/memory"
	"countersign/proxy/internal/value/problem"
)

// Gate is safe for concurrent use.
type Gate struct {
	Config    *config.Config
	Ledger    *ledger.Ledger
	Versions  *versions.Registry
	Verifier  *identity.Verifier
	Upstreams *upstream.Client
	Memory    *memory.Budget
	Masker    audit.Masker
	Log       *slog.Logger
	// Serving ends when the gateway begins to stop. Long polls end with it.
	Serving context.Context
	// OnShadow is told what came of each decision in shadow.
	OnShadow func(tool, result string)

	turns   turns
	shadows shadows
}

// Session is one request of an identified agent. It sees one policy version.
type Session struct {
	Caller    *identity.Principal // with only the scopes that are in force
	Catalog   *catalog.Catalog
	RequestID string

	gate     *Gate
	verified *identity.Principal
	controls *ledger.Controls
	snapshot versions.Snapshot
}

var errRevoked = problem.New(problem.InvalidToken, "The token is not valid: it has been revoked.")

// Open begins a request of a caller whom the Verifier has identified. A token
// that does not verify never gets here, so strangers cannot fill the audit.
func (g *Gate) Open(ctx context.Context, caller *identity.Principal, requestID string) (*Session, error) {
	s, err := g.sessionOf(ctx, caller, requestID)
	if problem.Is(err, problem.InvalidToken) {
		return nil, s.Refuse(ctx, "", &refusal{told: errRevoked, reasons: []string{"revoked"}})
	}
	return s, err
}

// sessionOf returns errRevoked together with a session that can only audit it.
func (g *Gate) sessionOf(ctx context.Context, caller *identity.Principal, requestID string) (*Session, error) {
	s := &Session{gate: g, verified: caller, RequestID: requestID}
	return s, s.refresh(ctx)
}

// refresh reads the pauses, the revocations and the policy pin.
func (s *Session) refresh(ctx context.Context) (err error) {
	g := s.gate
	if s.controls, err = g.Ledger.Controls(ctx, s.verified.Tenant); err != nil {
		return err
	}
	if s.snapshot, err = g.Versions.Snapshot(ctx, s.controls.Pin(), s.verified.Tenant); err != nil {
		return err
	}
	s.Catalog = s.snapshot.Offered
	caller := *s.verified
	caller.Scopes = s.inForce(caller.Scopes, caller.Agents()...)
	s.Caller = &caller
	revoked, err := g.Ledger.IsRevoked(ctx, s.controls, s.Caller)
	if revoked {
		return errRevoked
	}
	return err
}

// under returns the session as another policy version sees it. The scopes in force can differ.
func (s *Session) under(c *catalog.Catalog) *Session {
	if c == s.Catalog {
		return s
	}
	other, caller := *s, *s.verified
	other.Catalog = c
	caller.Scopes = other.inForce(caller.Scopes, caller.Agents()...)
	other.Caller = &caller
	return &other
}

// inForce returns the scopes that the policy delegates and every agent may hold.
func (s *Session) inForce(scopes []string, agents ...string) []string {
	var kept []string
	for _, scope := range scopes {
		_, delegable := s.Catalog.Lifetime(scope)
		lacking := slices.ContainsFunc(agents, func(agent string) bool { return !slices.Contains(s.gate.Config.Agents[agent].Scopes, scope) })
		if delegable && !lacking && !slices.Contains(kept, scope) {
			kept = append(kept, scope)
		}
	}
	return kept
}

// Tools returns the tools that the caller's token and task allow.
func (s *Session) Tools() []*catalog.Tool {
	return slices.DeleteFunc(s.Catalog.Sorted(), func(tool *catalog.Tool) bool { return s.admit(tool) != nil })
}

// admit checks what the token alone can say about a tool.
func (s *Session) admit(tool *catalog.Tool) error {
	switch {
	case !slices.Contains(s.Caller.Scopes, tool.Scope):
		told := problem.New(problem.InsufficientScope, "This tool needs the scope %s.", tool.Scope)
		told.Scope = tool.Scope
		return told
	case s.Caller.Task == nil && s.requiresTask(s.Caller.Agents()...):
		return unexplained("task_required", nil)
	case !s.taskAllowsTool(tool):
		return unexplained(outsideTask, nil)
	}
	if err := s.checkKinds(s.Caller.Task); err != nil { // an issuer's task has met no exchange
		return unexplained(outsideTask, err)
	}
	return nil
}

func (s *Session) requiresTask(agents ...string) bool {
	return slices.ContainsFunc(agents, func(agent string) bool { return s.gate.Config.Agents[agent].RequireTask })
}
