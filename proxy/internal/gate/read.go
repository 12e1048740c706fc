package gate

import (
	"context"
	"errors"
	"time"

	"countersign/proxy/internal/audit"
	"countersign/proxy/internal/ledger"
	"countersign/proxy/internal/operation"
	"countersign/proxy/internal/policy/catalog"
	"countersign/proxy/internal/value/exactjson"
	"countersign/proxy/internal/value/problem"
)

// read answers a call that changes nothing. It cannot wait, so a hold refuses it.
func (p *pass) read(ctx context.Context) (Reply, error) {
	if err := p.decide(ctx); err != nil {
		return Reply{}, err
	}
	if len(p.holds) > 0 {
		return Reply{}, explained(nil, operation.Reasons(p.holds)...)
	}
	// A request of its own is paid for first, so that a refused call sends nothing.
	prepaid := p.tool.Send != nil && (p.task != nil || len(p.tool.Budgets) > 0)
	if prepaid {
		tx := p.gate.Ledger.Begin(p.Caller.Tenant)
		if err := commitRead(ctx, tx, p.chargeRead(tx, 0)); err != nil {
			return Reply{}, err
		}
	}
	if p.tool.Send != nil {
		if err := p.sendRead(ctx); err != nil {
			return Reply{}, err
		}
	}

	result := p.tool.Reply.Cut(p.loaded.body)
	tx := p.gate.Ledger.Begin(p.Caller.Tenant)
	var limits []operation.Limit
	if prepaid {
		limits = p.use().Task(0, p.size(result), p.gate.Ledger.Retention)
		tx.Charge(nil, limits...)
	} else {
		limits = p.chargeRead(tx, p.size(result))
	}
	record := tx.Record(p.record())
	record.Verdict, record.Status = audit.Allow, p.loaded.status
	if err := commitRead(ctx, tx, limits); err != nil {
		return Reply{}, err
	}
	return Reply{Status: finalStatus(p.loaded.status), Result: result}, nil
}

// size returns what a result counts for in the caller's task.
func (s *Session) size(result any) int64 {
	if s.Caller.Task == nil {
		return 0
	}
	return int64(len(exactjson.Encode(result)))
}

func (p *pass) chargeRead(tx *ledger.Tx, bytes int64) []operation.Limit {
	budgets := p.use().Limits()
	tx.Charge(nil, budgets...)
	return append(budgets, p.count(tx, bytes)...)
}

func commitRead(ctx context.Context, tx *ledger.Tx, limits []operation.Limit) error {
	err := tx.Commit(ctx)
	switch limit, full := fullLimit(err, limits); {
	case full && limit.Hold != nil:
		return explained(nil, limit.Reason)
	case full:
		return overLimit(limit)
	}
	return err
}

func (p *pass) sendRead(ctx context.Context) error {
	roots := catalog.With(p.roots, "now", exactjson.Int(p.now().UnixNano()))
	request, _, err := p.gate.build(p.tool.Send, roots, p.Caller.Tenant)
	if err != nil {
		return unbuildable(err)
	}
	began := time.Now()
	reply, err := p.gate.Upstreams.Read(ctx, p.Caller.Tenant, request)
	p.cost.upstreamCalls++
	p.cost.Upstream += time.Since(began)
	if err == nil {
		err = p.tool.Send.Check(roots, reply)
	}
	switch {
	case errors.Is(err, catalog.ErrMissing):
		return unexplained(string(problem.NotFound), nil)
	case err != nil:
		return upstreamUnavailable(err)
	}
	p.loaded = loaded{reply.Status, reply.Body}
	return nil
}
