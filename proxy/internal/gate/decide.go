package gate

import (
	"context"
	"errors"
	"slices"
	"time"

	"countersign/proxy/internal/operation"
	"countersign/proxy/internal/policy/argument"
	"countersign/proxy/internal/policy/catalog"
	"countersign/proxy/internal/policy/engine"
	"countersign/proxy/internal/value/exactjson"
	"countersign/proxy/internal/value/problem"
)

// decide loads the facts and asks the policy. It returns a refusal, or leaves in
// p.holds what the call must wait for.
func (p *pass) decide(ctx context.Context) (err error) {
	defer func() { p.ruled(err) }()
	if p.Caller.Task != nil && p.task == nil {
		if p.task, err = p.gate.Ledger.Task(ctx, p.Caller); err != nil {
			return err
		}
	}
	if err := p.load(ctx); err != nil {
		return err
	}
	if p.tool.Amount != nil {
		amount, err := p.tool.Amount.Eval(p.roots)
		if err != nil {
			return p.badAmount(err)
		}
		p.amount, p.roots["amount"] = amount, catalog.AmountValue(amount)
	}

	began := time.Now()
	p.decision, err = p.Catalog.Policy.Decide(p.tool.Name, p.input())
	p.cost.Policy += time.Since(began)
	switch {
	case err != nil:
		return unexplained("policy_error", err)
	case !p.granted():
		return unexplained("no_grant", nil)
	case len(p.decision.Denials) > 0:
		return explained(nil, p.decision.Denials...)
	}
	p.holds = operation.Holds(p.tool, p.decision, p.Caller.Spend, p.amount)
	if p.lock != nil && p.Catalog.Version2() {
		p.holds = append(p.holds, p.lock.Value.Holds(p.tool, p.decidedAt)...)
	}
	return p.checkBalance()
}

// input returns what the policy sees.
func (p *pass) input() exactjson.Object {
	p.decidedAt = p.now()
	return p.tool.Input(p.roots, catalog.Circumstances{
		Environment: p.gate.Config.Environment, Now: p.decidedAt,
		Stripped: p.stripped, TaskID: p.Caller.TaskID(), Called: p.called(), Spend: p.Caller.Spend.Value(),
	})
}

func (p *pass) granted() bool { return len(p.decision.Grants) > 0 }

// grantedSoFar asks whether a caller whose call cannot be decided may at least
// be told why.
func (p *pass) grantedSoFar() bool {
	p.decision.Grants, _ = p.Catalog.Policy.Grants(p.tool.Name, p.input()) // an error grants nothing
	return p.granted()
}

// badAmount is careful, because "too many decimals" shows an order's currency.
func (p *pass) badAmount(err error) error {
	const reason = "invalid_amount"
	if !p.grantedSoFar() {
		return unexplained(reason, err)
	}
	var fields []problem.Field
	if _, isPolicy := errors.AsType[engine.EvalError](err); !isPolicy {
		for _, name := range p.tool.Amount.Arguments() {
			fields = append(fields, problem.Field{Name: name, Message: "gives no valid amount: " + errors.Unwrap(err).Error()})
		}
	}
	if len(fields) == 0 {
		return explained(err, reason)
	}
	return &refusal{told: argument.Invalid(fields...), reasons: []string{reason}, cause: err}
}

func (p *pass) checkBalance() error {
	if p.amount == nil || p.tool.Amount.AtMost == nil {
		return nil
	}
	balance, err := p.tool.Amount.Balance(p.roots)
	if err != nil {
		return explained(err, "balance_unknown")
	}
	if !p.lock.Value.Covers(p.amount.Minor, balance, p.tool.Amount) {
		return explained(nil, "over_balance")
	}
	return nil
}

// probe reads the counters, and returns a hold for each limit that the call
// would pass. It lifts those limits: a send that follows has been approved past them.
func (p *pass) probe(ctx context.Context, limits []operation.Limit) ([]operation.Hold, error) {
	if len(limits) == 0 {
		return nil, nil
	}
	counters := make([]string, len(limits))
	for i, limit := range limits {
		counters[i] = limit.Counter
	}
	used, err := p.gate.Ledger.Store.Sums(ctx, p.Caller.Tenant, p.now(), counters...)
	if err != nil {
		return nil, err
	}
	var holds []operation.Hold
	for i, limit := range limits {
		if limit.Fits(used[i]) {
			continue
		}
		if limit.Hold == nil {
			return nil, overLimit(limit)
		}
		if limits[i].Lift(); !slices.Contains(holds, *limit.Hold) {
			holds = append(holds, *limit.Hold)
		}
	}
	return holds, nil
}
