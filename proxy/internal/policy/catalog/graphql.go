package catalog

import (
	"fmt"
	"slices"
	"strings"

	"countersign/proxy/internal/value/yamlfile"

	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/parser"
)

// checkNoMutation reports a GraphQL mutation in a read, a fetch or a lookup. Those requests must
// change nothing, because the gateway repeats them freely, and neither a pause nor a hold stops
// them.
func (c *compiler) checkNoMutation(r *Request) {
	const advice = `make it a write, or say "no_effect: true" beside "request" if it changes nothing`
	if r.NoEffect {
		return
	}
	// A GraphQL document can also be sent without `graphql`, in any field named "query".
	for _, carrier := range []string{"graphql", "json", "form", "query"} {
		at := r.At.Key(carrier).Key("query")
		text, _ := at.Value().(string)
		pieces, _ := split(text)
		var source strings.Builder
		for _, p := range pieces {
			if p.isExpr {
				p.source = "x" // a placeholder that parses as a name or a value
			}
			source.WriteString(p.source)
		}
		document, err := parser.ParseQuery(&ast.Source{Input: source.String()})
		switch {
		case err != nil && carrier == "graphql":
			c.refuseInVersion2(at, readMutation,
				fmt.Sprintf(`this is not valid GraphQL (%v), so it may contain a mutation; fix it, or say "no_effect: true"`, err))
		case err == nil && slices.ContainsFunc(document.Operations, func(o *ast.OperationDefinition) bool { return o.Operation == ast.Mutation }):
			c.refuseInVersion2(at, readMutation, "a read contains a GraphQL mutation, which would be sent without any of a write's guards; "+advice)
		}
	}
}

// checkVariables compares the variables that a GraphQL document declares with those that it uses
// and those that the request gives. A server silently ignores a given variable that is misspelt,
// and an optional amount that goes missing can mean "refund everything".
func (c *compiler) checkVariables(r *Request, write bool) {
	at, givenAt := r.At.Key("graphql").Key("query"), r.At.Key("graphql").Key("variables")
	document, err := parser.ParseQuery(&ast.Source{Input: r.GraphQL.Query})
	if err != nil {
		if write || r.NoEffect { // otherwise checkNoMutation reports it
			c.refuseInVersion2(at, graphQLMistake, fmt.Sprintf("this is not valid GraphQL (%v)", err))
		}
		return
	}
	if len(document.Operations) != 1 {
		c.refuseInVersion2(at, graphQLMistake, "a GraphQL document must have exactly one query or mutation")
		return
	}
	var declared []string
	used, given := variablesIn(document), r.GraphQL.Variables.keys()
	for _, variable := range document.Operations[0].VariableDefinitions {
		name := variable.Variable
		switch declared = append(declared, name); {
		case !slices.Contains(used, name):
			c.refuseInVersion2(at, graphQLMistake, fmt.Sprintf("$%s is declared, but never used", name))
		case variable.Type.NonNull && variable.DefaultValue == nil && !slices.Contains(given, name):
			c.refuseInVersion2(givenAt, graphQLMistake, fmt.Sprintf("$%s is required, but is given no value", name))
		}
	}
	for _, name := range used {
		if !slices.Contains(declared, name) {
			c.refuseInVersion2(at, graphQLMistake, fmt.Sprintf("$%s is used, but not declared%s", name, yamlfile.Suggest(name, declared)))
		}
	}
	for key, value := range givenAt.Entries() {
		if name := strings.TrimSuffix(key, "?"); !slices.Contains(declared, name) {
			c.refuseInVersion2(value, graphQLMistake, fmt.Sprintf("the document declares no $%s%s", name, yamlfile.Suggest(name, declared)))
		}
	}
}

// variablesIn returns the names of the variables that a document uses.
func variablesIn(document *ast.QueryDocument) []string {
	var names []string
	var inValue func(*ast.Value)
	inValue = func(value *ast.Value) {
		if value.Kind == ast.Variable && !slices.Contains(names, value.Raw) {
			names = append(names, value.Raw)
		}
		for _, child := range value.Children {
			inValue(child.Value)
		}
	}
	var inNode func(ast.ArgumentList, ast.DirectiveList, ast.SelectionSet)
	inNode = func(arguments ast.ArgumentList, directives ast.DirectiveList, selections ast.SelectionSet) {
		for _, argument := range arguments {
			inValue(argument.Value)
		}
		for _, directive := range directives {
			inNode(directive.Arguments, nil, nil)
		}
		for _, selection := range selections {
			switch s := selection.(type) {
			case *ast.Field:
				inNode(s.Arguments, s.Directives, s.SelectionSet)
			case *ast.InlineFragment:
				inNode(nil, s.Directives, s.SelectionSet)
			case *ast.FragmentSpread:
				inNode(nil, s.Directives, nil)
			}
		}
	}
	inNode(nil, document.Operations[0].Directives, document.Operations[0].SelectionSet)
	for _, fragment := range document.Fragments {
		inNode(nil, fragment.Directives, fragment.SelectionSet)
	}
	return names
}
