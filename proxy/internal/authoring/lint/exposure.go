package lint

import (
	"fmt"
	"maps"
	"math"
	"math/bits"
	"slices"
	"time"

	"countersign/proxy/internal/config"
	"countersign/proxy/internal/policy/catalog"
	"countersign/proxy/internal/value/money"
)

const (
	day       = 24 * time.Hour
	unbounded = math.MaxInt64
)

// Exposure is the most that a tool can move in any 24 hours with no person involved. Only budgets
// count towards it, although the rules may allow less. The limits in a token do not count, because
// the program that chooses them may be the one that is hijacked.
type Exposure struct {
	Tool string
	Rows []Row
}

// Row is the exposure in one currency, or in calls.
type Row struct {
	PerSubject string
	PerTenant  string
}

// bound is a limit, and the budget that sets it.
type bound struct {
	most   int64
	budget string
}

// reach works out how much of one tool's budgets a hijacked agent can use, for one subject or for
// one tenant.
type reach struct {
	tool   *catalog.Tool
	per    []string // the `per` dimensions that are fixed; varying any other gives a fresh counter
	agents int64    // how many agents can start a delegation chain that calls the tool
}

func exposureOf(c *catalog.Catalog, tool *catalog.Tool, cfg *config.Config) Exposure {
	subject := reach{tool, []string{"tenant", "subject"}, agentsWith(tool.Scope, cfg)}
	tenant := reach{tool, []string{"tenant"}, subject.agents}
	e := Exposure{Tool: tool.Name}
	currencies, limited := listedCurrencies(tool)
	switch {
	case !automatic(c, tool) || (limited && len(currencies) == 0):
		e.Rows = []Row{{"nothing", "nothing"}}
	case tool.Amount == nil:
		e.Rows = []Row{{subject.calls().inCalls(""), tenant.calls().inCalls("")}}
	case !limited:
		e.Rows = []Row{{subject.calls().inCalls("unbounded, in "), tenant.calls().inCalls("unbounded, in ")}}
	default:
		for _, code := range currencies {
			exponent, _ := c.Currencies.Exponent(code) // the catalog has validated the budget's currencies
			unit := money.Amount{Currency: code, Exponent: exponent}
			e.Rows = append(e.Rows, Row{subject.amount(code).in(unit), tenant.amount(code).in(unit)})
		}
	}
	return e
}

func agentsWith(scope string, cfg *config.Config) int64 {
	if cfg == nil {
		return unbounded
	}
	var agents int64
	for _, agent := range cfg.Agents {
		if slices.Contains(agent.Scopes, scope) {
			agents++
		}
	}
	return agents
}

// listedCurrencies returns the currencies that every amount budget of the tool allows. A call in
// any other currency exceeds a budget. If the tool has no amount budget, limited is false.
func listedCurrencies(tool *catalog.Tool) (codes []string, limited bool) {
	for _, b := range tool.Budgets {
		if b.Amount == nil {
			continue
		}
		if !limited {
			codes, limited = slices.Sorted(maps.Keys(b.Amount)), true
		}
		codes = slices.DeleteFunc(codes, func(code string) bool { return b.Amount[code] == 0 })
	}
	return codes, limited
}

// daily returns what a budget's limit adds up to in a day, over all the counters that the hijacker
// can use. For example, a limit of 100 in a window of 7h allows 400.
func (r reach) daily(b *catalog.Budget, limit int64) bound {
	most := times(limit, int64((day-1)/b.Window)+1)
	for _, per := range b.Per {
		if per == "agent" {
			most = times(most, r.agents)
		} else if !slices.Contains(r.per, per) {
			most = times(most, unbounded)
		}
	}
	return bound{most, b.Name}
}

func (r reach) calls() bound {
	least := bound{most: unbounded}
	for _, b := range r.tool.Budgets {
		if b.Calls != nil {
			least = least.min(r.daily(b, *b.Calls))
		}
	}
	return least
}

func (r reach) amount(code string) bound {
	least, calls := bound{most: unbounded}, r.calls()
	for _, b := range r.tool.Budgets {
		if b.Amount != nil {
			// No single call can exceed an amount budget, whatever its `per` is. So the number of
			// calls times that amount is a bound too.
			least = least.min(r.daily(b, b.Amount[code])).min(bound{times(calls.most, b.Amount[code]), calls.budget + " × " + b.Name})
		}
	}
	return least
}

// times returns a*b, or unbounded if that overflows.
func times(a, b int64) int64 {
	if high, low := bits.Mul64(uint64(a), uint64(b)); high == 0 && low < unbounded {
		return int64(low)
	}
	return unbounded
}

func (b bound) min(other bound) bound {
	if other.most < b.most {
		return other
	}
	return b
}

func (b bound) in(unit money.Amount) string {
	if unit.Minor = b.most; b.most == unbounded {
		return "unbounded " + unit.Currency
	}
	return fmt.Sprintf("%s (%s)", unit, b.budget)
}

func (b bound) inCalls(prefix string) string {
	if b.most == unbounded {
		return "unbounded"
	}
	return fmt.Sprintf("%s%d calls (%s)", prefix, b.most, b.budget)
}
