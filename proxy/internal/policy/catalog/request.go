package catalog

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"countersign/proxy/internal/config"
	"countersign/proxy/internal/policy/engine"
	"countersign/proxy/internal/upstream"
	"countersign/proxy/internal/value/exactjson"
	"countersign/proxy/internal/value/yamlfile"
)

// Request says how to build a request to an upstream.
type Request struct {
	At       *yamlfile.Node `yaml:"-"`
	Upstream string         `yaml:"upstream,required"`
	Line     string         `yaml:"request,required"`
	Query    *Template      `yaml:"query"`
	Headers  *Template      `yaml:"headers"`
	JSON     *Template      `yaml:"json"`
	Form     *Template      `yaml:"form"`
	GraphQL  *struct {
		Query     string    `yaml:"query,required"`
		Variables *Template `yaml:"variables"`
	} `yaml:"graphql"`
	OK       *Condition `yaml:"ok"`
	Missing  *Condition `yaml:"missing"`
	NoEffect bool       `yaml:"no_effect"`

	Used *exactjson.Selection // the parts of the reply's body that are used; for a fetch, see Load.Used

	method string
	target text
}

// cutLine splits a line such as "GET /orders/1" into its method and its target.
func cutLine(at *yamlfile.Node, line string) (method, target string) {
	methods := []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete}
	method, target, _ = strings.Cut(strings.TrimSpace(line), " ")
	method, target = strings.ToUpper(method), strings.TrimSpace(target)
	if line != "" && (!slices.Contains(methods, method) || !strings.HasPrefix(target, "/")) {
		at.Errorf("expected a method (%s) and a path that starts with /", strings.Join(methods, ", "))
	}
	return method, target
}

func (c *compiler) compileRequest(r *Request, roots engine.Roots, write bool) {
	if known := c.options.Upstreams; known != nil && r.Upstream != "" && !slices.Contains(known, r.Upstream) {
		r.At.Key("upstream").Errorf("the config file has no upstream %q%s", r.Upstream, yamlfile.Suggest(r.Upstream, known))
	}
	line := r.At.Key("request")
	method, target := cutLine(line, r.Line)
	r.method, r.target = method, c.compileText(line, target, roots)
	if slices.ContainsFunc(r.target, func(p piece) bool { return !p.isExpr && strings.ContainsAny(p.source, "{}# \t\n") }) {
		line.Errorf(`a path cannot contain spaces, "#" or bare braces; an expression is written ${…}`)
	}
	if !write && (method == http.MethodPut || method == http.MethodPatch || method == http.MethodDelete) {
		line.Errorf("%s changes things, so it cannot be a read", method)
	}
	c.compileMapping(r.Query, roots)
	c.compileMapping(r.Headers, roots)
	for _, name := range r.Headers.keys() {
		config.CheckHeaderName(r.Headers.At.Key(name), name)
	}
	c.compileBody(r, roots)
	switch {
	case !write:
		c.checkNoMutation(r)
	case r.OK != nil || r.Missing != nil:
		r.At.Errorf(`"ok" and "missing" are for reads; a write has an "outcome"`)
	case r.NoEffect:
		r.At.Key("no_effect").Errorf("this is allowed only on a read, and this request is a write")
	}
	c.compileConditions(withResponse(roots), r.OK, r.Missing)
}

func (c *compiler) compileBody(r *Request, roots engine.Roots) {
	if (r.JSON != nil && r.Form != nil) || (r.GraphQL != nil && (r.JSON != nil || r.Form != nil)) {
		r.At.Errorf("give only one of json, form and graphql")
	}
	c.compileTemplate(r.JSON, roots)
	c.compileMapping(r.Form, roots)
	if r.GraphQL != nil {
		if strings.Contains(r.GraphQL.Query, "${") {
			r.At.Key("graphql").Key("query").Errorf(`a GraphQL document cannot contain ${…}; pass values in "variables"`)
		}
		c.compileMapping(r.GraphQL.Variables, roots)
	}
}

// Refs returns the paths that the request reads.
func (r *Request) Refs() [][]string {
	refs := slices.Concat(r.target.refs(), r.Query.Refs(), r.Headers.Refs(), r.JSON.Refs(), r.Form.Refs())
	if r.GraphQL != nil {
		refs = append(refs, r.GraphQL.Variables.Refs()...)
	}
	return refs
}

