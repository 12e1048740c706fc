package web

import (
	"cmp"
	"slices"
	"strings"

	"countersign/proxy/internal/admin"
	"countersign/proxy/internal/policy/catalog"
	"countersign/proxy/internal/value/money"
)

const shownCounters = 8

type budgetsView struct {
	Tenant  string
	Tenants []string
	Sample  int
	Budgets []budgetView
}

type budgetView struct {
	*catalog.Budget
	Each   string // what the budget counts per, such as "agent and subject"; "" if tenant-wide
	Meters []meter
	More   int // the number of less-used counters that are not shown
}

type meter struct {
	Of, Used, Max string
	Percent       int64
	Trace         bool // used, but less than one percent
}

func budgetsPage(v *visit) (*view, error) {
	shown := &budgetsView{Tenant: cmp.Or(v.query("tenant"), v.actor.Tenant), Tenants: v.actor.Tenants(), Sample: admin.BudgetSample}
	budgets, err := v.actor.Budgets(v.Context(), shown.Tenant)
	for _, b := range budgets {
		per := slices.DeleteFunc(slices.Sorted(slices.Values(b.Per)), func(per string) bool { return per == "tenant" })
		budget := budgetView{Budget: b.Budget, Each: strings.Join(per, " and "), More: max(len(b.Uses)-shownCounters, 0)}
		for _, use := range b.Uses[:len(b.Uses)-budget.More] {
			budget.Meters = append(budget.Meters, meterOf(use))
		}
		shown.Budgets = append(shown.Budgets, budget)
	}
	return &view{template: "budgets", Title: "Budgets", Tab: "budgets", Data: shown}, err
}

func meterOf(use admin.BudgetUse) meter {
	m := meter{Of: strings.Join(use.Of, " · "), Used: grouped(use.Used), Max: grouped(use.Max) + " calls", Percent: use.Percent()}
	m.Trace = use.Used > 0 && m.Percent == 0
	if use.InFlight {
		m.Max = grouped(use.Max) + " in flight"
	}
	if use.Currency != "" {
		m.Used = amount(money.Amount{Minor: use.Used, Currency: use.Currency, Exponent: use.Exponent})
		m.Max = amount(money.Amount{Minor: use.Max, Currency: use.Currency, Exponent: use.Exponent})
	}
	return m
}
