package openapi

import (
	"cmp"
	"maps"
	"slices"

	"github.com/getkin/kin-openapi/openapi3"
)

// flatten resolves allOf, anyOf and oneOf into one plain schema, so that every
// argument has one type for rules to rely on and one list of fields to strip by.
func (c *converter) flatten(path string, s *openapi3.Schema) *openapi3.Schema {
	flat := &openapi3.Schema{Properties: openapi3.Schemas{}}
	seen := map[*openapi3.Schema]bool{}
	var merge func(from *openapi3.Schema, binding bool)
	merge = func(from *openapi3.Schema, binding bool) {
		if seen[from] || len(seen) > maxMerges {
			return
		}
		seen[from] = true
		absorb(flat, from, binding)
		for _, part := range values(from.AllOf) {
			merge(part, binding)
		}
		choices := slices.DeleteFunc(values(slices.Concat(from.OneOf, from.AnyOf)), isBlank)
		if len(choices) > 1 && slices.ContainsFunc(choices, isNotObject) {
			c.note("%s: only the first of its %d forms is drafted", path, len(choices))
			choices = choices[:1]
		} else if len(choices) > 1 {
			c.note("%s: its %d forms are drafted as one, with the fields of all", path, len(choices))
		}
		for _, choice := range choices {
			merge(choice, binding && len(choices) == 1)
		}
	}
	merge(s, true)
	return flat
}

// absorb fills what is still unsaid. One choice of several requires nothing.
func absorb(into, from *openapi3.Schema, binding bool) {
	if binding {
		into.Required = append(into.Required, from.Required...)
		into.Deprecated = into.Deprecated || from.Deprecated
	}
	own := into.Properties
	into.Properties = openapi3.Schemas{}
	maps.Copy(into.Properties, from.Properties)
	for name, earlier := range own {
		if later := from.Properties[name]; later != nil && earlier != later {
			earlier = combine(earlier, later, binding)
		}
		into.Properties[name] = earlier
	}
	if into.Enum == nil {
		if into.Enum = from.Enum; from.Const != nil {
			into.Enum = []any{from.Const}
		}
	}
	into.Type, into.Items = cmp.Or(into.Type, from.Type), cmp.Or(into.Items, from.Items)
	into.Description = cmp.Or(into.Description, from.Description)
	into.Format, into.Pattern = cmp.Or(into.Format, from.Format), cmp.Or(into.Pattern, from.Pattern)
	into.Min, into.ExclusiveMin = cmp.Or(into.Min, from.Min), cmp.Or(into.ExclusiveMin, from.ExclusiveMin)
	into.Max, into.ExclusiveMax = cmp.Or(into.Max, from.Max), cmp.Or(into.ExclusiveMax, from.ExclusiveMax)
	into.MinLength, into.MaxLength = max(into.MinLength, from.MinLength), cmp.Or(into.MaxLength, from.MaxLength)
	into.MinItems, into.MaxItems = max(into.MinItems, from.MinItems), cmp.Or(into.MaxItems, from.MaxItems)
}

// combine joins two declarations of one property: both hold, or either does.
func combine(a, b *openapi3.SchemaRef, both bool) *openapi3.SchemaRef {
	if both {
		return &openapi3.SchemaRef{Value: &openapi3.Schema{AllOf: openapi3.SchemaRefs{a, b}}}
	}
	return &openapi3.SchemaRef{Value: &openapi3.Schema{AnyOf: openapi3.SchemaRefs{a, b}}}
}

func values(refs openapi3.SchemaRefs) []*openapi3.Schema {
	var schemas []*openapi3.Schema
	for _, ref := range refs {
		if ref != nil && ref.Value != nil {
			schemas = append(schemas, ref.Value)
		}
	}
	return schemas
}

// isBlank matches the choices that only clear a value: null, or "" in a form.
func isBlank(s *openapi3.Schema) bool {
	return s.Type.Is("null") || (len(s.Enum) == 1 && s.Enum[0] == "")
}

func isNotObject(s *openapi3.Schema) bool { return kindOf(s) != "object" && kindOf(s) != "" }
