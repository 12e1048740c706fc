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

// read answers an allowed call that changes nothing. A read cannot wait for a
// person, so anything that would hold a write refuses a read.
func (a *attempt) read(ctx context.Context, found *findings) (Reply, error) {
	if len(found.holds) > 0 {
		return Reply{}, explained(nil, operation.Reasons(found.holds)...)
	}
	// A read with its own `send` is charged first, so that a call which exceeds a limit sends nothing.
	prepaid := a.tool.Send != nil && (found.task != nil || len(a.tool.Budgets) > 0)
	if prepaid {
		tx := a.gate.Ledger.Begin(a.Caller.Tenant)
		if err := commitRead(ctx, tx, a.chargeRead(tx, found, 0)); err != nil {
			return Reply{}, err
		}
	}
	result, status, err := a.resultOfRead(ctx, found)
	if err != nil {
		return Reply{}, err
	}

	tx := a.gate.Ledger.Begin(a.Caller.Tenant)
	var limits []operation.Limit
	if prepaid {
		limits = a.use(found).Task(0, a.size(result), a.gate.Ledger.Retention())
		tx.Charge(nil, limits...)
	} else {
		limits = a.chargeRead(tx, found, a.size(result))
	}
	record := tx.Record(a.record(found))
	record.Verdict, record.Status = audit.Allow, status
	if err := commitRead(ctx, tx, limits); err != nil {
		return Reply{}, err
	}
	return Reply{Status: finalStatus(status), Result: result}, nil
}

// size returns how many bytes a result adds to the caller's task.
func (s *Session) size(result any) int64 {
	if s.Caller.Task == nil {
		return 0
	}
	return int64(len(exactjson.Encode(result)))
}

func (a *attempt) chargeRead(tx *ledger.Tx, found *findings, bytes int64) []operation.Limit {
	budgets := a.use(found).Limits()
	tx.Charge(nil, budgets...)
	return append(budgets, a.chargeTask(tx, found, bytes)...)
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

// resultOfRead returns what the agent may see of the reply to the tool's `send`, or else to its last load.
func (a *attempt) resultOfRead(ctx context.Context, found *findings) (result any, status int, err error) {
	if a.tool.Send == nil {
		return a.tool.Reply.Cut(found.lastReply.body), found.lastReply.status, nil
	}
	roots := found.roots()
	roots["now"] = exactjson.Int(a.now().UnixNano())
	request, _, err := a.tool.Send.BuildFor(a.gate.Upstreams, a.Caller.Tenant, roots)
	if err != nil {
		return nil, 0, unbuildable(err)
	}
	began := time.Now()
	reply, err := a.gate.Upstreams.Read(ctx, request, a.tool.Send.Handling(a.purpose(), roots, a.tool.Send.Used))
	a.job.upstreamCalls++
	a.job.timings.Upstream += time.Since(began)
	if err == nil {
		result, err = a.tool.Result(roots, reply)
	}
	switch {
	case errors.Is(err, catalog.ErrMissing):
		return nil, 0, unexplained(string(problem.NotFound), nil)
	case err != nil:
		return nil, 0, upstreamUnavailable(err)
	}
	return result, reply.Status, nil
}
