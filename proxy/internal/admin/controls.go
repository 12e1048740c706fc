package admin

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"countersign/proxy/internal/audit"
	"countersign/proxy/internal/identity"
	"countersign/proxy/internal/ledger"
	"countersign/proxy/internal/operation"
	"countersign/proxy/internal/store"
	"countersign/proxy/internal/value/problem"
	"countersign/proxy/internal/value/yamlfile"
)

// maxListed limits the length of the lists of paused tenants and of revocations.
const maxListed = 1000

// operate checks that the person is an operator of the tenant, and audits the refusal if not. It
// returns the tenant to act on, and an audit record for the caller to commit with its change.
func (s *Actor) operate(ctx context.Context, tenant, action string, target map[string]string) (string, *audit.Record, error) {
	maps.DeleteFunc(target, func(_, value string) bool { return value == "" })
	record := s.Sign(&audit.Record{Event: audit.Operator, Tenant: s.Tenant, Target: target}, action, "")
	tenant, err := s.Within(tenant, Operator)
	if err != nil {
		record.Target = nil // it is unvalidated input, so it stays out of the audit log
		return "", nil, s.refuse(ctx, record, err)
	}
	return tenant, record, nil
}

// Pause stops proposals or sending for a tenant and a tool. An empty tenant means every tenant that
// the person operates, and an empty tool means every tool. Reads and lookups continue.
func (s *Actor) Pause(ctx context.Context, what, tenant, tool string) error {
	return s.setPause(ctx, "pause", ledger.Pause{What: what, Tenant: tenant, Tool: tool})
}

// Resume lifts the pause that was made with the same arguments.
func (s *Actor) Resume(ctx context.Context, what, tenant, tool string) error {
	return s.setPause(ctx, "resume", ledger.Pause{What: what, Tenant: tenant, Tool: tool})
}

func (s *Actor) setPause(ctx context.Context, action string, pause ledger.Pause) error {
	if pause.What != ledger.Proposals && pause.What != ledger.Sending {
		return problem.New(problem.NotFound, "Only %s and %s can be paused.", ledger.Proposals, ledger.Sending)
	}
	tenant, record, err := s.operate(ctx, pause.Tenant, action, map[string]string{"what": pause.What, "tool": pause.Tool})
	if err != nil {
		return err
	}
	var tools map[string]loadedTool
	if pause.Tool != "" {
		policy, err := s.Policy(ctx)
		if err == nil {
			tools, err = s.loadedTools(ctx, policy)
		}
		if err != nil {
			return err
		}
	}
	if action == "pause" {
		if err := cmp.Or(s.checkTenant(tenant), checkPausable(tools, pause.Tool)); err != nil {
			return err
		}
	}
	pause.Was = tools[pause.Tool].was
	names := append([]string{pause.Tool}, pause.Was...)
	return s.service.Ledger.Switch(ctx, tenant, record, func(tx *ledger.Tx, switches *ledger.Switches) error {
		switches.Pauses = slices.DeleteFunc(switches.Pauses, func(p ledger.Pause) bool { return p.What == pause.What && p.Names(names...) })
		if action == "pause" {
			pause.Tenant, pause.By, pause.At = tenant, s.Subject, tx.Now()
			switches.Pauses = append(switches.Pauses, pause)
		}
		return nil
	})
}

// checkTenant refuses a tenant name that no issuer covers, which is probably a typo. In an
// emergency, a pause or a revocation that stops nothing must not look as if it worked.
func (s *Actor) checkTenant(tenant string) error {
	known := tenant == store.Platform
	for _, issuer := range s.service.Config.Issuers {
		known = known || issuer.SpeaksFor(tenant)
	}
	if !known {
		return problem.New(problem.InvalidArguments, "No issuer in the config file covers the tenant %q. Check its spelling.", tenant)
	}
	return nil
}

