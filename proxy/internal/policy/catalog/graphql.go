package catalog

import (
	"fmt"
	"slices"
	"strings"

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
