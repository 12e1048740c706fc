package gate

import (
	"cmp"
	"context"
	"errors"
	"time"

	"countersign/proxy/internal/audit"
	"countersign/proxy/internal/identity"
	"countersign/proxy/internal/ledger"
	"countersign/proxy/internal/operation"
	"countersign/proxy/internal/policy/catalog"
	"countersign/proxy/internal/upstream"
	"countersign/proxy/internal/value/exactjson"
)

// An outcome that cannot be stored becomes unknown, so it is worth retrying the store for a
// moment.
const (
	storeTries = 4
	storePause = 50 * time.Millisecond
)

// send sends the stored request of an operation that this process has just claimed, and stores the
// outcome. It carries on if the caller hangs up. If the outcome cannot be stored, it returns the
// operation as the store last had it.
func (g *Gate) send(ctx context.Context, claimed placed, tool *catalog.Tool) *ledger.Entry {
	ctx, e := context.WithoutCancel(ctx), claimed.Entry
	attempt, began := e.Op.SendAttempts, time.Now()
	seen := g.deliver(ctx, e.Op, tool)
	took := time.Since(began)
	if claimed.breaker != nil { // a resend has none, because it cannot add an unknown operation
		defer claimed.breaker.report(ctx, seen.Verdict)
	}

	corrected := false
	observe := func(tx *ledger.Tx, op *operation.Operation) error {
		source := "reply"
		if corrected = op.Sent(attempt, seen, tx.Now()); corrected {
			source = audit.Correction
			tx.Charge(op, op.Owed(tool.Rules, tx.Now())...)
		}
		tx.Record(g.observation(op, source, seen)).Timings.Upstream = took
		if op.Caller.Task != nil && seen.Result != nil {
			// The write has happened, so its result is counted even if that exceeds the limit.
			use, size := operation.Use{Caller: &op.Caller, Now: tx.Now()}, int64(len(exactjson.Encode(seen.Result)))
			for _, limit := range use.Task(0, size, g.Ledger.Retention()) {
				limit.Lift()
				tx.Charge(nil, limit)
			}
		}
		return nil
	}
	for try := 1; ; try++ {
		var err error
		if e, err = g.Ledger.Update(ctx, e, observe); err == nil {
			if corrected {
				g.Log.Error("an operation that was called failed may have taken effect; check whether it was also done again",
					"operation_id", e.Op.ID, "tenant", e.Op.Caller.Tenant, "state", e.Op.State, "reference", e.Op.Reference)
			}
			return e
		}
		if try == storeTries {
			g.Log.Error("the outcome of a send could not be stored",
				"operation_id", e.Op.ID, "outcome", seen.Verdict, "reference", seen.Reference, "error", err)
			return e
		}
		time.Sleep(storePause << (try - 1))
	}
}

func (g *Gate) deliver(ctx context.Context, op *operation.Operation, tool *catalog.Tool) operation.Observation {
	// A process that was frozen beyond SendBy must not send, because others may have concluded by
	// now that nothing was sent.
	request, roots := upstream.Request(op.Request), g.sentRoots(op)
	purpose := identity.Purpose{Caller: &op.Caller, Tool: op.Tool, Operation: op.ID, Approvers: op.Approvers()}
	reply, err := g.Upstreams.Write(ctx, &request, tool.WriteHandling(purpose, roots), op.SendBy())
	switch {
	case errors.Is(err, upstream.ErrNotSent):
		return operation.Observation{Verdict: operation.SeenRetry, Note: err.Error()}
	case err != nil:
		return operation.Observation{Verdict: operation.SeenUnknown, Note: err.Error()}
	}
	return tool.Judge(roots, reply)
}

// sentRoots returns the variables for outcome and lookup expressions. They describe the operation
// as it was sent.
func (g *Gate) sentRoots(op *operation.Operation) exactjson.Object {
	about := exactjson.Object{"id": op.ID, "key": op.Key, "sent_at": exactjson.Int(op.SentAt.UnixNano())}
	if op.Reference != "" {
		about["reference"] = op.Reference
	}
	roots := exactjson.Object{
		"args": op.Args, "principal": op.Caller.Value(), "facts": op.Facts,
		"operation": about, "now": exactjson.Int(g.Ledger.Now().UnixNano()),
	}
	if op.Amount != nil {
		roots["amount"] = catalog.AmountValue(op.Amount)
	}
	return roots
}

// observation returns the audit record of what a reply, a lookup or a missed deadline showed.
func (g *Gate) observation(op *operation.Operation, source string, seen operation.Observation) *audit.Record {
	r := op.Record(audit.Observation)
	r.Action, r.Reasons, r.Detail, r.Status = source, []string{string(seen.Verdict)}, seen.Note, seen.Status
	if words := cmp.Or(seen.Reason, seen.Excerpt); words != "" {
		r.UpstreamReason = g.Masker.Mask(words)
	}
	if seen.Reference != "" {
		r.Reference = seen.Reference
	}
	return r
}