// checkPausable refuses an unknown tool or a read, because pausing either would stop nothing.
func checkPausable(tools map[string]loadedTool, tool string) error {
	switch loaded, known := tools[tool]; {
	case len(tools) == 0:
	case !known:
		return problem.New(problem.InvalidArguments, "There is no tool %.64q%s", tool, yamlfile.Suggest(tool, slices.Collect(maps.Keys(tools))))
	case !loaded.writes:
		return problem.New(problem.InvalidArguments,
			"The tool %s only reads, and a pause stops only writes. Remove its grant from the policy, or revoke the agent.", tool)
	}
	return nil
}

// Pauses returns the pauses that apply to the tenants that an operator or auditor can see.
func (s *Actor) Pauses(ctx context.Context) ([]ledger.Pause, error) {
	tenant, err := s.Within("", Operator, Auditor)
	if err != nil {
		return nil, err
	}
	controls, err := s.service.Ledger.Controls(ctx, tenant)
	if err != nil {
		return nil, err
	}
	pauses := append([]ledger.Pause{}, controls.Pauses()...)
	if tenant != store.Platform {
		return pauses, nil
	}
	paused := store.Query{Tenant: store.AnyTenant, List: ledger.PausedList, Limit: maxListed}
	tenants, err := ledger.List[ledger.Switches](ctx, s.service.Ledger, paused)
	if err != nil {
		return nil, err
	}
	for _, doc := range tenants {
		pauses = append(pauses, doc.Value.Pauses...)
	}
	return pauses, nil
}

// Adopt tells running gateways to continue with the store as it is now, and returns the number of
// unsent operations in it. Only the command line offers this, because a gateway that has lost its
// store cannot be reached through the console.
func (s *Actor) Adopt(ctx context.Context) (int, error) {
	_, record, err := s.operate(ctx, "", "adopt", nil)
	if err != nil {
		return 0, err
	}
	return s.service.Ledger.Adopt(ctx, record)
}

// Revoke revokes tokens, and returns the number of unsent operations that were ended with them.
func (s *Actor) Revoke(ctx context.Context, r identity.Revocation, tenant string) (int, error) {
	if err := r.Check(); err != nil {
		return 0, problem.New(problem.InvalidArguments, "The revocation is not valid: %v.", err)
	}
	target := map[string]string{"token": r.Token, "task": r.Task, "subject": r.Subject, "issuer": r.Issuer, "agent": r.Agent}
	tenant, record, err := s.operate(ctx, tenant, "revoke", target)
	if err == nil {
		err = s.checkTenant(tenant)
	}
	if err != nil {
		return 0, err
	}
	if agents := slices.Collect(maps.Keys(s.service.Config.Agents)); r.Agent != "" && !slices.Contains(agents, r.Agent) {
		return 0, problem.New(problem.InvalidArguments, "There is no agent %.64q%s", r.Agent, yamlfile.Suggest(r.Agent, agents))
	}
	var issuers []string
	for _, issuer := range s.service.Config.Issuers {
		issuers = append(issuers, issuer.URL)
	}
	if r.Issuer != "" && !slices.Contains(issuers, r.Issuer) {
		return 0, problem.New(problem.InvalidArguments, "There is no issuer %.128q%s", r.Issuer, yamlfile.Suggest(r.Issuer, issuers))
	}
	lists := []string{ledger.InState(operation.Queued), ledger.InState(operation.Held)}
	if r.Subject != "" {
		lists = []string{ledger.UnsentOf(r.Subject)}
	}
	return s.service.Ledger.Revoke(ctx, ledger.Revoked{Revocation: r, Tenant: tenant, By: s.Subject}, record, lists...)
}

// Revocations returns the latest revocations that the person may see, newest first.
func (s *Actor) Revocations(ctx context.Context) ([]ledger.Revoked, error) {
	if _, err := s.Within("", Operator, Auditor); err != nil {
		return nil, err
	}
	docs, err := ledger.List[ledger.Revoked](ctx, s.service.Ledger, store.Query{Tenant: s.Reach(), List: ledger.RevokedList, Limit: maxListed})
	if err != nil {
		return nil, err
	}
	revocations := make([]ledger.Revoked, len(docs))
	for i, doc := range docs {
		revocations[i] = doc.Value
	}
	return revocations, nil
}
