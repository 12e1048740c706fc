package openapi

import (
	"cmp"
	"maps"
	"slices"

	"github.com/getkin/kin-openapi/openapi3"
)

// flatten merges allOf, anyOf and oneOf into one plain schema. Every argument then has one type
// that rules can rely on, and one list of declared fields, so that all other fields can be
// stripped.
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
			c.note("%s: only the first of its %d alternatives is drafted", path, len(choices))
			choices = choices[:1]
		} else if len(choices) > 1 {
			c.note("%s: its %d alternatives are drafted as one object, with the fields of all of them", path, len(choices))
		}
		for _, choice := range choices {
			merge(choice, binding && len(choices) == 1)
		}
	}
	merge(s, true)
	return flat
}

// absorb merges from into into. Where both set a keyword, the earlier value usually wins. If from
// is only one of several alternatives, binding is false, and its required fields stay optional.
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

// combine joins two declarations of one property: with allOf if both must apply, or else with
// anyOf.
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

// isBlank reports whether an alternative only serves to clear a value: null, or "" in a form body.
func isBlank(s *openapi3.Schema) bool {
	return s.Type.Is("null") || (len(s.Enum) == 1 && s.Enum[0] == "")
}

func isNotObject(s *openapi3.Schema) bool { return kindOf(s) != "object" && kindOf(s) != "" }
