package gate

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"countersign/proxy/internal/audit"
	"countersign/proxy/internal/ledger"
	"countersign/proxy/internal/operation"
	"countersign/proxy/internal/store"
	"countersign/proxy/internal/value/exactjson"
	"countersign/proxy/internal/value/problem"
)

// The kinds of claim, in the order in which they are asked.
const (
	byKey    = "key/"    // Idempotency-Key: a caller's, for a tool
	byValues = "unique/" // unique_by: a tenant's, for a tool
	byRecent = "recent/" // with neither: the same arguments again, soon
)

// maxReplaced bounds the presumed failures that one operation keeps an eye on.
const maxReplaced = 16

// claims are the names under which a write would be found again.
type claims struct {
	names []claimName
	docs  []*ledger.Doc[ledger.DedupeEntry] // one for each name
	mine  ledger.DedupeEntry
	// taken means that another caller has the `unique_by` values. Only a caller
	// with a grant may learn that.
	taken bool
}

type claimName struct {
	kind, key string
	lookOnly  bool // an earlier operation may have it, and a new one does not take it
}

// claimsOf compares ids as text, so that 42 is "42" whatever the schema says
// today. Older releases compared them with their types. So a claim is also taken
// as it was given, and is looked for as they might have spelt it.
func (p *pass) claimsOf(idempotencyKey string) *claims {
	c := &claims{mine: ledger.DedupeEntry{Caller: p.Caller.Caller(), Args: exactjson.Key(p.args)}}
	add := func(kind string, lookOnly bool, parts ...any) {
		key := kind + exactjson.Key(p.tool.StoredAs(), parts)
		if !slices.ContainsFunc(c.names, func(name claimName) bool { return name.key == key }) {
			c.names = append(c.names, claimName{kind, key, lookOnly})
		}
	}
	if idempotencyKey != "" {
		add(byKey, false, c.mine.Caller, idempotencyKey)
	}
	if values := p.tool.Identity(p.args); values != nil {
		add(byValues, false, values...)
		add(byValues, false, exactjson.NumbersAsText(values).([]any)...)
		for _, spelling := range spellings(values) {
			add(byValues, true, spelling...)
		}
	}
	if len(c.names) == 0 {
		add(byRecent, false, c.mine.Caller, c.mine.Args)
		add(byRecent, false, c.mine.Caller, exactjson.Key(exactjson.NumbersAsText(p.args)))
	}
	return c
}

// spellings returns the lists that differ from values only in which numbers are
// written as text. It varies the first four numbers.
func spellings(values []any) [][]any {
	all := [][]any{values}
	for i, value := range values {
		text, _ := exactjson.Text(value)
		if number, ok := exactjson.Number(text); !ok || string(number) != text || len(all) == 1<<4 {
			continue
		}
		var other any = text
		if value == other {
			other = json.Number(text)
		}
		for _, spelling := range all {
			all = append(all, slices.Replace(slices.Clone(spelling), i, i+1, other))
		}
	}
	return all[1:]
}

func (c *claims) read(ctx context.Context, l *ledger.Ledger, tenant string) ([]*ledger.Doc[ledger.DedupeEntry], error) {
	keys := make([]string, len(c.names))
	for i, name := range c.names {
		keys[i] = name.key
	}
	return ledger.GetAll[ledger.DedupeEntry](ctx, l, tenant, keys...)
}

// earlier returns the operation that this call repeats, or nil. It loads nothing
// from the shop.
func (p *pass) earlier(ctx context.Context, c *claims) (e *ledger.Entry, err error) {
	if c.docs, err = c.read(ctx, p.gate.Ledger, p.Caller.Tenant); err != nil {
		return nil, err
	}
	for i, doc := range c.docs {
		kind := c.names[i].kind
		switch e, err = p.holder(ctx, kind, doc.Value.Operation); {
		case err != nil:
			return nil, err
		case e == nil:
		case e.Op.Caller.Caller() != c.mine.Caller:
			c.taken = true
		case !p.withinTask(e.Op):
			return nil, unexplained(outsideTask, nil)
		case doc.Value == c.naming(e.Op), exactjson.Equal(exactjson.NumbersAsText(e.Op.Args), exactjson.NumbersAsText(p.args)):
			return e, p.noteRepeat(ctx, e.Op, c, i)
		case kind == byKey:
			return nil, &problem.Problem{Code: problem.KeyReused, OperationID: e.Op.ID, Detail: "This Idempotency-Key was used with other arguments."}
		default:
			return nil, duplicate(e.Op.ID)
		}
	}
	return nil, nil
}

