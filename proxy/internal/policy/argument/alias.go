package argument

import (
	"maps"
	"net/url"
	"slices"
	"strings"

	"countersign/proxy/internal/value/exactjson"
	"countersign/proxy/internal/value/problem"
	"countersign/proxy/internal/value/yamlfile"
)

// Aliases are other names for arguments, in one part of a request. Each field that has such a name
// becomes a part of its own. So if an argument is also given under another name, Clean compares the
// two values, as it does for an argument that is in both the path and the body.
type Aliases map[string]alias

type alias struct {
	Arg   string `yaml:"arg,required"`
	Split string `yaml:"split"` // the separator of a list that is written as one value
}

// Aliases compiles a mapping from field names to either an argument's name or {arg, split}.
func (s *Schema) Aliases(at *yamlfile.Node) Aliases {
	if at.Present() && !at.IsMapping() {
		at.Errorf(`expected field names with their arguments, such as "page[size]": page_size`)
	}
	aliases := Aliases{}
	for name, entry := range at.Entries() {
		var a alias
		if entry.IsMapping() {
			entry.Decode(&a)
		} else {
			entry.Decode(&a.Arg)
		}
		switch {
		case !s.Declares(a.Arg):
			entry.Errorf("%q is not an argument of this tool%s", a.Arg, yamlfile.Suggest(a.Arg, s.root.names()))
		case a.Split != "" && !s.root.field(a.Arg).allows("array") && !slices.Contains(s.pinned, a.Arg):
			entry.Key("split").Errorf("the argument %s is not a list", a.Arg)
		}
		aliases[name] = a
	}
	return aliases
}

// Object returns the parts of a JSON body. It takes the fields that have an alias out of the body.
func (aliases Aliases) Object(body exactjson.Object) []exactjson.Object {
	parts := []exactjson.Object{body}
	for _, name := range slices.Sorted(maps.Keys(aliases)) {
		if value, sent := body[name]; sent {
			parts = append(parts, exactjson.Object{aliases[name].Arg: value})
			delete(body, name)
		}
	}
	return parts
}

// Form returns the parts of a query string or a form body. An alias also covers the names that
// continue it with brackets, so one for "line-item" applies to line-item[sku].
func (aliases Aliases) Form(encoded string, limits exactjson.Limits) ([]exactjson.Object, error) {
	rest, err := parseForm(encoded, limits)
	if err != nil {
		return nil, err
	}
	var parts []exactjson.Object
	room := limits.Items
	// Going backwards, a name such as page[size] has its turn before the shorter page.
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(aliases))) {
		a, own := aliases[name], url.Values{}
		for key, values := range rest {
			if brackets, has := strings.CutPrefix(key, name); has && (brackets == "" || brackets[0] == '[') {
				if own[a.Arg+brackets], room = a.split(values, room); room < 0 {
					return nil, problem.New(problem.TooLarge, "A query or form exceeds the limit of %d fields.", limits.Items)
				}
				delete(rest, key)
			}
		}
		part, err := Values(own, limits)
		if err != nil {
			return nil, err
		}
		parts = append(parts, part)
	}
	part, err := Values(rest, limits)
	return append(parts, part), err
}

// split returns the items in the values, and how much room is left for more. It stops once the
// room is negative.
func (a alias) split(values []string, room int) ([]string, int) {
	if a.Split == "" {
		return values, room
	}
	var items []string
	for _, value := range values {
		if room -= strings.Count(value, a.Split) + 1; room < 0 {
			break
		}
		items = append(items, strings.Split(value, a.Split)...)
	}
	return items, room
}
