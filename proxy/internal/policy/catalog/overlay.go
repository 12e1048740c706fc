package catalog

import (
	"maps"
	"slices"
)

// Overlay returns the catalog that agents are offered while a candidate is enforced for some tools.
// It has c's routes, tools and scopes, except that the named tools come from other. It has no
// Policy, because each call is decided entirely by c or by other.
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
	maps.Copy(view.Scopes, c.Scopes) // c's definition of a scope wins, since other tools may share it
	view.routes = slices.DeleteFunc(slices.Concat(c.routes, other.routes), func(r *Route) bool { return view.Tools[r.tool.Name] != r.tool })
	view.sortRoutes()
	return view.Catalog
}