// naming returns this call's claim to an operation.
func (c *claims) naming(op *operation.Operation) ledger.DedupeEntry {
	return ledger.DedupeEntry{Operation: op.ID, Caller: c.mine.Caller, Args: c.mine.Args}
}

// holder returns the operation that still has a claim, given the one that took it last; or nil.
func (p *pass) holder(ctx context.Context, kind, id string) (*ledger.Entry, error) {
	e, err := p.gate.Ledger.Operation(ctx, p.Caller.Tenant, id)
	switch {
	case e == nil:
		return nil, err
	case kind == byValues && !e.Op.BlocksDuplicates(p.now()):
		return p.revived(ctx, append(slices.Clone(e.Op.Replaces), id))
	case kind == byRecent && !e.Op.Recent(p.now()):
		return nil, nil
	case kind == byRecent && e.Op.State.Final():
		// Home, Work and Home again are three writes, however quickly they come.
		if followed, err := p.gate.Ledger.Followed(ctx, e.Op); followed || err != nil {
			return nil, err
		}
	}
	return e, nil
}

// revived looks at earlier operations with this call's `unique_by` values that
// were called failed. It returns one that a late sender has since corrected, or
// nil. Those that could yet be corrected are kept in p.replaced.
func (p *pass) revived(ctx context.Context, ids []string) (*ledger.Entry, error) {
	for _, id := range ids {
		switch e, err := p.gate.Ledger.Operation(ctx, p.Caller.Tenant, id); {
		case err != nil:
			return nil, err
		case e == nil:
		case e.Op.BlocksDuplicates(p.now()):
			return e, nil
		case e.Op.Presumed && !slices.ContainsFunc(p.replaced, func(kept *ledger.Entry) bool { return kept.Op.ID == id }):
			p.replaced = append(p.replaced, e)
		}
	}
	return nil, nil
}

func duplicate(operationID string) error {
	return &problem.Problem{Code: problem.Duplicate, OperationID: operationID, Detail: "This has already been asked for, in another call. Nothing new was done."}
}

// noteRepeat audits a repeat. A new key that led to the operation through its
// `unique_by` values is tied to it, so that the key always gets the same answer.
func (p *pass) noteRepeat(ctx context.Context, op *operation.Operation, c *claims, found int) error {
	tx := p.gate.Ledger.Begin(p.Caller.Tenant)
	if found > 0 && c.names[0].kind == byKey {
		c.docs[0].Value = c.naming(op)
		c.docs[0].Put(tx, store.Put{Expires: time.Now().Add(p.gate.Ledger.Retention)})
	}
	record := tx.Record(p.record())
	record.Verdict = audit.Repeat
	op.Stamp(record)
	return tx.Commit(ctx)
}

// take claims every name in the commit that creates the operation.
func (c *claims) take(tx *ledger.Tx, op *operation.Operation, replaced []*ledger.Entry) {
	for i, doc := range c.docs {
		if c.names[i].lookOnly {
			doc.Unchanged(tx)
			continue
		}
		op.DedupeKeys, doc.Value = append(op.DedupeKeys, doc.Key), c.naming(op)
		doc.Put(tx, store.Put{})
	}
	for _, e := range replaced[max(len(replaced)-maxReplaced, 0):] {
		op.Replaces = append(op.Replaces, e.Op.ID)
	}
}

// overtaken reports whether a twin of this call has been stored since the claims
// were read. Then a refusal may rest on the twin's own effect, such as a balance
// that it has used, and the true answer is the twin's operation.
func (p *pass) overtaken(ctx context.Context, c *claims) bool {
	now, err := c.read(ctx, p.gate.Ledger, p.Caller.Tenant)
	return err == nil && !slices.EqualFunc(now, c.docs, func(a, b *ledger.Doc[ledger.DedupeEntry]) bool { return a.Version == b.Version })
}
