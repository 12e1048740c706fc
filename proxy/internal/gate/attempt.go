package gate

import (
	"errors"
	"slices"
	"time"

	"countersign/proxy/internal/audit"
	"countersign/proxy/internal/ledger"
	"countersign/proxy/internal/operation"
	"countersign/proxy/internal/policy/catalog"
	"countersign/proxy/internal/policy/engine"
	"countersign/proxy/internal/store"
	"countersign/proxy/internal/value/exactjson"
	"countersign/proxy/internal/value/money"
)

// pass is one attempt to take one call along the path. Each step fills in more.
type pass struct {
	*Session
	tool *catalog.Tool
	turn *turn
	cost cost

	recheck bool   // of an operation that is already stored
	trial   *trial // nil unless another version decides in shadow

	args     exactjson.Object
	stripped []string
	roots    exactjson.Object // for the tool's expressions

	task     *ledger.Doc[ledger.Task] // nil without a task
	lock     *ledger.Lock             // nil without a lock; read before the facts
	resource operation.Resource       // of the tool's Counted load
	loaded   loaded

	amount    *money.Amount
	replaced  []*ledger.Entry // presumed failures with the same `unique_by` values
	decidedAt time.Time
	decision  engine.Decision
	holds     []operation.Hold
}

// cost is what a call has spent, over all of its passes.
type cost struct {
	upstreamCalls int
	audit.Timings
}

func (p *pass) now() time.Time { return p.gate.Ledger.Now() }

func (p *pass) use() operation.Use {
	return operation.Use{Tool: p.tool, Caller: p.Caller, Resource: p.resource, Amount: p.amount, Now: p.now()}
}

// count adds the call to its task, if it has one, and returns the task's limits.
func (p *pass) count(tx *ledger.Tx, bytes int64) []operation.Limit {
	if p.task == nil {
		return nil
	}
	tx.Call(p.task, p.tool.StoredAs(), p.RequestID)
	limits := p.use().Task(1, bytes, p.gate.Ledger.Retention)
	tx.Charge(nil, limits...)
	return limits
}

// fullLimit returns the limit that made a commit fail, if one did.
func fullLimit(err error, limits []operation.Limit) (operation.Limit, bool) {
	if full, ok := errors.AsType[*store.FullError](err); ok {
		if i := slices.IndexFunc(limits, func(l operation.Limit) bool { return l.Counter == full.Counter }); i >= 0 {
			return limits[i], true
		}
	}
	return operation.Limit{}, false
}

// record describes the pass as far as it got, masked for the audit.
func (p *pass) record() *audit.Record {
	r := audit.About(audit.Decision, p.Caller)
	r.Request, r.Policy, r.Scopes, r.Stripped = p.RequestID, p.Catalog.Version, p.Caller.Scopes, p.stripped
	r.UpstreamCalls, r.Timings = p.cost.upstreamCalls, p.cost.Timings
	r.Grants, r.AutoApprovals = p.decision.Grants, p.decision.AutoApprovals
	if p.recheck {
		r.Action = audit.Recheck
	}
	if p.tool != nil {
		r.Tool = p.tool.Name
	}
	if p.args == nil {
		return r
	}
	var hidden []any
	masked := p.tool.Mask(p.roots, func(value any) string {
		hidden = append(hidden, value)
		return p.gate.Masker.Mask(value)
	})
	r.Args, _ = masked["args"].(exactjson.Object)
	r.Facts, _ = masked["facts"].(exactjson.Object)
	claims, _ := exactjson.Lookup(masked, "principal", "claims")
	r.TokenClaims, _ = claims.(exactjson.Object)
	r.Resources, r.Roles, r.Spend, r.Called = resourcesIn(p.tool, r.Facts), p.Caller.Roles, p.Caller.Spend, p.called()
	r.Environment, r.Time = p.gate.Config.Environment, p.decidedAt
	if p.amount != nil {
		amount := *p.amount
		if amount.Payee != "" && slices.ContainsFunc(hidden, func(value any) bool { return exactjson.Equal(value, amount.Payee) }) {
			amount.Payee = p.gate.Masker.Mask(amount.Payee)
		}
		r.Amount = &amount
	}
	return r
}
