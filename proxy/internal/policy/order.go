package policy

import (
	"fmt"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"
)

// Rego orders values of different types: every number is less than "5", and null
// is less than every number. A limit in quotes or a null price would so pass a
// comparison. OPA lets no one replace a builtin for one query, so once rules are
// compiled, their comparisons are pointed at guarded ones under this prefix.
const guarded = "guarded_"

func orderings() []*ast.Builtin {
	return []*ast.Builtin{ast.LessThan, ast.LessThanEq, ast.GreaterThan, ast.GreaterThanEq, ast.Min, ast.Max}
}

// guardOrder changes a compiled module or query. It refuses a `with` that names an
// ordering, which would miss the guarded one or bring the other back.
func guardOrder(compiled any) (err *ast.Error) {
	ast.WalkExprs(compiled, func(expr *ast.Expr) bool {
		for _, with := range expr.With {
			if isOrdering(with.Target) || isOrdering(with.Value) {
				err = ast.NewError(ast.CompileErr, with.Location, `"with" cannot replace a comparison, min or max, nor use one as a replacement`)
			}
		}
		if call, ok := expr.Terms.([]*ast.Term); ok && isOrdering(call[0]) {
			call[0] = ast.RefTerm(ast.VarTerm(guarded + call[0].String())).SetLocation(call[0].Location)
		}
		return false
	})
	return err
}

func isOrdering(term *ast.Term) bool {
	ref, _ := asRef(term)
	return len(ref) == 1 && slices.ContainsFunc(orderings(), func(builtin *ast.Builtin) bool { return ref[0].Value == ast.Var(builtin.Name) })
}

// withGuardedOrder adds the guarded builtins to others.
func withGuardedOrder(builtins map[string]*topdown.Builtin) map[string]*topdown.Builtin {
	for _, builtin := range orderings() {
		order, arity := topdown.GetBuiltin(builtin.Name), builtin.Decl.Arity()
		builtins[guarded+builtin.Name] = &topdown.Builtin{
			Decl: &ast.Builtin{Name: guarded + builtin.Name, Decl: builtin.Decl},
			Func: func(ctx topdown.BuiltinContext, operands []*ast.Term, yield func(*ast.Term) error) error {
				ordered := operands[:arity]
				if arity == 1 {
					ordered = members(operands[0])
				}
				if err := checkOrder(ordered, ctx.Location); err != nil {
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

func checkOrder(values []*ast.Term, at *ast.Location) error {
	isNumber := func(term *ast.Term) bool { _, is := term.Value.(ast.Number); return is }
	other := slices.IndexFunc(values, func(term *ast.Term) bool { return !isNumber(term) })
	if other < 0 || !slices.ContainsFunc(values, isNumber) {
		return nil
	}
	return located(fmt.Sprintf("a number is compared with a value of type %s", ast.ValueName(values[other].Value)), at)
}
