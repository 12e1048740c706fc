package engine

import (
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"

	"countersign/proxy/internal/value/exactjson"
)

// Use is a part of its roots that an expression can read. Unlike Refs, it follows the variables
// that range over a list. For `[r.id | some r in response.body.refunds]` it is only each refund's id.
type Use struct {
	Path []string // a step can be exactjson.Each
	Need Need
}

// Need says how much of the value at a path an expression needs.
type Need int

// These are all the needs.
const (
	NeedsAll      Need = iota
	NeedsPresence      // the expression counts it or ranges over it, and other Uses say what it reads inside it
	NeedsAsResult      // the expression only passes it on as its value, or as an item of that
)

// Uses returns what the expression can read of its roots. It may list too much, but never too little.
func (e *Expr) Uses() []Use { return e.uses }

// useFinder finds the Uses of one expression.
type useFinder struct {
	bound map[ast.Var][][]string // the paths that a variable can stand for
	seen  map[*ast.Term]bool     // the terms that are accounted for
	uses  []Use
}

// usesOf takes the term that gives the expression's value, or nil for a condition.
func usesOf(body ast.Body, result *ast.Term, roots Roots) []Use {
	f := &useFinder{bound: map[ast.Var][][]string{}, seen: map[*ast.Term]bool{}}
	for root := range roots {
		f.bound[ast.Var(root)] = [][]string{{root}}
	}
	ast.WalkExprs(body, func(expr *ast.Expr) bool {
		f.bindLoop(expr)
		return false
	})
	if result != nil {
		if list, ok := result.Value.(*ast.ArrayComprehension); ok {
			result = list.Term
		}
		f.note(result, NeedsAsResult)
	}
	ast.WalkTerms(body, func(term *ast.Term) bool {
		if call, ok := term.Value.(ast.Call); ok && len(call) == 2 && call[0].Equal(ast.NewTerm(ast.Count.Ref())) {
			f.noteItems(call[1])
		}
		f.note(term, NeedsAll)
		return false
	})
	return f.uses
}

// bindLoop handles `some x in COLLECTION` and `every x in COLLECTION`.
func (f *useFinder) bindLoop(expr *ast.Expr) {
	var item, collection *ast.Term
	switch terms := expr.Terms.(type) {
	case *ast.Every:
		item, collection = terms.Value, terms.Domain
	case *ast.SomeDecl:
		if call, ok := terms.Symbols[0].Value.(ast.Call); ok {
			item, collection = call[len(call)-2], call[len(call)-1]
		}
	}
	if item == nil {
		return
	}
	variable, isVariable := item.Value.(ast.Var)
	if !isVariable { // a pattern, which is compared with each whole item
		return
	}
	f.seen[item] = true
	f.bound[variable] = append(f.bound[variable], f.noteItems(collection)...)
}

// noteItems notes that the items of a collection must be there, and returns their paths.
func (f *useFinder) noteItems(collection *ast.Term) [][]string {
	paths := f.pathsOf(collection)
	for i := range paths {
		paths[i] = append(paths[i], exactjson.Each)
		f.uses = append(f.uses, Use{paths[i], NeedsPresence})
	}
	return paths
}

func (f *useFinder) note(term *ast.Term, need Need) {
	for _, path := range f.pathsOf(term) {
		f.uses = append(f.uses, Use{path, need})
	}
}

// pathsOf returns the paths that a reference can stand for, the first time that it is asked about it.
func (f *useFinder) pathsOf(term *ast.Term) (paths [][]string) {
	ref, isRef := asRef(term)
	if !isRef || f.seen[term] {
		return nil
	}
	head, isVariable := ref[0].Value.(ast.Var)
	if !isVariable {
		return nil
	}
	f.seen[term], f.seen[ref[0]] = true, true
	var steps []string
	for _, step := range ref[1:] {
		key, isConstant := step.Value.(ast.String)
		if !isConstant {
			key = exactjson.Each
		}
		steps = append(steps, string(key))
	}
	for _, start := range f.bound[head] {
		paths = append(paths, slices.Clip(slices.Concat(start, steps)))
	}
	return paths
}
