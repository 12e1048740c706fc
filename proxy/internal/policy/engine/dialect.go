package engine

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/open-policy-agent/opa/v1/ast"

	"countersign/proxy/internal/value/yamlfile"
)

// Rego has two dialects, which differ in `not`. Take `not input.args.risk > 80`
// when there is no risk. Stock Rego works the operand out first, finds it
// undefined, and fails the whole rule. With `import rego.v2` the `not` holds.
//
// In a folder of version 2, each file is in the dialect that its imports choose,
// as it is for stock OPA. In a folder of version 1, every file is read as if it
// imported rego.v2, and so is every ${…} expression in either.

// The parser's options for each. It would otherwise work its capabilities out anew
// for each file and expression.
var (
	stockRego = sync.OnceValue(func() ast.ParserOptions { return parserOptions(ast.RegoV1) })
	regoV2    = sync.OnceValue(func() ast.ParserOptions { return parserOptions(ast.RegoV2) })
)

func parserOptions(version ast.RegoVersion) ast.ParserOptions {
	return ast.ParserOptions{RegoVersion: version, Capabilities: ast.CapabilitiesForThisVersion(ast.CapabilitiesRegoVersion(version))}
}

func (p *Policy) dialect() ast.ParserOptions {
	if p.version2 {
		return stockRego()
	}
	return regoV2()
}

// The kinds of Warning.
const (
	droppedRule  = "dropped-rule"
	otherDialect = "other-dialect"
)

// Warning is something that works, and may not do what its author meant.
type Warning struct {
	yamlfile.Finding
	Kind string // the name by which an author accepts it
}

// Warnings returns those about the rules.
func (p *Policy) Warnings() []Warning { return p.warnings }

func (c *checker) warnf(at yamlfile.Pos, kind, format string, args ...any) {
	c.warnings = append(c.warnings, Warning{yamlfile.Finding{Pos: at, Message: fmt.Sprintf(format, args...)}, kind})
}

// warnOfDroppedRules names each `not` that an undefined operand would make fail,
// if a deny or a hold depends on it.
func (c *checker) warnOfDroppedRules(module *ast.Module, input *Shape, guarding map[yamlfile.Pos]bool) {
	for _, rule := range module.Rules {
		if !guarding[position(rule.Location)] {
			continue
		}
		for not, operand := range c.fragileNots(module, rule, input) {
			condition := strings.TrimSpace(strings.TrimPrefix(oneLine(not.Location), "not"))
			c.warnf(position(not.Location), droppedRule,
				"if %s is undefined, this `not` fails too, and a deny or hold is silently dropped; "+
					"add `import rego.v2` to the file, or write `passes if %s` as a rule of its own and `not passes` here", oneLine(operand.Location), condition)
		}
	}
}

// warnOfOtherDialect names what stock OPA, and so version 2, reads differently in a file of version 1.
func (c *checker) warnOfOtherDialect(name string, module *ast.Module, input *Shape) {
	const advice = "add `import rego.v2` to the file to keep its meaning"
	if slices.ContainsFunc(module.Imports, func(i *ast.Import) bool { return ast.RegoV2CompatibleRef.Equal(i.Path.Value) }) {
		return
	}
	stock, err := ast.ParseModuleWithOpts(name, c.src.Modules[name], stockRego())
	if list, ok := errors.AsType[ast.Errors](err); ok {
		c.warnf(position(list[0].Location), otherDialect, "stock OPA and version 2 cannot read this (%s); %s", list[0].Message, advice)
	}
	if err != nil {
		return
	}
	for _, rule := range stock.Rules {
		for not, operand := range c.fragileNots(stock, rule, input) {
			c.warnf(position(not.Location), otherDialect,
				"if %s is undefined, this `not` holds, but in stock OPA and in version 2 it fails; %s", oneLine(operand.Location), advice)
		}
	}
}

// guardingRules returns the places of the deny and hold rules, and of all rules that they use.
func (c *checker) guardingRules() map[yamlfile.Pos]bool {
	found, seen := map[yamlfile.Pos]bool{}, map[*ast.Rule]bool{}
	var visit func(*ast.Rule)
	visit = func(rule *ast.Rule) {
		if seen[rule] {
			return
		}
		found[position(rule.Location)], seen[rule] = true, true
		for used := range c.compiler.Graph.Dependencies(rule) {
			visit(used.(*ast.Rule))
		}
	}
	for _, module := range c.compiler.Modules {
		for _, rule := range module.Rules {
			if name := ruleName(rule); keysOf(module.Package.Path)[0] == "tools" && (name == deny || name == hold) {
				visit(rule)
			}
		}
	}
	return found
}
