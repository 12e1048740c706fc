package argument

import (
	"net/url"
	"strings"
	"unicode/utf8"

	"countersign/proxy/internal/value/exactjson"
	"countersign/proxy/internal/value/problem"
)

// texts are the values of one name in a path, query or form. Only the schema
// can say whether they are a list, a number or a string.
type texts []string

// group is the bracketed keys under one form name, such as b and c in a[b]=1&a[c]=2. They are an
// object's keys or a list's indexes.
type group map[string]any

func parseForm(encoded string, limits exactjson.Limits) (url.Values, error) {
	if strings.Count(encoded, "&") >= limits.Items {
		return nil, problem.New(problem.TooLarge, "A query or form exceeds the limit of %d fields.", limits.Items)
	}
	values, err := url.ParseQuery(encoded)
	if err != nil {
		return nil, problem.New(problem.MalformedRequest, "The query or form cannot be read: %v.", err)
	}
	return values, nil
}

// FormCost estimates the memory that Aliases.Form will need. Each bracket can create an object.
func FormCost(encoded string) int64 {
	brackets := strings.Count(encoded, "[") + strings.Count(encoded, "%5B") + strings.Count(encoded, "%5b")
	return int64(2*len(encoded) + (brackets+strings.Count(encoded, "&"))*exactjson.ObjectCost)
}

// Values reads the decoded fields of a path, a query or a form. Brackets give nested values, as in a[b][0]=c.
func Values(values url.Values, limits exactjson.Limits) (exactjson.Object, error) {
	root := group{}
	for name, list := range values {
		if !utf8.ValidString(name) || !utf8.ValidString(strings.Join(list, " ")) {
			return nil, problem.New(problem.MalformedRequest, "The field %.80q is not UTF-8.", name)
		}
		path := splitName(name)
		if len(path) > limits.Depth {
			return nil, problem.New(problem.TooLarge, "Nesting exceeds the limit of %d levels.", limits.Depth)
		}
		if !root.set(path, list) {
			return nil, problem.New(problem.MalformedRequest, "The field %.80q is given in two ways.", name)
		}
	}
	return root, nil
}

// splitName splits a form name into a path: "a[b][0]" gives [a b 0], and "a[]" gives [a]. Any other
// name is not split.
func splitName(name string) []string {
	name = strings.TrimSuffix(name, "[]")
	head, rest, nested := strings.Cut(name, "[")
	if !nested || !strings.HasSuffix(rest, "]") {
		return []string{name}
	}
	return append([]string{head}, strings.Split(strings.TrimSuffix(rest, "]"), "][")...)
}

func (g group) set(path []string, list []string) bool {
	existing, taken := g[path[0]]
	if len(path) == 1 {
		g[path[0]] = texts(list)
		return !taken
	}
	if !taken {
		existing = group{}
		g[path[0]] = existing
	}
	child, ok := existing.(group)
	return ok && child.set(path[1:], list)
}
