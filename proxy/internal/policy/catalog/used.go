package catalog

import (
	"slices"

	"countersign/proxy/internal/value/exactjson"
)

// A shop's reply is often far larger than the part of it that is used. This file works out which
// parts of each reply an expression or `reply` can read, so that only those parts are decoded.

func (c *compiler) selectUsedParts() {
	if c.Policy.RulesReadRoots() {
		return // a rule can then see any part of a reply
	}
	for _, t := range c.Tools {
		for i, load := range t.Loads {
			if load.Resource == nil {
				continue
			}
			load.Used = load.Resource.Fetch.used(load.Resource.Facts.Refs())
			if t.Send == nil && i == len(t.Loads)-1 {
				load.Used.Merge(&t.Reply.paths)
			}
		}
		switch {
		case t.Send == nil:
		case t.Outcome == nil:
			t.Send.Used = t.Send.used(nil)
			t.Send.Used.Merge(&t.Reply.paths)
		default:
			t.Send.Used = t.usedForOutcome(t.Send, t.Outcome.Find, t.Outcome.Retry, t.Outcome.Refused)
			if l := t.Reconcile.Lookup; l != nil {
				l.Used = t.usedForOutcome(&l.Request, l.Find, l.Complete)
			}
		}
	}
}

// used returns the parts of the reply's body that refs and the request's own conditions read.
func (r *Request) used(refs [][]string) *exactjson.Selection {
	used := &exactjson.Selection{}
	if r.GraphQL != nil {
		used.Add("errors")
	}
	for _, ref := range slices.Concat(refs, r.OK.refs(), r.Missing.refs()) {
		if ref[0] == "response" && (len(ref) == 1 || ref[1] == "body") {
			used.Add(ref[min(len(ref), 2):]...)
		}
	}
	return used
}

func (t *Tool) usedForOutcome(r *Request, find *Template, conditions ...*Condition) *exactjson.Selection {
	o := t.Outcome
	refs := slices.Concat(find.Refs(), o.Reference.Refs())
	for _, condition := range append(conditions, o.Succeeded, o.Pending, o.Failed) {
		refs = append(refs, condition.refs()...)
	}
	used := r.used(refs)
	if find == nil { // the result is the body itself
		used.Merge(&t.Reply.paths)
		for _, ref := range refs {
			if ref[0] == "result" {
				used.Add(ref[1:]...)
			}
		}
	}
	return used
}
