package gate

import (
	"context"
	"errors"
	"strings"

	"countersign/proxy/internal/audit"
	"countersign/proxy/internal/operation"
	"countersign/proxy/internal/value/memory"
	"countersign/proxy/internal/value/problem"
)

const outsideTask = "outside_task"

// refusal is a "no" with both of its faces: what the caller is told, and the
// true reasons, which go to the audit.
type refusal struct {
	told      *problem.Problem
	reasons   []string
	cause     error // never quotes an argument or a fact
	transient bool  // a queued operation should wait, not end
}

func (r *refusal) Error() string { return strings.Join(r.reasons, ", ") }
func (r *refusal) Unwrap() error { return r.told }

// unexplained is the one reply for a caller without a grant. "Not yours", "not
// there" and a failure that depends on a resource's content all look like this.
func unexplained(reason string, cause error) *refusal {
	return &refusal{told: problem.New(problem.Denied, "This call is not allowed."), reasons: []string{reason}, cause: cause}
}

// explained is for a caller who has a grant.
func explained(cause error, reasons ...string) *refusal {
	told := problem.New(problem.Denied, "This call is not allowed: %s.", strings.Join(reasons, ", "))
	told.Reasons = reasons
	return &refusal{told: told, reasons: reasons, cause: cause}
}

func overLimit(limit operation.Limit) *refusal {
	told := problem.New(problem.OverLimit, "This call is past a limit: %s. Nothing was done.", limit.Reason)
	told.Reasons = []string{limit.Reason}
	return &refusal{told: told, reasons: told.Reasons}
}

func upstreamUnavailable(cause error) *refusal {
	if errors.Is(cause, memory.ErrFull) { // the shop has answered, and the gateway had no room for it
		return &refusal{told: memory.ErrFull, reasons: memory.ErrFull.Reasons, cause: cause, transient: true}
	}
	told := problem.New(problem.UpstreamUnavailable, "The shop gave no usable answer. Nothing was done; try again later.")
	return &refusal{told: told, reasons: []string{string(told.Code)}, cause: cause, transient: true}
}

// asRefusal returns nil for an error that is the gateway's own failure.
func asRefusal(err error) *refusal {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r
	}
	if told, ok := errors.AsType[*problem.Problem](err); ok && told.Code != problem.Unavailable {
		return &refusal{told: told, reasons: []string{string(told.Code)}}
	}
	return nil
}

func (r *refusal) describe(record *audit.Record) *audit.Record {
	record.Verdict, record.Code, record.Reasons = audit.Deny, string(r.told.Code), r.reasons
	if r.cause != nil {
		record.Detail = r.cause.Error()
	}
	return record
}

// Refuse audits a request that a door could not turn into a Call, and returns
// the error to answer with.
func (s *Session) Refuse(ctx context.Context, tool string, err error) error {
	return s.newAttempt(&job{}, tool).refuse(ctx, &findings{}, err)
}

// refuse answers only once the refusal's record is durable.
func (a *attempt) refuse(ctx context.Context, found *findings, err error) error {
	r := asRefusal(err)
	if r == nil {
		return err
	}
	if err := a.gate.Ledger.Audit(ctx, r.describe(a.record(found))); err != nil {
		return err
	}
	return r.told
}
