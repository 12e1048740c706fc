package identity

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"countersign/proxy/internal/value/exactjson"
)

// The types of authorization details (RFC 9396) that the gateway knows.
const (
	TaskType  = "countersign_task"
	SpendType = "countersign_spend"
)

const (
	maxTaskID = 128
	maxLimit  = 1<<52 - 1 // the largest value that a store's counters support
)

// Bounds are the limits in a token's authorization_details. In them, a nil list or limit means no
// restriction, while an empty list allows nothing.
type Bounds struct {
	Task  *Task  `json:"task,omitempty"`
	Spend *Spend `json:"spend,omitempty"`
}

// Task limits what one piece of work may use. A call outside these limits is refused.
type Task struct {
	ID        string              `json:"id"`
	Tools     []string            `json:"tools,omitzero"`
	Resources map[string][]string `json:"resources,omitzero"`
	MaxCalls  *int64              `json:"max_calls,omitzero"`
	MaxBytes  *int64              `json:"max_bytes,omitzero"`
}

// Spend limits what may be paid without a person's approval. A call outside these limits is held.
type Spend struct {
	Currency  string   `json:"currency"`
	MaxAmount *int64   `json:"max_amount,omitzero"`
	DailyCap  *int64   `json:"daily_cap,omitzero"`
	Payees    []string `json:"payees,omitzero"`
}

// AllowsTool reports whether the task allows a tool. A nil task allows every tool.
func (t *Task) AllowsTool(name string) bool { return t == nil || allows(t.Tools, name) }

// AllowsResource reports whether the task allows a resource. A nil task allows every resource.
func (t *Task) AllowsResource(kind, id string) bool { return t == nil || allows(t.Resources[kind], id) }

// Knows reports whether a payee may be paid without a person's approval.
func (s *Spend) Knows(payee string) bool { return allows(s.Payees, payee) }

func allows(list []string, name string) bool { return list == nil || slices.Contains(list, name) }

// ParseBounds reads authorization_details. An issuer's token may also contain details that are
// meant for other servers. If foreign is true, those are skipped, and otherwise they are an error.
func ParseBounds(details any, foreign bool) (Bounds, error) {
	var b Bounds
	list, ok := details.([]any)
	if !ok && details != nil {
		return b, errors.New("expected a JSON list")
	}
	for i, entry := range list {
		fields, _ := entry.(exactjson.Object)
		kind := fields["type"]
		fields = maps.Clone(fields)
		delete(fields, "type")
		var err error
		switch {
		case kind == TaskType && b.Task == nil:
			b.Task = new(Task)
			err = decodeDetail(fields, b.Task)
		case kind == SpendType && b.Spend == nil:
			b.Spend = new(Spend)
			err = decodeDetail(fields, b.Spend)
			b.Spend.Currency = strings.ToUpper(b.Spend.Currency)
		case kind == TaskType || kind == SpendType:
			err = fmt.Errorf("a token has at most one %s", kind)
		case !foreign:
			err = fmt.Errorf("the type must be %s or %s", TaskType, SpendType)
		}
		if err != nil {
			return b, fmt.Errorf("entry %d: %w", i+1, err)
		}
	}
	return b, nil
}

func decodeDetail(fields exactjson.Object, into any) error {
	for _, name := range []string{"max_calls", "max_bytes", "max_amount", "daily_cap"} {
		if fields[name] == nil {
			continue
		}
		text, _ := exactjson.Text(fields[name])
		number, _ := exactjson.Number(text)
		if n, err := number.Int64(); err != nil || n < 0 || n > maxLimit {
			return fmt.Errorf("%s must be a whole number from 0 to %d", name, int64(maxLimit))
		}
		fields[name] = number
	}
	err := json.Unmarshal(exactjson.Encode(fields), into, json.RejectUnknownMembers(true))
	failure, ok := errors.AsType[*json.SemanticError](err)
	switch {
	case ok && errors.Is(err, json.ErrUnknownName):
		return fmt.Errorf("%.40s is not a known field", failure.JSONPointer)
	case ok:
		return fmt.Errorf("%.80s has the wrong type", failure.JSONPointer)
	}
	return err
}

// Details returns the bounds in the form of authorization_details, or nil if there are none.
func (b Bounds) Details() []any {
	var details []any
	if b.Task != nil {
		details = append(details, struct {
			Type string `json:"type"`
			*Task
		}{TaskType, b.Task})
	}
	if b.Spend != nil {
		details = append(details, struct {
			Type string `json:"type"`
			*Spend
		}{SpendType, b.Spend})
	}
	return details
}

// Value returns the spend limit as policies see it.
func (s *Spend) Value() exactjson.Object {
	if s == nil {
		return nil
	}
	value := exactjson.Object{"currency": s.Currency}
	if s.MaxAmount != nil {
		value["max_amount"] = exactjson.Int(*s.MaxAmount)
	}
	if s.DailyCap != nil {
		value["daily_cap"] = exactjson.Int(*s.DailyCap)
	}
	if s.Payees != nil {
		value["payees"] = exactjson.Strings(s.Payees)
	}
	return value
}

// Narrow returns the bounds for a child token, where b are the parent's bounds. The child inherits
// whatever asked leaves out. Asking for more than the parent has is an error.
func (b Bounds) Narrow(asked Bounds) (Bounds, error) {
	var n narrowing
	if t := asked.Task; t != nil {
		parent := cmp.Or(b.Task, &Task{})
		resources := maps.Clone(t.Resources)
		for kind, ids := range parent.Resources {
			if resources == nil {
				resources = map[string][]string{}
			}
			resources[kind] = n.list("resources."+kind, ids, t.Resources[kind])
		}
		maps.DeleteFunc(resources, func(_ string, ids []string) bool { return ids == nil })
		b.Task = &Task{
			ID: n.name("id", parent.ID, t.ID), Tools: n.list("tools", parent.Tools, t.Tools), Resources: resources,
			MaxCalls: n.limit("max_calls", parent.MaxCalls, t.MaxCalls), MaxBytes: n.limit("max_bytes", parent.MaxBytes, t.MaxBytes),
		}
	}
	if s := asked.Spend; s != nil {
		parent := cmp.Or(b.Spend, &Spend{})
		b.Spend = &Spend{
			Currency: n.name("currency", parent.Currency, s.Currency), Payees: n.list("payees", parent.Payees, s.Payees),
			MaxAmount: n.limit("max_amount", parent.MaxAmount, s.MaxAmount), DailyCap: n.limit("daily_cap", parent.DailyCap, s.DailyCap),
		}
	}
	return b, n.err
}

// narrowing compares a child's fields with its parent's, and keeps the first error.
type narrowing struct{ err error }

func (n *narrowing) require(ok bool, field, complaint string) {
	if !ok && n.err == nil {
		n.err = fmt.Errorf("%s %s", field, complaint)
	}
}

func (n *narrowing) name(field, parent, asked string) string {
	name := cmp.Or(asked, parent)
	n.require(isName(name, maxTaskID), field, fmt.Sprintf("is required, and must be at most %d bytes of plain text", maxTaskID))
	n.require(parent == "" || name == parent, field, "differs from the parent token's")
	return name
}

func (n *narrowing) list(field string, parent, asked []string) []string {
	if asked == nil {
		return parent
	}
	n.require(!slices.ContainsFunc(asked, func(name string) bool { return !allows(parent, name) }), field, "is wider than the parent token's")
	return asked
}

func (n *narrowing) limit(field string, parent, asked *int64) *int64 {
	n.require(parent == nil || asked == nil || *asked <= *parent, field, "is above the parent token's")
	return cmp.Or(asked, parent)
}
