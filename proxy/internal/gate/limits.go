package gate

import (
	"context"
	"errors"
	"slices"

	"countersign/proxy/internal/ledger"
	"countersign/proxy/internal/operation"
	"countersign/proxy/internal/store"
)

// probe reads the counters, and returns a hold for each limit that the call would
// exceed. It also lifts those limits, because the call is sent only if a person
// approves exceeding them.
func (s *Session) probe(ctx context.Context, limits []operation.Limit) ([]operation.Hold, error) {
	if len(limits) == 0 {
		return nil, nil
	}
	counters := make([]string, len(limits))
	for i, limit := range limits {
		counters[i] = limit.Counter
	}
	used, err := s.gate.Ledger.Used(ctx, s.Caller.Tenant, counters...)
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

// chargeTask adds the call and the bytes of its result to the caller's task, if
// there is one. It returns the task's limits.
func (a *attempt) chargeTask(tx *ledger.Tx, found *findings, bytes int64) []operation.Limit {
	if found.task == nil {
		return nil
	}
	tx.Call(found.task, a.tool.StoredAs(), a.RequestID)
	limits := a.use(found).Task(1, bytes, a.gate.Ledger.Retention())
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
