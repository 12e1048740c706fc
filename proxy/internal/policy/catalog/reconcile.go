package catalog

import (
	"errors"
	"time"

	"countersign/proxy/internal/operation"
	"countersign/proxy/internal/policy/engine"
	"countersign/proxy/internal/upstream"
	"countersign/proxy/internal/value/exactjson"
)

// Reconcile says how to find out the outcome of a write that is pending or unknown.
type Reconcile struct {
	Lookup *Lookup `yaml:"lookup"`
	Resend *struct {
		Within time.Duration `yaml:"within,required"`
	} `yaml:"resend"`
	Webhook *struct {
		Operation *Template  `yaml:"operation,required"`
		Ignore    *Condition `yaml:"ignore"`
	} `yaml:"webhook"`
	Watch time.Duration `yaml:"watch"`
}

// Lookup is a read that searches the shop for a write, during reconciliation.
type Lookup struct {
	Request
	Find        *Template     `yaml:"find"`
	After       time.Duration `yaml:"after"`
	AbsentAfter time.Duration `yaml:"absent_after"`
	Complete    *Condition    `yaml:"complete"`
}

func (c *compiler) compileReconcile(t *Tool) {
	r, at := &t.Reconcile, t.At.Key("reconcile")
	if l := r.Lookup; l != nil {
		c.compileRequest(&l.Request, t.sentRoots(), false)
		c.compileTemplate(l.Find, withResponse(t.sentRoots()))
		c.compileConditions(withResponse(t.sentRoots()), l.Complete)
		if l.AbsentAfter != 0 || l.Complete != nil {
			l.At.Require("absent_after", "complete", "find")
		}
		if l.Find == nil && !Mentions(l.Refs(), "operation") {
			l.At.Errorf(`needs "find", or a request that names the operation, to tell this write from others`)
		} else if l.Find == nil && t.Outcome.Succeeded == nil {
			l.At.Errorf(`needs "find", or an "outcome" with "succeeded"; otherwise a reply that lists nothing would count as success`)
		}
	} else if r.Webhook != nil || r.Watch != 0 {
		at.Errorf(`"webhook" and "watch" only trigger lookups, so they need a "lookup"`)
	}
	if r.Webhook != nil {
		c.compileTemplate(r.Webhook.Operation, engine.Roots{"event": nil})
		c.compileConditions(engine.Roots{"event": nil}, r.Webhook.Ignore)
	}
	if r.Resend != nil && t.Send != nil && !Mentions(t.Send.Refs(), "operation", "key") {
		at.Key("resend").Errorf("the request carries no ${operation.key}, so sending it again would do it twice")
	}
}

// JudgeLookup decides the outcome of a write from a lookup's reply. A reply without a match gives
// SeenAbsent only if `complete` is true. Even then, the caller must check that the lookup began at
// least `absent_after` after the send.
func (t *Tool) JudgeLookup(roots exactjson.Object, reply *upstream.Response) operation.Observation {
	l := t.Reconcile.Lookup
	roots = With(roots, "response", reply.Value())
	if err := l.check(roots, reply); err != nil {
		seen := unknown(reply, err)
		if errors.Is(err, ErrMissing) && l.Find == nil { // the lookup asked for this operation directly
			seen.Search = operation.NoMatch
		}
		return seen
	}
	matches, err := find(l.Find, roots, reply)
	if err != nil {
		return unknown(reply, err)
	}
	seen := t.judgeMatches(roots, reply, matches)
	complete, _ := l.Complete.isTrue(roots)
	switch surprise := l.surprise(reply); {
	case len(matches) > 0:
		seen.Search = operation.Match
	case surprise != nil:
		seen = unknown(reply, surprise)
	case complete:
		seen = operation.Observation{Verdict: operation.SeenAbsent, Status: reply.Status, Search: operation.NoMatch}
	case l.Complete == nil:
		seen.Search = operation.NoMatch
	default:
		seen.Search = operation.Incomplete
	}
	return seen
}

// OperationOf returns the id of the operation that a provider's event is about, or "".
func (t *Tool) OperationOf(event any) string {
	if t.Reconcile.Webhook == nil {
		return ""
	}
	id, _ := t.Reconcile.Webhook.Operation.Text(exactjson.Object{"event": event})
	return id
}

// Ignores reports whether an upstream's event can be dropped. It can if `webhook.ignore` matches it
// in every tool that has a webhook on that upstream. In doubt the answer is false, so that a person
// sees the event.
func (c *Catalog) Ignores(upstream string, event any) bool {
	ignored := false
	for _, t := range c.Tools {
		if hook := t.Reconcile.Webhook; hook != nil && t.Send.Upstream == upstream {
			if ignored, _ = hook.Ignore.isTrue(exactjson.Object{"event": event}); !ignored {
				return false
			}
		}
	}
	return ignored
}
