package gate

import (
	"context"

	"countersign/proxy/internal/audit"
	"countersign/proxy/internal/ledger"
	"countersign/proxy/internal/operation"
	"countersign/proxy/internal/policy/catalog"
)

// recoverRestored looks up an unsent operation that came from a backup. It may have been sent
// after the backup was made, and then it must not be sent again.
func (g *Gate) recoverRestored(ctx context.Context, e *ledger.Entry) error {
	tool, err := g.toolOf(ctx, e.Op)
	if err != nil {
		return err
	}
	lookup := tool.Reconcile.Lookup
	if lookup == nil {
		_, err = g.Ledger.Change(ctx, e, func(tx *ledger.Tx, op *operation.Operation) error { return askPerson(tx, op, tool) })
		return err
	}
	if from := e.Op.Restored.At.Add(lookup.After); g.Ledger.Now().Before(from) {
		_, err = g.Ledger.Change(ctx, e, func(tx *ledger.Tx, op *operation.Operation) error {
			op.Due = from
			return nil
		})
		return err
	}
	asSent := e.Op.Clone()
	asSent.SentAt = asSent.CreatedAt // the earliest time at which it can have been sent
	seen := g.lookUp(ctx, asSent, tool)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	_, err = g.Ledger.Change(ctx, e, func(tx *ledger.Tx, op *operation.Operation) error {
		switch {
		case seen.Search == operation.Match:
			op.MayHaveBeenSent(seen, tx.Now())
			tx.Charge(op, op.Owed(tool.Rules, tx.Now())...)
		case seen.Search == operation.NoMatch:
			op.NeverSent(tx.Now())
			seen.Verdict, seen.Note = operation.SeenAbsent, "it was not sent after the backup was made"
		case seen.Search == operation.Incomplete || !op.LookAgain(seen.RetryAt, tx.Now()):
			return askPerson(tx, op, tool)
		}
		tx.Record(g.observation(op, "lookup", seen))
		return nil
	})
	return err
}

func askPerson(tx *ledger.Tx, op *operation.Operation, tool *catalog.Tool) error {
	op.AskPerson(tool.Rules, tx.Now())
	tx.Record(op.Record(audit.Change)).Reasons = op.Reasons
	return nil
}

// giveUpRestored makes a restored operation unknown when nobody has decided about it in time.
// Calling it expired would say that it was never sent.
func (g *Gate) giveUpRestored(ctx context.Context, e *ledger.Entry) error {
	tool, err := g.toolOf(ctx, e.Op)
	if err != nil {
		return err
	}
	_, err = g.Ledger.Change(ctx, e, func(tx *ledger.Tx, op *operation.Operation) error {
		seen := operation.Observation{Verdict: operation.SeenUnknown, Note: "nobody decided whether it was sent after the backup was made"}
		op.MayHaveBeenSent(seen, tx.Now())
		tx.Charge(op, op.Owed(tool.Rules, tx.Now())...)
		tx.Record(g.observation(op, "deadline", seen))
		return nil
	})
	return err
}
