package web

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"countersign/proxy/internal/value/exactjson"
)

// entry is one value of a JSON document.
type entry struct {
	Value   string
	Money   bool // Value is an amount, written out
	Unbound bool // it can change without a new approval

	keys    []string // that lead to it; a list's are "[0]", "[1]"
	encoded string   // tells "1" from 1
}

// Path returns "order.lines[0].price".
func (e entry) Path() string { return joinKeys(e.keys) }

// Parent and Name are Path, cut before its last key that is not an index.
func (e entry) Parent() string { return joinKeys(e.keys[:e.cut()]) }
func (e entry) Name() string   { return joinKeys(e.keys[e.cut():]) }

func (e entry) cut() int {
	i := max(len(e.keys)-1, 0)
	for i > 0 && e.keys[i][0] == '[' {
		i--
	}
	return i
}

func joinKeys(keys []string) string {
	var path strings.Builder
	for i, key := range keys {
		if i > 0 && key[0] != '[' {
			path.WriteByte('.')
		}
		path.WriteString(key)
	}
	return path.String()
}

// flatten lists the values at and under some keys. A key that could pass for a
// path is quoted, so no two values share one.
func flatten(value any, keys ...string) []entry {
	var entries []entry
	switch v := value.(type) {
	case exactjson.Object:
		if len(v) == 0 && len(keys) == 0 {
			return nil
		}
		for _, key := range slices.Sorted(maps.Keys(v)) {
			name := key
			if key == "" || strings.ContainsAny(key, `.[]" `) {
				name = string(exactjson.Encode(key))
			}
			entries = append(entries, flatten(v[key], append(slices.Clip(keys), name)...)...)
		}
	case []any:
		for i, item := range v {
			entries = append(entries, flatten(item, append(slices.Clip(keys), "["+strconv.Itoa(i)+"]")...)...)
		}
	}
	if len(entries) > 0 {
		return entries
	}
	leaf := entry{keys: keys, encoded: string(exactjson.Encode(value))}
	if leaf.Value, _ = value.(string); leaf.Value == "" || strings.TrimSpace(leaf.Value) != leaf.Value {
		leaf.Value = leaf.encoded // quotes show where white space begins and ends
	}
	return []entry{leaf}
}

// byParent gathers the values of each object, with its id first.
func byParent(entries []entry) [][]entry {
	var groups [][]entry
	places := map[string]int{}
	for _, e := range entries {
		i, seen := places[e.Parent()]
		if !seen {
			i, places[e.Parent()], groups = len(groups), len(groups), append(groups, nil)
		}
		if e.Name() == "id" {
			groups[i] = slices.Insert(groups[i], 0, e)
		} else {
			groups[i] = append(groups[i], e)
		}
	}
	return groups
}

// withoutIndexes gives a path as tools.yaml writes it, where a key applies to each item of a list.
func withoutIndexes(path string) string {
	before, rest, found := strings.Cut(path, "[")
	if !found {
		return path
	}
	_, after, _ := strings.Cut(rest, "]")
	return before + withoutIndexes(after)
}
