// Package yamlfile reads hand-written YAML files. It keeps every value's line number and every
// number's exact digits. It reports all mistakes together, each with its position and, for a
// misspelt key, the most similar known key.
package yamlfile

import (
	"iter"
	"strings"

	"countersign/proxy/internal/value/exactjson"
)

type kind int

const (
	absent kind = iota // null, or a key that is not there
	scalar
	mapping
	sequence
)

// Node is a value in a file. Asking for a key that is not there gives an absent
// node at its parent's line, so that a mistake can be reported against it.
type Node struct {
	Pos
	path   string // "tools.get_order.risk"
	report *Report
	kind   kind
	text   string // a scalar as written
	value  any    // a scalar as JSON
	keys   []string
	fields map[string]*Node
	items  []*Node
}

// Errorf reports a mistake at this node.
func (n *Node) Errorf(format string, args ...any) {
	if n.path != "" {
		format = strings.ReplaceAll(n.path, "%", "%%") + ": " + format
	}
	n.report.Add(n.Pos, format, args...)
}

// Path returns the keys that lead to the node, joined by dots.
func (n *Node) Path() string { return n.path }

// Present reports whether the node is in the file and is not null.
func (n *Node) Present() bool { return n != nil && n.kind != absent }

// IsMapping reports whether the node is a mapping of keys to values.
func (n *Node) IsMapping() bool { return n != nil && n.kind == mapping }

// IsSequence reports whether the node is a list.
func (n *Node) IsSequence() bool { return n != nil && n.kind == sequence }

// Require reports a mistake for each of the keys that is missing, null or an empty string.
func (n *Node) Require(keys ...string) {
	for _, key := range keys {
		if child := n.Key(key); !child.Present() || (child.kind == scalar && child.text == "") {
			n.Errorf("%q is required", key)
		}
	}
}

// Key returns the value under a key.
func (n *Node) Key(key string) *Node {
	if child, ok := n.fields[key]; ok {
		return child
	}
	return n.child(key, n.Line)
}

// Entries yields a mapping's keys and values in the file's order.
func (n *Node) Entries() iter.Seq2[string, *Node] {
	return func(yield func(string, *Node) bool) {
		if n == nil {
			return
		}
		for _, key := range n.keys {
			if !yield(key, n.fields[key]) {
				return
			}
		}
	}
}

// Items returns a list's items.
func (n *Node) Items() []*Node { return n.items }

// Value returns the node as a JSON value.
func (n *Node) Value() any {
	switch n.kind {
	case mapping:
		object := make(exactjson.Object, len(n.keys))
		for key, child := range n.fields {
			object[key] = child.Value()
		}
		return object
	case sequence:
		list := make([]any, len(n.items))
		for i, item := range n.items {
			list[i] = item.Value()
		}
		return list
	default:
		return n.value
	}
}

func (n *Node) child(key string, line int) *Node {
	if n.path != "" {
		key = n.path + "." + key
	}
	return &Node{Pos: Pos{n.File, line}, path: key, report: n.report}
}

// IsZero reports whether the node is the number 0.
func (n *Node) IsZero() bool { return n.kind == scalar && n.text == "0" }
