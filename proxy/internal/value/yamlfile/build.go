package yamlfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"countersign/proxy/internal/value/exactjson"
)

// builder turns the parser's tree into Nodes, expanding aliases.
type builder struct {
	nodes int
	line  int // of the value that is being read
}

func isPlain(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Style == 0 }
func isNull(n *yaml.Node) bool  { return isPlain(n) && n.Tag == "!!null" }

func (b *builder) fill(n *Node, from *yaml.Node, depth int) error {
	b.line = n.Line
	if b.nodes++; b.nodes > maxNodes || depth > maxDepth {
		return fmt.Errorf("the file has more than %d values or %d levels, counting each use of an alias", maxNodes, maxDepth)
	}
	if from.Style&yaml.TaggedStyle != 0 && (from.Tag != "!!str" || from.Kind != yaml.ScalarNode) {
		return fmt.Errorf("the tag %s is not supported here", from.Tag)
	}
	switch {
	case from.Kind == yaml.AliasNode:
		return b.fill(n, from.Alias, depth+1)
	case from.Kind == yaml.MappingNode:
		return b.fillMapping(n, from, depth)
	case from.Kind == yaml.SequenceNode:
		n.kind = sequence
		for i, value := range from.Content {
			item := n.child(strconv.Itoa(i), value.Line)
			if err := b.fill(item, value, depth+1); err != nil {
				return err
			}
			n.items = append(n.items, item)
		}
	case isNull(from):
	case !isPlain(from):
		n.kind, n.text, n.value = scalar, from.Value, from.Value
	default:
		n.kind, n.text, n.value = scalar, from.Value, plainValue(from)
		n.doubtSpaces(from.Value)
	}
	return nil
}

// plainValue returns an unquoted scalar as a boolean, a decimal number or text. Other number
// formats, such as 007 or 0x1F, stay text, because reading them in another base would change an id
// or a limit.
func plainValue(from *yaml.Node) any {
	if from.Tag == "!!bool" {
		return strings.EqualFold(from.Value, "true")
	}
	digits := strings.TrimPrefix(from.Value, "+")
	if digits != "" && digits[0] != '_' {
		digits = strings.ReplaceAll(digits, "_", "")
	}
	if _, ok := exactjson.Decimal(digits); ok {
		return json.Number(digits)
	}
	return from.Value
}

func (b *builder) fillMapping(n *Node, from *yaml.Node, depth int) error {
	n.kind, n.fields = mapping, map[string]*Node{}
	var merged []*Node
	for entry := range slices.Chunk(from.Content, 2) {
		key, value := entry[0], entry[1]
		if b.line = key.Line; key.Kind != yaml.ScalarNode {
			return errors.New("a key must be plain or quoted text; inside {…} or […], put quotes around a ${…}")
		}
		name := key.Value
		if before, after := unspaced(key, value); after != nil && from.Style&yaml.FlowStyle != 0 {
			n.report.Doubt(Pos{n.File, key.Line}, "to YAML, %q is one key without a value; put a space after its colon", name)
			name, value = before, after
		}
		if earlier := n.fields[name]; earlier != nil {
			return fmt.Errorf("not valid YAML: the key %q is already given on line %d", name, earlier.Line)
		}
		child := n.child(name, key.Line)
		if isPlain(key) {
			child.doubtSpaces(name)
		}
		if err := b.fill(child, value, depth+1); err != nil {
			return err
		}
		if !isPlain(key) || name != "<<" {
			n.setDefault(name, child)
			continue
		}
		sources := child.items
		if !child.IsSequence() {
			sources = []*Node{child}
		}
		if slices.ContainsFunc(sources, func(source *Node) bool { return !source.IsMapping() }) {
			return errors.New("<< merges keys and values, so it needs a mapping or a list of mappings, such as <<: *name")
		}
		merged = append(merged, sources...)
	}
	for _, source := range merged {
		for key, child := range source.Entries() {
			n.setDefault(key, child)
		}
	}
	return nil
}

// unspaced splits an entry that lacks the space after its colon, as in {USD:100}, into the key and
// value that its author meant. For any other entry it returns a nil value.
func unspaced(key, value *yaml.Node) (string, *yaml.Node) {
	name, rest, found := strings.Cut(key.Value, ":")
	if !found || !isPlain(key) || !isNull(value) || value.Value != "" {
		return "", nil
	}
	if documents, _ := parseStandard(rest); len(documents) == 1 {
		return name, documents[0]
	}
	return "", nil
}

func (n *Node) setDefault(key string, child *Node) {
	if _, ok := n.fields[key]; !ok {
		n.keys, n.fields[key] = append(n.keys, key), child
	}
}
