package web

import (
	"bytes"
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"countersign/proxy/internal/httpio"
	"countersign/proxy/internal/operation"
	"countersign/proxy/internal/policy/catalog"
	"countersign/proxy/internal/value/exactjson"
	"countersign/proxy/internal/value/money"
	"countersign/proxy/internal/value/safetext"
)

// evidence is a proposal, sorted by who says so.
type evidence struct {
	Loaded  [][]entry // by the gateway, from the shop
	Pinned  []entry   // by the gateway, from the user's token
	Written []entry   // by the agent
	Answer  []entry   // by the provider
	Changes []change
	Body    string // the request's, laid out for reading
}

// change is a value that differs from the revision before. A side that is nil had none.
type change struct {
	Path          string
	Before, After *entry
}

func evidenceOf(op *operation.Operation, tool *catalog.Tool) evidence {
	e := evidence{Loaded: byParent(factsOf(&op.Proposal, tool)), Body: layOut(&op.Request)}
	written, pinned := exactjson.Object{}, exactjson.Object{}
	for name, value := range op.Args {
		if pins(tool, name) {
			pinned[name] = value
		} else {
			written[name] = value
		}
	}
	e.Written, e.Pinned = flatten(written), flatten(pinned)
	if op.Result != nil {
		e.Answer = flatten(op.Result)
	}
	if op.Previous != nil {
		e.Changes = compare(outline(op.Previous, tool), outline(&op.Proposal, tool))
	}
	return e
}

// annotate says whether an approval is bound to a fact. It also writes out the
// fact that is the amount's `at_most`, the only one known to be money in its currency.
func annotate(fact *entry, p *operation.Proposal, tool *catalog.Tool) {
	path := "facts." + fact.Path()
	fact.Unbound = p.Reviewed != nil && !slices.ContainsFunc(slices.Collect(maps.Keys(p.Reviewed)), func(reviewed string) bool {
		return strings.HasPrefix(withoutIndexes(path)+".", reviewed+".")
	})
	if tool == nil || tool.Amount == nil || tool.Amount.AtMost == nil || p.Amount == nil || tool.Amount.AtMost.At.Value() != "${"+path+"}" {
		return
	}
	if minor, err := strconv.ParseInt(fact.encoded, 10, 64); err == nil {
		fact.Value, fact.Money = amount(money.Amount{Minor: minor, Currency: p.Amount.Currency, Exponent: p.Amount.Exponent}), true
	}
}

func factsOf(p *operation.Proposal, tool *catalog.Tool) []entry {
	facts := flatten(p.Facts)
	for i := range facts {
		annotate(&facts[i], p, tool)
	}
	return facts
}

// outline lists all of a proposal that can differ between revisions.
func outline(p *operation.Proposal, tool *catalog.Tool) []entry {
	headers := exactjson.Object{}
	for name, value := range p.Request.Header {
		headers[name] = value
	}
	request := exactjson.Object{"method": p.Request.Method, "url": p.Request.URL(), "headers": headers, "body": p.Request.Body}
	if body, err := exactjson.Decode([]byte(p.Request.Body), exactjson.Generous); err == nil {
		request["body"] = body
	}
	all := exactjson.Object{"args": p.Args, "request": request, "policy_version": p.Policy}
	if a := p.Amount; a != nil {
		if all["amount"] = amount(*a); a.Payee != "" {
			all["payee"] = a.Payee
		}
	}
	entries := flatten(all)
	for _, fact := range factsOf(p, tool) {
		fact.keys = append([]string{"facts"}, fact.keys...)
		entries = append(entries, fact)
	}
	return entries
}

func compare(before, after []entry) []change {
	byPath := map[string]change{}
	for i, e := range before {
		byPath[e.Path()] = change{Path: e.Path(), Before: &before[i]}
	}
	for i, e := range after {
		byPath[e.Path()] = change{e.Path(), byPath[e.Path()].Before, &after[i]}
	}
	var changes []change
	for _, path := range slices.Sorted(maps.Keys(byPath)) {
		if c := byPath[path]; c.Before == nil || c.After == nil || c.Before.encoded != c.After.encoded {
			changes = append(changes, c)
		}
	}
	return changes
}

// layOut indents JSON, and gives each field of a form a line, decoded.
func layOut(r *operation.Request) string {
	var out bytes.Buffer
	if json.Indent(&out, []byte(r.Body), "", "  ") == nil {
		return out.String()
	}
	if !strings.HasPrefix(r.Header["Content-Type"], httpio.FormType) {
		return r.Body
	}
	var lines []string
	for pair := range strings.SplitSeq(r.Body, "&") {
		plain, err := url.QueryUnescape(pair)
		if err != nil {
			return r.Body
		}
		lines = append(lines, safetext.Text(plain)) // or a line feed in a value would pass for a field
	}
	return strings.Join(lines, "\n")
}

// pins reports whether the gateway, not the agent, fills an argument in. One that
// is pinned with a "?" may have come from either, so it counts as the agent's.
func pins(tool *catalog.Tool, name string) bool {
	return tool != nil && tool.Pinned != nil && tool.Pinned.At.Key(name).Present()
}

// HasUnbound reports whether any fact can change without a new approval.
func (e evidence) HasUnbound() bool {
	return slices.ContainsFunc(slices.Concat(e.Loaded...), func(fact entry) bool { return fact.Unbound })
}
