package catalog

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"countersign/proxy/internal/value/yamlfile"
)

// A guard is a protection that depends on stored state: a budget, or a write's name, `unique_by`,
// lock or `at_most`. An edit that drops a guard makes no call fail, so nobody would notice it. A
// version 2 folder must therefore declare such an edit, with `was` or `removed`.

// drop is a guard that one folder has, and the next one lacks.
type drop struct {
	guard string         // the guard's path, as it would be listed in `removed`
	at    *yamlfile.Node // where to report it: the nearest node that still exists
	what  string
	was   string // the `was` value that would keep the guard, if it was only renamed
}

// Drops returns a finding for each guard that the earlier folder has and c lacks, unless `was` or
// `removed` accounts for it. If tools are given, it checks only the guards of those tools.
func (c *Catalog) Drops(before *Catalog, tools ...string) []yamlfile.Finding {
	var findings []yamlfile.Finding
	for _, d := range c.drops(before, tools) {
		if slices.ContainsFunc(c.Removed, d.isCoveredBy) {
			continue
		}
		advice := fmt.Sprintf(`if that is meant, list %s under "removed"`, d.guard)
		if d.was != "" {
			advice = fmt.Sprintf(`if it has a new name, write "was: %s" under that name; %s`, d.was, advice)
		}
		message := fmt.Sprintf("this drops the guard %s: %s; %s", d.guard, d.what, advice)
		findings = append(findings, yamlfile.Finding{Pos: d.at.Pos, Message: message})
	}
	return findings
}

// IdleRemovals returns the entries of `removed` that name a guard which still exists. Such an entry
// would let a later edit drop that guard unnoticed. If before is not nil, an entry that accounts
// for a change from that folder is not idle.
func (c *Catalog) IdleRemovals(before *Catalog) (idle []*yamlfile.Node) {
	var drops []drop
	if before != nil {
		drops = c.drops(before, nil)
	}
	for i, removed := range c.Removed {
		named := c.At
		for key := range strings.SplitSeq(removed, ".") {
			named = named.Key(key)
		}
		if named.Present() && !slices.ContainsFunc(drops, func(d drop) bool { return d.isCoveredBy(removed) }) {
			idle = append(idle, c.At.Key("removed").Items()[i])
		}
	}
	return idle
}

func (d drop) isCoveredBy(removed string) bool { return strings.HasPrefix(d.guard+".", removed+".") }

var removable = regexp.MustCompile(`^(budgets\..+|tools\.[^.]+(\.(unique_by|lock|at_most))?)$`)

func (c *compiler) checkRemoved() {
	list := c.At.Key("removed")
	c.needVersion2(list)
	for i, removed := range c.Removed {
		if !removable.MatchString(removed) {
			list.Items()[i].Errorf("%q is not a guard; write budgets.NAME, tools.NAME, "+
				"tools.NAME.unique_by, tools.NAME.lock or tools.NAME.at_most", removed)
		}
	}
}

