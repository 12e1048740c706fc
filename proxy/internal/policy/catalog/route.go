package catalog

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"countersign/proxy/internal/config"
	"countersign/proxy/internal/policy/argument"
	"countersign/proxy/internal/value/yamlfile"
)

// Route is the method and path at which agents can call a tool as if they called the upstream's own
// API.
type Route struct {
	tool     *Tool
	method   string
	segments []segment
}

// RouteFields are the fields that a route takes in the upstream's own spelling, such as page[size]
// for the argument page_size. A call that names its tool uses only the arguments' names.
type RouteFields struct {
	QueryAt *yamlfile.Node `yaml:"query"`
	BodyAt  *yamlfile.Node `yaml:"body"`

	Query, Body argument.Aliases
}

// segment is one segment of a route's path: literal text with at most one argument in it, such as
// "{id}.json".
type segment struct{ before, name, after string }

func splitPath(path string) []string { return strings.Split(strings.TrimSuffix(path, "/"), "/")[1:] }

func (c *compiler) compileRoute(t *Tool) {
	if t.RouteLine == "" {
		if at := t.At.Key("route_fields"); at.Present() {
			at.Errorf(`this tool has no "route"`)
		}
		return
	}
	t.RouteFields.Query = t.Args.Aliases(t.RouteFields.QueryAt)
	t.RouteFields.Body = t.Args.Aliases(t.RouteFields.BodyAt)
	at := t.At.Key("route")
	method, path := config.CutRequestLine(at, t.RouteLine)
	route := &Route{tool: t, method: method}
	for i, text := range splitPath(path) {
		before, rest, hasName := strings.Cut(text, "{")
		name, after, closed := strings.Cut(rest, "}")
		switch {
		case i == 0 && (text == "countersign" || text == ".well-known"):
			at.Errorf("/%s is reserved by the gateway", text)
		case hasName != closed || strings.ContainsAny(before+after, "{}?# $"):
			at.Errorf("a route is a path with arguments in braces, such as /orders/{order_id}")
		case hasName && !t.Args.Declares(name):
			at.Errorf("{%s}: %v", name, t.Args.Outline().Check([]string{name}))
		}
		route.segments = append(route.segments, segment{before, name, after})
	}
	for _, other := range c.routes {
		if other.method == method && slices.EqualFunc(other.segments, route.segments, segment.samePattern) {
			at.Errorf("the tool %s has the same route", other.tool.Name)
		}
	}
	c.routes = append(c.routes, route)
}

func (s segment) samePattern(other segment) bool {
	return s.before == other.before && s.after == other.after && (s.name == "") == (other.name == "")
}

// sortRoutes puts more specific routes first, comparing segments from left to right. For example,
// /orders/export comes before /orders/{id}.
func (c *compiler) sortRoutes() {
	slices.SortStableFunc(c.routes, func(a, b *Route) int {
		return slices.CompareFunc(a.segments, b.segments, func(x, y segment) int {
			return cmp.Or(cmp.Compare(min(len(x.name), 1), min(len(y.name), 1)), cmp.Compare(len(y.before+y.after), len(x.before+x.after)))
		})
	})
}

// Match returns the tool whose route matches a method and an escaped path, with the arguments from
// the path. It returns nil if no route matches.
func (c *Catalog) Match(method, escapedPath string) (*Tool, url.Values) {
	parts := splitPath(escapedPath)
	for i, part := range parts {
		var err error
		if parts[i], err = url.PathUnescape(part); err != nil {
			return nil, nil
		}
	}
	for _, route := range c.routes {
		if route.method == method && slices.EqualFunc(route.segments, parts, segment.fits) {
			values := url.Values{}
			for i, s := range route.segments {
				if s.name != "" {
					values.Add(s.name, parts[i][len(s.before):len(parts[i])-len(s.after)])
				}
			}
			return route.tool, values
		}
	}
	return nil, nil
}

func (s segment) fits(part string) bool {
	if s.name == "" {
		return part == s.before
	}
	return len(part) > len(s.before)+len(s.after) && strings.HasPrefix(part, s.before) && strings.HasSuffix(part, s.after)
}
