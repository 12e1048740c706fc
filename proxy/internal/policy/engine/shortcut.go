package engine

import (
	"encoding/json"
	"strconv"

	"github.com/open-policy-agent/opa/v1/ast"

	"countersign/proxy/internal/value/exactjson"
)

// shortcut evaluates a simple expression without OPA's evaluator, which costs twenty times as much.
// It handles references, constants, the money functions, sums of whole numbers and tests of
// equality. If a value is not of the kind that it expects, ok is false and the evaluator decides.
type shortcut func(roots exactjson.Object) (value any, ok bool)

// shortcutOf returns the shortcut for a term, or nil if the term is not simple enough.
func (p *Policy) shortcutOf(term *ast.Term, roots Roots) shortcut {
	if ref, ok := asRef(term); ok {
		if _, isRoot := roots[ref[0].String()]; !isRoot || len(keysOf(ref)) != len(ref)-1 {
			return nil
		}
		path := append([]string{ref[0].String()}, keysOf(ref)...)
		return func(roots exactjson.Object) (any, bool) { return exactjson.Lookup(roots, path...) }
	}
	switch v := term.Value.(type) {
	case ast.String, ast.Number, ast.Boolean:
		constant, _ := ast.JSON(v)
		return func(exactjson.Object) (any, bool) { return constant, true }
	case ast.Call:
		return p.shortCall(v, roots)
	}
	return nil
}

func (p *Policy) shortCall(call ast.Call, roots Roots) shortcut {
	if len(call) != 3 {
		return nil
	}
	apply, left, right := p.operator(call[0].String()), p.shortcutOf(call[1], roots), p.shortcutOf(call[2], roots)
	if apply == nil || left == nil || right == nil {
		return nil
	}
	return func(roots exactjson.Object) (any, bool) {
		a, aOK := left(roots)
		b, bOK := right(roots)
		if !aOK || !bOK {
			return nil, false
		}
		return apply(a, b)
	}
}

func (p *Policy) operator(name string) func(a, b any) (any, bool) {
	sum := func(sign int64) func(a, b any) (any, bool) {
		return func(a, b any) (any, bool) {
			x, xOK := small(a)
			y, yOK := small(b)
			return exactjson.Int(x + sign*y), xOK && yOK
		}
	}
	switch name {
	case ast.Plus.Name:
		return sum(1)
	case ast.Minus.Name:
		return sum(-1)
	case ast.Equal.Name:
		return func(a, b any) (any, bool) {
			_, aText := a.(string)
			_, bText := b.(string)
			x, xOK := small(a)
			y, yOK := small(b)
			if aText && bText {
				return a == b, true
			}
			return x == y, xOK && yOK
		}
	}
	convert := p.conversions[name]
	if convert == nil {
		return nil
	}
	return func(amount, currency any) (any, bool) {
		text, _ := exactjson.Text(amount)
		code, _ := currency.(string)
		value, err := convert(text, code)
		return value, err == nil
	}
}

// small returns the value as an integer, if it is a whole number that fits in 60 bits. A sum of two
// such numbers cannot overflow.
func small(value any) (int64, bool) {
	number, _ := value.(json.Number)
	n, err := strconv.ParseInt(string(number), 10, 60)
	return n, err == nil
}
