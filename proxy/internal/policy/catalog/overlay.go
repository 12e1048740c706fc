package catalog

import (
	"maps"
	"slices"
)

// Overlay returns what agents are offered while some tools come from another
// folder: c's routes, tools and scopes, with the named tools as other has them.
// It has no Policy, because a call is decided wholly by one of the two.
func (c *Catalog) Overlay(other *Catalog, tools []string) *Catalog {
	view := &compiler{Catalog: &Catalog{
		Version: c.Version + "+" + other.Version, Currencies: c.Currencies, Resources: c.Resources,
		Tools: maps.Clone(c.Tools), Scopes: map[string]Scope{},
	}}
	for _, name := range tools {
		delete(view.Tools, name)
		if tool := other.Tools[name]; tool != nil {
			view.Tools[name], view.Scopes[tool.Scope] = tool, other.Scopes[tool.Scope]
		}
	}
	maps.Copy(view.Scopes, c.Scopes) // a scope that other tools may share stays as it is
	view.routes = slices.DeleteFunc(slices.Concat(c.routes, other.routes), func(r *Route) bool { return view.Tools[r.tool.Name] != r.tool })
	view.sortRoutes()
	return view.Catalog
}