func (c *Catalog) drops(before *Catalog, only []string) (drops []drop) {
	chosen := func(name string) bool {
		now := c.ToolCalled(name)
		return len(only) == 0 || slices.Contains(only, name) || (now != nil && slices.Contains(only, now.Name))
	}
	for _, old := range before.Sorted() {
		if chosen(old.Name) {
			drops = append(drops, c.toolDrops(old)...)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(before.Budgets)) {
		if old := before.Budgets[name]; len(only) == 0 || slices.ContainsFunc(old.Tools, chosen) {
			drops = append(drops, c.budgetDrops(before, old)...)
		}
	}
	return drops
}

// renamed returns the `was` value that a successor needs in order to keep the state stored under
// n's names. It returns "" if the successor already keeps that state.
func (n *Names) renamed(successor *Names) string {
	was := append(slices.Clone(n.Was), n.Name)
	if successor != nil {
		if was = slices.DeleteFunc(was, func(name string) bool { return name == successor.Name }); successor.keeps(n) {
			return ""
		}
	}
	if len(was) == 1 {
		return was[0]
	}
	return "[" + strings.Join(was, ", ") + "]"
}

func (n *Names) keeps(old *Names) bool {
	return n.StoredAs() == old.StoredAs() && !slices.ContainsFunc(old.AllNames(), func(name string) bool { return !n.IsCalled(name) })
}

func (c *Catalog) toolDrops(old *Tool) (drops []drop) {
	now := c.ToolCalled(old.Name, old.StoredAs())
	switch {
	case old.Risk == Read && (now != nil || len(old.Budgets) == 0):
		return nil
	case now == nil:
		const what = "the tool is gone, with its pauses, dedupe keys, budgets and open operations"
		return []drop{{"tools." + old.Name, c.At.Key("tools"), what, old.renamed(nil)}}
	case !now.keeps(&old.Names):
		what := fmt.Sprintf("its dedupe keys are stored under the name %s", old.StoredAs())
		return []drop{{"tools." + old.Name, now.At, what, old.renamed(&now.Names)}}
	}
	add := func(key, what, was string) {
		drops = append(drops, drop{"tools." + now.Name + "." + key, now.At, what, was})
	}
	if old.identity != nil && !slices.EqualFunc(old.identity, now.identity, slices.Equal) {
		add("unique_by", fmt.Sprintf("it was %v, and repeats of earlier calls would no longer be recognised", old.UniqueBy), "")
	}
	switch {
	case old.Lock == nil:
	case now.Lock == nil:
		add("lock", "the tool locked "+old.Lock.Kind, "")
	case now.Lock.Resource.StoredAs() != old.Lock.Resource.StoredAs():
		add("lock", "the tool locked the resource "+old.Lock.Kind+", whose unsettled amounts would no longer count",
			old.Lock.Resource.renamed(nil))
	}
	if old.hasBalance() && !now.hasBalance() {
		add("at_most", "the amount was limited by a balance", "")
	}
	return drops
}

func (t *Tool) hasBalance() bool { return t.Amount != nil && t.Amount.AtMost != nil }

func (c *Catalog) budgetDrops(before *Catalog, old *Budget) (drops []drop) {
	now := cmp.Or(findNamed(c.Budgets, old.Name), findNamed(c.Budgets, old.StoredAs()))
	switch {
	case now == nil:
		return []drop{{"budgets." + old.Name, c.At.Key("budgets"), "the budget is gone", old.renamed(nil)}}
	case now.StoredAs() != old.StoredAs():
		what := fmt.Sprintf("its usage is stored under the name %s", old.StoredAs())
		return []drop{{"budgets." + old.Name, now.At, what, old.renamed(&now.Names)}}
	}
	add := func(key, what, was string) {
		drops = append(drops, drop{"budgets." + now.Name + "." + key, now.At, what, was})
	}
	for _, measure := range []string{"amount", "calls", "in_flight"} {
		if old.At.Key(measure).Present() && !now.At.Key(measure).Present() {
			add(measure, "the budget no longer has this limit", "")
		}
	}
	if !slices.Equal(old.CountsBy(), now.CountsBy()) {
		add("per", fmt.Sprintf("it was %v, and the budget's use would start from zero", old.Per), "")
	}
	for _, name := range old.Tools {
		switch was, tool := before.Tools[name], c.ToolCalled(name); {
		case was == nil || tool == nil: // toolDrops reports a tool that is gone
		case !slices.Contains(tool.Budgets, now):
			add("tools."+tool.Name, "the budget no longer counts this tool", "")
		case slices.Contains(old.Per, "resource") && tool.Counted() != nil &&
			tool.Counted().Resource.StoredAs() != was.Counted().Resource.StoredAs():
			add("per", "it counted by the resource "+was.Counted().Kind+", and its use would start from zero", was.Counted().Resource.renamed(nil))
		}
	}
	return drops
}
