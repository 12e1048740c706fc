package catalog

import (
	"slices"
	"strings"

	"countersign/proxy/internal/value/exactjson"
	"countersign/proxy/internal/value/yamlfile"
)

// In every dotted path of tools.yaml, a key under a list means that key in each item. For example,
// "items.sku" means the sku of every item.

// Reply is a tool's `reply`: the paths in the upstream's result that the agent may see.
type Reply struct{ paths exactjson.Selection }

// UnmarshalNode reads a list of dotted paths.
func (r *Reply) UnmarshalNode(n *yamlfile.Node) {
	var paths []string
	n.Decode(&paths)
	for _, path := range paths {
		keys := strings.Split(path, ".")
		if star := slices.Index(keys, "*"); star >= 0 {
			if keys = keys[:star]; !strings.HasSuffix(path, "*") {
				n.Errorf(`%s: "*" can only end a path; a key under a list already means each item`, path)
			}
		}
		r.paths.Add(keys...)
	}
}

// Cut returns the part of a result that the agent may see, or an empty object if there is none.
func (r *Reply) Cut(result any) any {
	if visible, ok := r.paths.Cut(result); ok && visible != nil {
		return visible
	}
	return exactjson.Object{}
}

// pick returns the value at a path, or nil.
func pick(value any, path []string) any {
	if len(path) == 0 {
		return value
	}
	if list, ok := value.([]any); ok {
		picked := make([]any, len(list))
		for i, item := range list {
			picked[i] = pick(item, path)
		}
		return picked
	}
	object, _ := value.(exactjson.Object)
	return pick(object[path[0]], path[1:])
}

// replace returns a copy of value in which hide has replaced whatever is at path. It gives hide the
// unmasked value from original, so that masking a value twice gives the same hash as masking it
// once.
func replace(value, original any, path []string, hide func(any) string) any {
	if len(path) == 0 {
		return hide(original)
	}
	switch v := value.(type) {
	case []any:
		replaced := make([]any, len(v))
		for i, item := range v {
			replaced[i] = replace(item, original.([]any)[i], path, hide)
		}
		return replaced
	case exactjson.Object:
		if member, present := v[path[0]]; present {
			return With(v, path[0], replace(member, original.(exactjson.Object)[path[0]], path[1:], hide))
		}
	}
	return value
}
