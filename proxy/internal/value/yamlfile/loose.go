package yamlfile

import (
	"slices"

	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
	"go.yaml.in/yaml/v4"
)

// parseLoose reads text that the standard parser refuses, such as {tools:[a]} or a comment with no
// space before it. It returns nil if it cannot read the text either.
//
// Version 1 files may be written like that, and stored policy versions must always remain loadable.
// This parser is only a fallback, because it misreads {a: [user:42]} as a list of objects.
func parseLoose(text string) (documents []*yaml.Node) {
	tokens := lexer.Tokenize(text)
	if tooDeep(tokens) {
		return nil
	}
	file, err := parser.Parse(tokens, 0)
	if err != nil {
		return nil
	}
	l := looseTree{anchors: map[string]*yaml.Node{}}
	for _, document := range file.Docs {
		if document.Body != nil && document.Body.Type() != ast.DirectiveType {
			documents = append(documents, l.convert(document.Body))
		}
	}
	if l.broken {
		return nil
	}
	return documents
}

// tooDeep reports whether brackets nest deeper than maxDepth. It runs before the parser, for which
// deep nesting is expensive.
func tooDeep(tokens token.Tokens) bool {
	depth := 0
	return slices.ContainsFunc(tokens, func(t *token.Token) bool {
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			depth++
		case token.SequenceEndType, token.MappingEndType:
			depth--
		}
		return depth > maxDepth
	})
}

// looseTree converts the loose parser's syntax tree into the standard parser's nodes.
type looseTree struct {
	anchors map[string]*yaml.Node
	broken  bool // an alias has no anchor
}

func (l *looseTree) convert(from ast.Node) *yaml.Node {
	if from == nil {
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}
	}
	n := &yaml.Node{Kind: yaml.ScalarNode, Line: from.GetToken().Position.Line, Value: from.GetToken().Value}
	switch v := from.(type) {
	case *ast.AnchorNode:
		n = l.convert(v.Value)
		l.anchors[v.Name.GetToken().Value] = n
	case *ast.AliasNode:
		n.Kind, n.Alias = yaml.AliasNode, l.anchors[v.Value.GetToken().Value]
		l.broken = l.broken || n.Alias == nil
	case *ast.TagNode:
		n = l.convert(v.Value)
		n.Style, n.Tag = yaml.TaggedStyle, v.Start.Value
	case *ast.MappingNode:
		n.Kind = yaml.MappingNode
		for _, entry := range v.Values {
			n.Content = append(n.Content, l.convert(entry.Key), l.convert(entry.Value))
		}
	case *ast.SequenceNode:
		n.Kind = yaml.SequenceNode
		for _, item := range v.Values {
			n.Content = append(n.Content, l.convert(item))
		}
	case *ast.LiteralNode:
		n.Style, n.Value = yaml.LiteralStyle, v.Value.Value
	case *ast.StringNode:
		if n.Value = v.Value; v.Token.Type != token.StringType {
			n.Style = yaml.DoubleQuotedStyle
		}
	case *ast.BoolNode:
		n.Tag = "!!bool"
	case *ast.NullNode:
		n.Tag = "!!null"
	}
	return n
}
