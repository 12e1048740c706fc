package gate

import (
	"context"
	"errors"
	"slices"
	"time"

	"countersign/proxy/internal/audit"
	"countersign/proxy/internal/ledger"
	"countersign/proxy/internal/operation"
	"countersign/proxy/internal/policy/catalog"
	"countersign/proxy/internal/store"
	"countersign/proxy/internal/upstream"
	"countersign/proxy/internal/value/exactjson"
	"countersign/proxy/internal/value/problem"
)

// Why a queued operation waits.
const (
	waitPaused = "paused"
	waitTurn   = "waiting_for_turn"
	waitPolicy = "policy_timeout"
)

// write turns a call into an operation, and sends it if it needs nobody.
func (p *pass) write(ctx context.Context, idempotencyKey string) (*ledger.Entry, error) {
	claims := p.claimsOf(idempotencyKey)
	e, err := p.earlier(ctx, claims)
	if err != nil {
		return nil, err
	}
	if e != nil { // a repeat waits for the upstream, as the first call does
		p.turn.leave()
		return p.await(ctx, e, e.Op.Deadline.Sub(p.now()), func(op *operation.Operation) bool { return op.State != operation.Sending }), nil
	}
	if p.controls.Paused(ledger.Proposals, p.tool.AllNames()...) {
		return nil, problem.New(problem.Paused, "An operator has paused this tool. Nothing was done; try again later.")
	}
	if err = p.decide(ctx); claims.taken && p.granted() {
		err = duplicate("")
	}
	if err == nil {
		op := operation.New(p.Caller, p.tool, p.gate.Config.Environment, p.RequestID, p.now())
		op.Stripped = p.stripped
		e, err = p.place(ctx, ledger.NewEntry(op), claims)
	}
	if asRefusal(err) != nil && p.overtaken(ctx, claims) {
		return nil, store.ErrConflict
	}
	if err != nil || !e.Op.Claimed {
		return e, err
	}
	return p.gate.send(ctx, e, p.tool), nil
}

// placement is a decided write on its way into the store.
type placement struct {
	*pass
	entry    *ledger.Entry
	claims   *claims // nil for an operation that is already stored
	proposal *operation.Proposal
	timeout  time.Duration
}

// place stores a granted write, new or queued, as held, queued or claimed.
func (p *pass) place(ctx context.Context, e *ledger.Entry, claims *claims) (*ledger.Entry, error) {
	pl := &placement{pass: p, entry: e, claims: claims}
	if err := pl.propose(); err != nil {
		return nil, unbuildable(err)
	}
	// A call that can go at once leaves its limits to the commit, and reads the
	// counters only if that fails.
	probe := len(p.holds)+len(e.Op.Holds) > 0
	for range maxAttempts {
		placed, err := pl.try(ctx, probe)
		if _, full := errors.AsType[*store.FullError](err); !full {
			return placed, err
		}
		probe = true
	}
	return nil, store.ErrConflict
}

func unbuildable(err error) error {
	if errors.Is(err, upstream.ErrNoAccount) {
		return unexplained("no_account", err)
	}
	return explained(err, "request_error")
}

// propose builds the request that would be sent, anew from arguments and facts.
func (pl *placement) propose() error {
	op, tool := pl.entry.Op, pl.tool
	roots := catalog.With(pl.roots, "operation", exactjson.Object{"id": op.ID, "key": op.Key})
	request, destination, err := pl.gate.build(tool.Send, roots, pl.Caller.Tenant)
	if err != nil {
		return err
	}
	facts := roots["facts"].(exactjson.Object)
	pl.timeout, pl.proposal = destination.Timeout, &operation.Proposal{
		Policy: pl.Catalog.Version, Grants: pl.decision.Grants, Args: pl.args, Facts: facts, Reviewed: tool.Reviewed(facts),
		Resources: resourcesIn(tool, facts), Amount: pl.amount, Request: *request, Account: destination.Header, Terms: operation.TermsOf(tool),
	}
	if pl.lock != nil {
		pl.proposal.Lock = pl.resource
	}
	pl.proposal.Summary, err = tool.Summary(roots)
	return err
}

