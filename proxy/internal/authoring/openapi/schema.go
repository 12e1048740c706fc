package openapi

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
)

// These limit the size of one tool's schema, because references can make a small document expand
// without end.
const (
	maxDepth  = 8
	maxValues = 400
	maxExtra  = 8   // an optional body field with more values than this is left out
	maxItems  = 100 // the maxItems of a list that states no limit, or a higher one
	maxMerges = 200 // allOf, anyOf and oneOf branches in one value
)

// schema is the part of JSON Schema that a draft uses.
type schema struct {
	kind        string
	description string
	bounds      []pair // keywords with their values, as YAML
	required    []string
	fields      []field
	items       *schema
}

func (s *schema) isScalar() bool { return s.kind != "object" && s.kind != "array" }

func (s *schema) describe(text string) {
	if text != "" {
		s.description = oneLine(text)
	}
}

// size counts the values that an agent could set.
func (s *schema) size() int {
	if s.items != nil {
		return s.items.size()
	}
	n := 0
	for _, f := range s.fields {
		n += f.schema.size()
	}
	return max(n, 1)
}

type field struct {
	name   string
	schema *schema
}

type pair struct{ key, value string }

// converter turns a document's schemas into a tool's, and notes what is lost.
type converter struct {
	note   func(format string, args ...any)
	values int
	open   []*openapi3.Schema // the schemas being converted, outermost first
}

// convert returns nil for a value that is left out, and notes why.
func (c *converter) convert(path string, ref *openapi3.SchemaRef) *schema {
	s, why := c.tryConvert(path, ref)
	if why != "" {
		c.note("skipped %s: %s", path, why)
	}
	return s
}

func (c *converter) tryConvert(path string, ref *openapi3.SchemaRef) (*schema, string) {
	switch c.values++; {
	case ref == nil || ref.Value == nil:
		return nil, "it has no schema"
	case slices.Contains(c.open, ref.Value):
		return nil, "it contains itself"
	case len(c.open) >= maxDepth:
		return nil, fmt.Sprintf("it is nested deeper than %d levels", maxDepth)
	case c.values > maxValues && len(c.open) > 0:
		return nil, fmt.Sprintf("the tool already has %d values", maxValues)
	}
	c.open = append(c.open, ref.Value)
	defer func() { c.open = c.open[:len(c.open)-1] }()

	flat := c.flatten(path, ref.Value)
	s := &schema{kind: kindOf(flat), description: oneLine(flat.Description), bounds: c.bounds(path, flat)}
	switch {
	case flat.Deprecated:
		return nil, "it is deprecated"
	case flat.Format == "binary":
		return nil, "it is a file"
	case s.kind == "":
		return nil, "it has no type"
	case s.kind == "array":
		var why string
		if s.items, why = c.tryConvert(path, flat.Items); s.items == nil {
			return nil, why
		}
	case s.kind == "object":
		if c.convertFields(path, flat, s); len(s.fields) == 0 {
			return nil, "it declares no fields that an agent could set"
		}
	}
	return s, ""
}

func (c *converter) convertFields(path string, from *openapi3.Schema, into *schema) {
	for name, ref := range c.writable(path+".", from) {
		if s := c.convert(path+"."+name, ref); s != nil {
			into.fields = append(into.fields, field{name, s})
			if slices.Contains(from.Required, name) {
				into.required = append(into.required, name)
			}
		}
	}
}

// writable yields the properties that a request may have, required ones first.
func (c *converter) writable(prefix string, object *openapi3.Schema) iter.Seq2[string, *openapi3.SchemaRef] {
	var required, optional []string
	for _, name := range slices.Sorted(maps.Keys(object.Properties)) {
		if slices.Contains(object.Required, name) {
			required = append(required, name)
		} else {
			optional = append(optional, name)
		}
	}
	return func(yield func(string, *openapi3.SchemaRef) bool) {
		for _, name := range slices.Concat(required, optional) {
			switch ref := object.Properties[name]; {
			case ref != nil && ref.Value != nil && ref.Value.ReadOnly:
			case !fieldName.MatchString(name):
				c.note("skipped %s%q: its name is not valid for an argument", prefix, name)
			case !yield(name, ref):
				return
			}
		}
	}
}

func kindOf(s *openapi3.Schema) string {
	for _, kind := range s.Type.Slice() {
		if slices.Contains(strings.Fields("string integer number boolean array object"), kind) {
			return kind
		}
	}
	switch {
	case len(s.Properties) > 0:
		return "object"
	case s.Items != nil:
		return "array"
	case len(s.Enum) > 0 && !slices.ContainsFunc(s.Enum, func(v any) bool { _, isText := v.(string); return !isText }):
		return "string"
	}
	return ""
}

func (c *converter) bounds(path string, s *openapi3.Schema) []pair {
	var bounds []pair
	add := func(key string, value any) { bounds = append(bounds, pair{key, scalar(value)}) }
	limit := func(inclusive, exclusive string, value *float64, open openapi3.ExclusiveBound) {
		key := inclusive
		if open.Value != nil || (open.Bool != nil && *open.Bool) {
			key, value = exclusive, cmp.Or(open.Value, value)
		}
		if value != nil && math.Abs(*value) < 1<<53 { // the library has already rounded larger numbers
			add(key, *value)
		}
	}
	if choices := slices.DeleteFunc(slices.Clone(s.Enum), func(v any) bool { return v == nil }); len(choices) > 0 {
		return []pair{{"enum", list(choices)}}
	}
	switch kindOf(s) {
	case "integer", "number":
		limit("minimum", "exclusiveMinimum", s.Min, s.ExclusiveMin)
		limit("maximum", "exclusiveMaximum", s.Max, s.ExclusiveMax)
	case "array":
		add("maxItems", min(*cmp.Or(s.MaxItems, new(uint64(maxItems))), max(maxItems, s.MinItems)))
		if s.MinItems > 0 {
			add("minItems", s.MinItems)
		}
	case "string":
		if s.MinLength > 0 {
			add("minLength", s.MinLength)
		}
		if s.MaxLength != nil {
			add("maxLength", *s.MaxLength)
		}
		if slices.Contains(strings.Fields("date date-time email uri uuid"), s.Format) {
			add("format", s.Format)
		}
		if _, err := regexp.Compile(s.Pattern); err != nil {
			c.note("%s: its pattern is left out, since it is not RE2", path)
		} else if s.Pattern != "" {
			add("pattern", s.Pattern)
		}
	}
	return bounds
}
