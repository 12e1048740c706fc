package engine

import (
	"fmt"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"
)

// guarded is the name prefix of the type-checked versions of <, >, min and the other builtins that
// order values. Stock Rego orders values of different types: every number is less than "5", and
// null is less than every number. So a limit in quotes or a null price could satisfy a comparison.
// OPA cannot replace a builtin for a single query, so compiled rules are rewritten to call the
// guarded versions.
const guarded = "guarded_"

func (p *Policy) orderings() []*ast.Builtin {
	orderings := []*ast.Builtin{ast.LessThan, ast.LessThanEq, ast.GreaterThan, ast.GreaterThanEq, ast.Min, ast.Max}
	if p.version2 {
		return append(orderings, ast.Sort)
	}
	return orderings
}

// guardOrder rewrites a compiled module or query to call the guarded builtins. It refuses a `with`
// that names an ordering builtin. As the target, that name would not match the guarded call, and as
// the replacement, it would bring the unguarded builtin back.
func (p *Policy) guardOrder(compiled any) (err *ast.Error) {
	orderings := p.orderings()
	isOrdering := func(term *ast.Term) bool {
		ref, _ := asRef(term)
		return len(ref) == 1 && slices.ContainsFunc(orderings, func(builtin *ast.Builtin) bool { return ref[0].Value == ast.Var(builtin.Name) })
	}
	ast.WalkExprs(compiled, func(expr *ast.Expr) bool {
		for _, with := range expr.With {
			if isOrdering(with.Target) || isOrdering(with.Value) {
				err = ast.NewError(ast.CompileErr, with.Location, `"with" cannot replace a function that orders values, nor use one as a replacement`)
			}
		}
		if call, ok := expr.Terms.([]*ast.Term); ok && isOrdering(call[0]) {
			call[0] = ast.RefTerm(ast.VarTerm(guarded + call[0].String())).SetLocation(call[0].Location)
		}
		return false
	})
	return err
}

// withGuardedOrder adds the guarded builtins to the map, and returns it.
func (p *Policy) withGuardedOrder(builtins map[string]*topdown.Builtin) map[string]*topdown.Builtin {
	for _, builtin := range p.orderings() {
		order, arity := topdown.GetBuiltin(builtin.Name), builtin.Decl.Arity()
		builtins[guarded+builtin.Name] = &topdown.Builtin{
			Decl: &ast.Builtin{Name: guarded + builtin.Name, Decl: builtin.Decl},
			Func: func(ctx topdown.BuiltinContext, operands []*ast.Term, yield func(*ast.Term) error) error {
				ordered := operands[:arity]
				if arity == 1 {
					ordered = members(operands[0])
				}
				if err := p.checkOrder(ordered, ctx.Location); err != nil {
					return topdown.Halt{Err: err}
				}
				return order(ctx, operands, yield)
			},
		}
	}
	return builtins
}

func members(collection *ast.Term) (all []*ast.Term) {
	if c, ok := collection.Value.(interface{ Foreach(func(*ast.Term)) }); ok {
		c.Foreach(func(member *ast.Term) { all = append(all, member) })
	}
	return all
}

// checkOrder returns an error if the values have different types. In a version 1 folder it does so
// only if one of them is a number.
func (p *Policy) checkOrder(values []*ast.Term, at *ast.Location) error {
	first := slices.IndexFunc(values, func(term *ast.Term) bool { _, is := term.Value.(ast.Number); return is })
	if len(values) < 2 || (first < 0 && !p.version2) {
		return nil
	}
	kind := ast.ValueName(values[max(first, 0)].Value)
	for _, value := range values {
		switch other := ast.ValueName(value.Value); {
		case other != kind && first >= 0:
			return located("a number is compared with a value of type "+other, at)
		case other != kind:
			return located(fmt.Sprintf("a value of type %s is compared with one of type %s", kind, other), at)
		}
	}
	if kind == "array" {
		return p.checkColumns(values, at)
	}
	return nil
}

// checkColumns applies checkOrder to the items at each index of the lists, because lists are
// ordered by their first items, then by their second, and so on.
func (p *Policy) checkColumns(lists []*ast.Term, at *ast.Location) error {
	var columns [][]*ast.Term
	for _, list := range lists {
		for i, item := range members(list) {
			if i == len(columns) {
				columns = append(columns, nil)
			}
			columns[i] = append(columns[i], item)
		}
	}
	for _, column := range columns {
		if err := p.checkOrder(column, at); err != nil {
			return err
		}
	}
	return nil
}