// try chooses the next state and commits it. A *store.FullError means that a
// limit which can be approved past is full.
func (pl *placement) try(ctx context.Context, probe bool) (*ledger.Entry, error) {
	limits, holds := pl.use().Limits(), pl.holds
	wait := ""
	if pl.controls.Paused(ledger.Sending, pl.tool.AllNames()...) {
		wait = waitPaused
	}
	if probe || wait != "" {
		over, err := pl.probe(ctx, limits)
		if err != nil {
			return nil, err
		}
		holds = slices.Concat(holds, over)
	}
	if holds = pl.entry.Op.Needs(pl.proposal, holds); len(holds) > 0 {
		return pl.hold(ctx, holds)
	}
	if wait == "" && pl.lock != nil {
		switch pl.turn.take(ctx, pl.gate.Ledger, pl.Caller.Tenant, pl.resource, pl.lock) {
		case afterWaiting:
			return nil, store.ErrConflict // the write before this one has changed the facts
		case notYet:
			wait = waitTurn
		}
	}
	if wait != "" {
		return pl.queue(ctx, wait)
	}
	return pl.claim(ctx, limits)
}

func (pl *placement) hold(ctx context.Context, holds []operation.Hold) (*ledger.Entry, error) {
	if slices.ContainsFunc(holds, func(h operation.Hold) bool { return !h.Answerable() }) {
		return nil, explained(errors.New("the tool states no approval that fits"), operation.Reasons(holds)...)
	}
	open := pl.use().OpenHold(pl.gate.Config.Limits.OpenHolds)
	if pl.entry.Op.WasHeld {
		open.Lift() // the agent is not to blame for a second hold
	}
	return pl.commit(ctx, audit.Hold, []operation.Limit{open}, func(tx *ledger.Tx, op *operation.Operation) { op.Hold(pl.proposal, holds, tx.Now()) })
}

func (pl *placement) queue(ctx context.Context, why string) (*ledger.Entry, error) {
	if pl.entry.Stored() {
		return pl.gate.postpone(ctx, pl.entry, why)
	}
	room := pl.use().Queued(pl.gate.Config.Limits.QueuedCalls)
	return pl.commit(ctx, audit.Allow, room, func(tx *ledger.Tx, op *operation.Operation) { op.Queue(pl.proposal, why, tx.Now()) })
}

// claim makes this process the one that sends. After this commit a crash leaves
// an unknown outcome, never a second send.
func (pl *placement) claim(ctx context.Context, limits []operation.Limit) (*ledger.Entry, error) {
	return pl.commit(ctx, audit.Allow, limits, func(tx *ledger.Tx, op *operation.Operation) { op.Claim(pl.proposal, pl.timeout, tx.Now()) })
}

// commit stores a step together with all that it depends on and is charged to.
func (pl *placement) commit(ctx context.Context, verdict string, limits []operation.Limit, step func(*ledger.Tx, *operation.Operation)) (*ledger.Entry, error) {
	draft, tx := pl.entry.Draft(), pl.gate.Ledger.Begin(pl.Caller.Tenant)
	op := draft.Op
	if draft.Stored() && !tx.Now().Before(op.ExpiresAt) {
		return nil, store.ErrConflict // it ran out while its facts were loading
	}
	step(tx, op)
	tx.Charge(op, limits...)
	pl.controls.Unchanged(tx)
	for _, replaced := range pl.replaced {
		replaced.Unchanged(tx)
	}
	if pl.lock != nil && pl.tool.Lock.Resource.Keyless {
		tx.NoteLatest(op)
	}
	if !draft.Stored() {
		pl.claims.take(tx, op, pl.replaced)
		limits = append(limits, pl.count(tx, 0)...)
	} else if pl.task != nil {
		pl.task.Unchanged(tx)
	}
	if approval := pl.tool.Approval; approval != nil {
		op.Show(approval.Role)
	}
	record := tx.Record(pl.record())
	record.Verdict, record.Reasons = verdict, op.Reasons
	op.Stamp(record)
	if op.Claimed {
		tx.Record(op.Record(audit.Send))
		tx.Save(draft, pl.lock)
	} else {
		tx.Save(draft, nil)
	}

	err := tx.Commit(ctx)
	if limit, full := fullLimit(err, limits); full && limit.Hold == nil {
		return nil, overLimit(limit)
	}
	if errors.Is(err, ledger.ErrInDoubt) {
		pl.gate.Log.Error("an operation may or may not be stored", "operation_id", op.ID, "error", err)
		return nil, &problem.Problem{Code: problem.Unavailable, OperationID: op.ID,
			Detail: "The gateway could not confirm that it stored this call. To learn whether it did, repeat the call unchanged or ask for this operation."}
	}
	return draft, err
}
