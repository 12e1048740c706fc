package catalog

import (
	"slices"
	"strings"
	"time"

	"countersign/proxy/internal/operation"
	"countersign/proxy/internal/value/yamlfile"
)

// Budget limits the amount or number of calls in a rolling window, or the number of unfinished
// writes. Each tenant is counted separately.
type Budget struct {
	At       *yamlfile.Node   `yaml:"-"`
	Tools    []string         `yaml:"tools,required"`
	Per      []string         `yaml:"per"`
	Window   time.Duration    `yaml:"window"`
	Amount   map[string]int64 `yaml:"amount"` // minor units, by upper-case currency
	Calls    *int64           `yaml:"calls"`
	InFlight *int64           `yaml:"in_flight"`
	Over     string           `yaml:"over,required"`
	Approval *Approval        `yaml:"approval"`
	Names
}

// CountsBy returns the budget's `per`, sorted. It leaves out "tenant", because every budget counts
// by tenant.
func (b *Budget) CountsBy() []string {
	return slices.DeleteFunc(slices.Sorted(slices.Values(b.Per)), func(per string) bool { return per == "tenant" })
}

// Denies reports whether a call that would exceed the budget is refused instead of held.
func (b *Budget) Denies() bool { return b.Over == "deny" }

func (c *compiler) compileBudget(name string, b *Budget) {
	b.Name = name
	b.At.Key("over").OneOf("hold", "deny")
	for _, at := range b.At.Key("per").Items() {
		at.OneOf("tenant", "subject", "agent", "task", "resource", "payee")
	}
	if b.Amount == nil && b.Calls == nil && b.InFlight == nil {
		b.At.Errorf("give at least one of amount, calls and in_flight")
	}
	if b.Amount != nil || b.Calls != nil {
		b.At.Require("window")
	}
	c.compileApproval(b.Approval, nil)
	if b.Amount != nil {
		b.Amount = c.limitsByCurrency(b.At.Key("amount"), b.Amount)
	}
	for _, tool := range slices.Compact(slices.Sorted(slices.Values(b.Tools))) {
		if at := b.At.Key("tools"); checkName(at, "tool", tool, c.Tools) {
			b.applyTo(at, c.Tools[tool])
		}
	}
}

func (c *compiler) limitsByCurrency(at *yamlfile.Node, written map[string]int64) map[string]int64 {
	limits := map[string]int64{}
	for code, limit := range written {
		_, again := limits[strings.ToUpper(code)]
		switch _, err := c.Currencies.Exponent(code); {
		case err != nil:
			at.Key(code).Errorf("%v", err)
		case again:
			at.Errorf("%s is given twice", strings.ToUpper(code))
		case limit >= operation.MaxCount:
			at.Key(code).Errorf("must be below %d", int64(operation.MaxCount))
		}
		limits[strings.ToUpper(code)] = limit
	}
	return limits
}

func (b *Budget) applyTo(at *yamlfile.Node, t *Tool) {
	switch {
	case b.Amount != nil && t.Amount == nil:
		at.Errorf(`%s has no "amount" to count`, t.Name)
	case b.InFlight != nil && t.Risk == Read:
		at.Errorf("%s is a read, and in_flight counts writes", t.Name)
	case slices.Contains(b.Per, "payee") && (t.Amount == nil || t.Amount.Payee == nil):
		at.Errorf(`%s has no "payee" to count by`, t.Name)
	case slices.Contains(b.Per, "resource") && t.Counted() == nil:
		at.Errorf("%s has no single resource to count by: it must lock a resource, or load exactly one", t.Name)
	case !b.Denies() && t.Risk != Read && t.Approval == nil && b.Approval == nil:
		at.Errorf(`this budget can hold %s, so the budget or the tool needs an "approval"`, t.Name)
	}
	t.Budgets = append(t.Budgets, b)
}
