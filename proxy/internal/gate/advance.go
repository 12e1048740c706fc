package gate

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"countersign/proxy/internal/audit"
	"countersign/proxy/internal/ledger"
	"countersign/proxy/internal/operation"
	"countersign/proxy/internal/policy/catalog"
	"countersign/proxy/internal/policy/engine"
	"countersign/proxy/internal/store"
	"countersign/proxy/internal/value/problem"
)

// Advance takes the next step of an operation that is due. Any number of
// workers may try at once: each step is one conditional commit, and one wins.
func (g *Gate) Advance(ctx context.Context, ref store.Ref) error {
	turn := g.turns.join(g.Config.Limits.TurnWait)
	defer turn.leave()
	return ledger.Retry(func() error {
		ctx, end := g.Memory.Lease(ctx, ref.Tenant)
		defer end()
		e, err := g.Ledger.Due(ctx, ref)
		if e == nil {
			return err
		}
		switch op, now := e.Op, g.Ledger.Now(); {
		case op.Due.IsZero() || now.Before(op.Due):
			return nil
		case op.Claimed:
			_, err = g.Ledger.Change(ctx, e, abandon)
		case op.AwaitsLookup():
			err = g.recoverRestored(ctx, e)
		case op.State.Unsent() && !now.Before(op.ExpiresAt) && op.Restored != nil:
			err = g.giveUpRestored(ctx, e)
		case op.State.Unsent() && !now.Before(op.ExpiresAt):
			_, err = g.Ledger.Change(ctx, e, expire)
		case op.State == operation.Queued:
			err = g.dispatch(ctx, e, turn)
		default:
			err = g.reconcile(ctx, e)
		}
		return err
	})
}

func abandon(tx *ledger.Tx, op *operation.Operation) error {
	op.Abandon(tx.Now())
	tx.Record(observation(op, "deadline", catalog.Observation{Verdict: catalog.Unknown, Note: "the sender did not report back"}))
	return nil
}

func expire(tx *ledger.Tx, op *operation.Operation) error {
	op.Expire(tx.Now())
	tx.Record(op.Record(audit.Change))
	return nil
}

// dispatch loads and decides a queued operation again, under the policy of now.
// The token's expiry changes nothing; its revocation does.
func (g *Gate) dispatch(ctx context.Context, e *ledger.Entry, turn *turn) error {
	op := e.Op
	s, err := g.sessionOf(ctx, &op.Caller, op.RequestID)
	switch {
	case problem.Is(err, problem.InvalidToken):
		_, err = g.Ledger.Change(ctx, e, ledger.InvalidateRevoked)
		return err
	case err != nil:
		return err
	}
	names := []string{op.Tool}
	if tool := s.Catalog.ToolCalled(op.ToolKey(), op.Tool); tool != nil {
		names = tool.AllNames()
	}
	if s.controls.Paused(ledger.Sending, names...) {
		_, err = g.postpone(ctx, e, waitPaused)
		return err
	}
	p := s.newPass(names[0])
	p.turn, p.recheck = turn, true
	placed, err := p.again(ctx, e)
	if asRefusal(err) != nil || (err == nil && placed.Op.State != operation.Queued) { // or it will be decided yet again
		defer p.shadow(ctx, names[0], op.ID, op.Args)
	}
	switch r := asRefusal(err); {
	case ctx.Err() != nil && err != nil:
		return ctx.Err()
	case r != nil && errors.Is(r.cause, engine.ErrTimeout):
		g.Log.Warn("a queued operation waits, because its policy ran out of time", "operation_id", op.ID, "error", r.cause)
		_, err = g.postpone(ctx, e, waitPolicy)
	case r != nil && r.transient:
		g.Log.Warn("a queued operation waits for its upstream", "operation_id", op.ID, "error", r.cause)
		_, err = g.postpone(ctx, e, string(problem.UpstreamUnavailable))
	case r != nil:
		err = p.invalidate(ctx, e, r)
	case err == nil && placed.Op.Claimed:
		g.send(ctx, placed, p.tool)
	}
	return err
}

// again takes a stored operation along the path that a new call takes.
func (p *pass) again(ctx context.Context, e *ledger.Entry) (*ledger.Entry, error) {
	switch op := e.Op; {
	case !p.gate.Verifier.Knows(p.Caller) || op.Environment != p.gate.Config.Environment:
		return nil, unexplained("no_longer_trusted", errors.New("its issuer, agent or environment has left the operator's file"))
	case p.tool != nil && p.tool.Risk == catalog.Read:
		return nil, unexplained("no_longer_a_write", nil)
	}
	if err := p.shape(ctx, e.Op.Args); err != nil {
		p.ruled(err)
		return nil, err
	}
	p.stripped = e.Op.Stripped
	if err := p.decide(ctx); err != nil {
		return nil, err
	}
	if revived, err := p.revived(ctx, e.Op.Replaces); err != nil {
		return nil, err
	} else if revived != nil {
		return nil, explained(fmt.Errorf("%s did the same, and has not failed after all", revived.Op.ID), string(problem.Duplicate))
	}
	p.holds = append(p.holds, e.Op.RestoredHolds(p.tool)...)
	return p.place(ctx, e, nil)
}

func (p *pass) invalidate(ctx context.Context, e *ledger.Entry, r *refusal) error {
	_, err := p.gate.Ledger.Change(ctx, e, func(tx *ledger.Tx, op *operation.Operation) error {
		// The requester reads the timeline too, so it says no more than the agent is told.
		err := op.Invalidate(r.told.Reasons, strings.Join(r.told.Reasons, ", "), tx.Now())
		op.Stamp(tx.Record(r.describe(p.record())))
		return err
	})
	return err
}

func (g *Gate) postpone(ctx context.Context, e *ledger.Entry, why string) (*ledger.Entry, error) {
	return g.Ledger.Change(ctx, e, func(tx *ledger.Tx, op *operation.Operation) error {
		op.Postpone(why, tx.Now())
		return nil
	})
}
