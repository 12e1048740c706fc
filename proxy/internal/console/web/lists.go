package web

import (
	"maps"
	"slices"
	"strings"

	"countersign/proxy/internal/admin"
	"countersign/proxy/internal/operation"
	"countersign/proxy/internal/value/safetext"
)

const listLength = 25

type listView struct {
	Rows     []row
	Filter   admin.Filter
	Filtered bool
	States   []operation.State
	Tools    []string
	Tenants  []string
	Older    string // the query string of the next page
	Newest   string // the query string of the first page; "" on the first page
}

// row is an operation in a list.
type row struct {
	*operation.Operation
	About         string
	ShowTenant    bool
	Delayed       bool
	Given, Needed int // approvals for the hold that lacks the most
}

func rowsOf(v *visit, ops []*operation.Operation) []row {
	rows := make([]row, len(ops))
	for i, op := range ops {
		r := row{Operation: op, About: about(op), ShowTenant: op.Caller.Tenant != v.actor.Tenant, Delayed: v.delayed(op)}
		for _, h := range op.Holds {
			if given := op.Given(h); h.Count-given > r.Needed-r.Given {
				r.Given, r.Needed = given, h.Count
			}
		}
		rows[i] = r
	}
	return rows
}

// delayed reports whether an operation is approved, but must wait for its delay to end.
func (v *visit) delayed(op *operation.Operation) bool {
	return op.State == operation.Queued && v.now.Before(op.NotBefore)
}

// about names the resources that an operation acts on, such as "order O-1002 · return R-3".
func about(op *operation.Operation) string {
	const most = 3
	var names []string
	for _, kind := range slices.Sorted(maps.Keys(op.Resources)) {
		ids := op.Resources[kind]
		if len(ids) > most {
			ids = append(ids[:most:most], "…")
		}
		names = append(names, kind+" "+strings.Join(ids, ", "))
	}
	return safetext.Text(strings.Join(names, " · "))
}

func inboxPage(v *visit) (*view, error) {
	list, err := listOf(v, admin.Filter{Awaiting: true})
	return &view{template: "inbox", Title: "Inbox", Tab: "inbox", Data: list}, err
}

func operationsPage(v *visit) (*view, error) {
	list, err := listOf(v, admin.Filter{State: operation.State(v.query("state")), Tenant: v.query("tenant")})
	list.States, list.Tenants = operation.States(), v.actor.Tenants()
	return &view{template: "operations", Title: "Operations", Tab: "operations", Data: list}, err
}

func listOf(v *visit, f admin.Filter) (*listView, error) {
	f.Tool, f.From, f.Limit = v.query("tool"), v.query("next"), listLength
	list := &listView{Filter: f, Filtered: f.State != "" || f.Tool != "" || f.Tenant != ""}
	found, err := v.actor.Operations(v.Context(), f)
	if err != nil {
		return list, err
	}
	list.Rows = rowsOf(v, found.Operations)
	if list.Tools, err = v.actor.Tools(v.Context()); err != nil {
		return list, err
	}
	for _, op := range found.Operations {
		list.Tools = append(list.Tools, op.Tool)
	}
	if f.Tool != "" {
		list.Tools = append(list.Tools, f.Tool)
	}
	slices.Sort(list.Tools)
	list.Tools = slices.Compact(list.Tools)
	list.Newest, list.Older = v.pager(found.Next)
	return list, nil
}

// pager returns the query strings of the first page and the next page, with the current filters.
func (v *visit) pager(next string) (newest, older string) {
	query := v.URL.Query()
	if query.Has("next") {
		query.Del("next")
		newest = "?" + query.Encode()
	}
	if next != "" {
		query.Set("next", next)
		older = "?" + query.Encode()
	}
	return newest, older
}
