package catalog

import (
	"fmt"
	"slices"
	"strings"

	"countersign/proxy/internal/value/exactjson"
)

// compileJoins finds the query parameters that are written {value: LIST, join: SEPARATOR}. It
// replaces each one's template by that of its list, and remembers the separator.
func (r *Request) compileJoins() {
	if r.Query == nil {
		return
	}
	for i, parameter := range r.Query.fields {
		t := parameter.value
		if !slices.Equal(slices.Sorted(slices.Values(t.keys())), []string{"join", "value"}) {
			continue
		}
		separator, _ := t.At.Key("join").Value().(string)
		if separator == "" || strings.Contains(separator, "${") {
			t.At.Key("join").Errorf(`expected the text to put between the items, such as ","`)
		}
		if r.joins == nil {
			r.joins = map[string]string{}
		}
		r.joins[parameter.name] = separator
		r.Query.fields[i].value = t.fields[slices.IndexFunc(t.fields, func(f field) bool { return f.name == "value" })].value
	}
}

// query returns the query parameters. An empty list leaves its parameter out, whether it is joined or not.
func (r *Request) query(roots exactjson.Object) (exactjson.Object, error) {
	query, err := r.Query.object(roots)
	if err != nil {
		return nil, err
	}
	for name, separator := range r.joins {
		list, isList := query[name].([]any)
		if !isList || len(list) == 0 {
			continue
		}
		items := make([]string, len(list))
		for i, item := range list {
			// An item with the separator in it would arrive as two, and the rules never saw those.
			if items[i], err = asText(item); err == nil && strings.Contains(items[i], separator) {
				err = fmt.Errorf("an item contains the separator %q", separator)
			}
			if err != nil {
				return nil, fmt.Errorf("%s.%s: %w", r.Query.At.Path(), name, err)
			}
		}
		query[name] = strings.Join(items, separator)
	}
	return query, nil
}
