package argument

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"countersign/proxy/internal/value/exactjson"
	"countersign/proxy/internal/value/problem"
)

// The names of stripped fields are the agent's own text, and go to the audit.
const (
	maxStripped   = 32
	maxNameLength = 64
)

// ErrPinned means that the agent gave a pinned argument another value.
var ErrPinned = errors.New("differs from its pinned value")

// Cleaned is a call's arguments, and the paths of the fields that were dropped.
type Cleaned struct {
	Args     exactjson.Object
	Stripped []string
}

// twice is an argument that came in two parts of the request.
type twice [2]any

type cleaner struct {
	stripped []string
	invalid  []problem.Field
	err      error
}

// Clean merges the parts of a request, which it does not change. Its error is
// ErrPinned or a *problem.Problem; Stripped is set with an error too.
func (s *Schema) Clean(pinned exactjson.Object, parts ...exactjson.Object) (Cleaned, error) {
	if s.root == nil { // only a stored policy version is used in spite of its mistakes
		return Cleaned{}, errors.New("the tool's schema does not compile")
	}
	given := exactjson.Object{}
	for _, part := range parts {
		for name, value := range part {
			if earlier, again := given[name]; again {
				value = twice{earlier, value}
			}
			given[name] = value
		}
	}
	var sh cleaner
	sh.checkCase(given)
	for name, want := range pinned {
		if value, sent := given[name]; sent && !spells(value, want) && sh.err == nil {
			sh.err = fmt.Errorf("%s %w", name, ErrPinned)
		}
		delete(given, name)
	}
	args := sh.fields(s.root, given, "")
	slices.Sort(sh.stripped)
	stripped := slices.Compact(sh.stripped)
	cleaned := Cleaned{Stripped: stripped[:min(len(stripped), maxStripped)]}
	if sh.err != nil {
		return cleaned, sh.err
	}
	if s.reject {
		for _, name := range cleaned.Stripped {
			sh.invalid = append(sh.invalid, problem.Field{Name: name, Message: "is not an argument of this tool"})
		}
	}
	if invalid := append(sh.invalid, fieldErrors(s.root[0].Validate(args))...); len(invalid) > 0 {
		return cleaned, Invalid(invalid...)
	}
	maps.Copy(args, pinned)
	cleaned.Args = args
	return cleaned, nil
}

// Cost returns about how much memory Shape and the rest of a call will need for
// the parts that are still Raw. What is stripped is never built.
func (s *Schema) Cost(parts ...exactjson.Object) (bytes int64) {
	const copies = 3 // the arguments, those of the audit, and the rules' or the validator's view of them
	for _, part := range parts {
		for name, value := range part {
			if raw, ok := value.(exactjson.Raw); ok && s.Declares(name) {
				bytes += copies * raw.Cost
			}
		}
	}
	return bytes
}

// spells reports whether everything given for a pinned argument is its value.
func spells(given, want any) bool {
	switch v := given.(type) {
	case twice:
		return spells(v[0], want) && spells(v[1], want)
	case texts:
		return !slices.ContainsFunc(v, func(text string) bool { return !spells(text, want) })
	case group:
		return false
	case exactjson.Raw:
		given = v.Decode()
	}
	a, isScalar := exactjson.Text(given)
	if b, ok := exactjson.Text(want); isScalar && ok {
		return a == b
	}
	return exactjson.Equal(given, want)
}

func (sh *cleaner) malformed(format string, args ...any) {
	if sh.err == nil {
		sh.err = problem.New(problem.MalformedRequest, format, args...)
	}
}

// checkCase refuses names that a case-blind parser would take for one.
func (sh *cleaner) checkCase(object exactjson.Object) {
	seen := make(map[string]bool, len(object))
	for name := range object {
		folded := strings.ToLower(strings.ToUpper(name))
		if seen[folded] {
			sh.malformed("The field %.80q is given under names that differ only in case.", folded)
		}
		seen[folded] = true
	}
}

func (sh *cleaner) fields(v view, given exactjson.Object, prefix string) exactjson.Object {
	kept := make(exactjson.Object, len(given))
	for name, value := range given {
		if field := v.field(name); len(field) > 0 {
			kept[name] = sh.value(field, value, prefix+name)
		} else {
			sh.stripped = append(sh.stripped, printable(prefix+name))
		}
	}
	return kept
}

func (sh *cleaner) value(v view, given any, path string) any {
	switch given := given.(type) {
	case exactjson.Raw:
		return sh.value(v, given.Open(), path)
	case twice:
		return sh.one(v, given[:], path)
	case texts:
		if v.allows("array") {
			return sh.value(v, exactjson.Strings(given), path)
		}
		return sh.one(v, exactjson.Strings(given), path)
	case group:
		if list, ok := given.list(); ok && v.allows("array") {
			return sh.value(v, list, path)
		}
		return sh.value(v, exactjson.Object(given), path)
	case exactjson.Object:
		sh.checkCase(given)
		return sh.fields(v, given, path+".")
	case []any:
		list := make([]any, len(given))
		for i, item := range given {
			list[i] = sh.value(v.item(i), item, path)
		}
		return list
	case json.Number:
		number, ok := exactjson.Number(string(given))
		if !ok {
			sh.invalid = append(sh.invalid, problem.Field{Name: printable(path), Message: fmt.Sprintf("has more than %d digits", exactjson.MaxNumberLength)})
			return exactjson.Int(1) // stands in, so that the validator does no arithmetic on it
		}
		return number
	case string:
		return convert(v, given)
	}
	return given
}

// one returns the value of an argument that was given several times.
func (sh *cleaner) one(v view, values []any, path string) any {
	first := sh.value(v, values[0], path)
	for _, other := range values[1:] {
		if !exactjson.Equal(first, sh.value(v, other, path)) {
			sh.malformed("The field %.80q is given twice, with two values.", path)
		}
	}
	return first
}

// convert reads a string that spells the declared number or boolean.
func convert(v view, text string) any {
	if v.allows("string") {
		return text
	}
	if number, ok := exactjson.Number(text); ok && (v.allows("number") || v.allows("integer")) {
		return number
	}
	if (text == "true" || text == "false") && v.allows("boolean") {
		return text == "true"
	}
	return text
}

// list returns a group whose names are 0, 1, 2… as a list.
func (g group) list() ([]any, bool) {
	list := make([]any, len(g))
	for i := range list {
		if list[i] = g[strconv.Itoa(i)]; list[i] == nil {
			return nil, false
		}
	}
	return list, true
}

// printable makes a field's name safe for a header or a log line.
func printable(name string) string {
	return strings.Map(func(r rune) rune {
		if r <= ' ' || r > '~' || r == ',' {
			return '?'
		}
		return r
	}, name[:min(len(name), maxNameLength)])
}
