package catalog

import (
	"slices"

	"countersign/proxy/internal/value/yamlfile"
)

// Field is one value that a request carries.
type Field struct {
	At   *yamlfile.Node
	Name string // such as json.metadata.note
	Refs [][]string
}

// Fields returns the values in the request's query, headers and body.
func (r *Request) Fields() []Field {
	fields := slices.Concat(r.Query.leaves("query"), r.Headers.leaves("headers"), r.JSON.leaves("json"), r.Form.leaves("form"))
	fields = append(fields, r.XML.leaves("xml")...)
	if r.GraphQL != nil {
		fields = append(fields, r.GraphQL.Variables.leaves("variables")...)
	}
	return fields
}

func (t *Template) leaves(name string) []Field {
	if t == nil {
		return nil
	}
	if t.fields == nil {
		return []Field{{t.At, name, t.Refs()}}
	}
	var leaves []Field
	for _, f := range t.fields {
		leaves = append(leaves, f.value.leaves(name+"."+f.name)...)
	}
	return leaves
}

// Pins reports whether an argument is pinned, which means that the gateway fills it in.
func (t *Tool) Pins(name string) bool { return slices.Contains(t.Pinned.keys(), name) }

// Mentions reports whether any of refs starts with path.
func Mentions(refs [][]string, path ...string) bool {
	return slices.ContainsFunc(refs, func(ref []string) bool { return len(ref) >= len(path) && slices.Equal(ref[:len(path)], path) })
}