// Build evaluates the templates and returns the request. The same roots always give the same bytes.
func (r *Request) Build(roots exactjson.Object) (*upstream.Request, error) {
	path, err := r.path(roots)
	if err != nil {
		return nil, err
	}
	body, contentType, err := r.body(roots)
	if err != nil {
		return nil, err
	}
	built := &upstream.Request{Upstream: r.Upstream, Method: r.method, Path: path, Body: body}
	headers, err := r.Headers.object(roots)
	if err != nil || (len(headers) == 0 && contentType == "") {
		return built, err
	}
	built.Header = map[string]string{}
	if contentType != "" {
		built.Header["Content-Type"] = contentType
	}
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		value, err := asText(headers[name])
		if err != nil {
			return nil, r.Headers.wrap(err)
		}
		built.Header[http.CanonicalHeaderKey(name)] = escapeHeader(value)
	}
	return built, nil
}

func (r *Request) path(roots exactjson.Object) (string, error) {
	path, err := r.target.join(roots, func(before, value string) (string, error) {
		if strings.Contains(before, "?") {
			return url.QueryEscape(value), nil
		}
		// Escaping is not enough for a value such as "a/../b". A server that decodes %2F before it
		// resolves dots would let that value reach another path.
		if value == "" || slices.ContainsFunc(strings.FieldsFunc(value, isSlash), func(s string) bool { return s == "." || s == ".." }) {
			return "", errors.New(`a path segment cannot be empty, "." or ".."`)
		}
		return url.PathEscape(value), nil
	})
	if err != nil {
		return "", fmt.Errorf("%s.request: %w", r.At.Path(), err)
	}
	query, err := r.Query.object(roots)
	if err != nil || len(query) == 0 {
		return path, err
	}
	separator := "?"
	if strings.Contains(path, "?") {
		separator = "&"
	}
	return path + separator + encodeForm(query, true), nil
}

func isSlash(r rune) bool { return r == '/' || r == '\\' }

func (r *Request) body(roots exactjson.Object) (body, contentType string, err error) {
	switch {
	case r.JSON != nil:
		value, err := r.JSON.Eval(roots)
		return string(exactjson.Encode(value)), "application/json", err
	case r.Form != nil:
		form, err := r.Form.object(roots)
		return encodeForm(form, false), "application/x-www-form-urlencoded", err
	case r.GraphQL != nil:
		variables, err := r.GraphQL.Variables.object(roots)
		return string(exactjson.Encode(exactjson.Object{"query": r.GraphQL.Query, "variables": variables})), "application/json", err
	}
	return "", "", nil
}

// encodeForm encodes an object as a query or a form, with brackets for nesting (a[b]=1). A list of
// scalars repeats its name (a=1&a=2) in a query, or if the name ends in []. The items of any other
// list are numbered (a[0]=1&a[1]=2).
func encodeForm(object exactjson.Object, query bool) string {
	values := url.Values{}
	var add func(name string, value any)
	add = func(name string, value any) {
		switch v := value.(type) {
		case exactjson.Object:
			for key, member := range v {
				// An agent's key must not close the bracket and name another field.
				add(name+"["+strings.NewReplacer("[", "%5B", "]", "%5D").Replace(key)+"]", member)
			}
		case []any:
			for i, item := range v {
				if _, scalar := exactjson.Text(item); scalar && (query || strings.HasSuffix(name, "[]")) {
					add(name, item)
				} else {
					add(name+"["+strconv.Itoa(i)+"]", item)
				}
			}
		default:
			s, _ := exactjson.Text(v)
			values.Add(name, s)
		}
	}
	for name, value := range object {
		add(name, value)
	}
	return values.Encode()
}

// escapeHeader percent-encodes the bytes that are not printable ASCII.
func escapeHeader(value string) string {
	var out strings.Builder
	for _, b := range []byte(value) {
		if b < ' ' || b > '~' {
			fmt.Fprintf(&out, "%%%02X", b)
		} else {
			out.WriteByte(b)
		}
	}
	return out.String()
}
