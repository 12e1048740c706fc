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

// useFinder finds the Uses of one expression. It ignores scopes: a variable is taken to stand for
// the items of every loop that has a variable of its name, which can only add to the Uses.
type useFinder struct {
	roots Roots
	loops []*loop
}

// loop is a `some x in COLLECTION` or an `every x in COLLECTION`.
type loop struct {
	variable   ast.Var
	collection *ast.Term
	following  bool // pathsOf is inside this loop, which keeps it from going round in circles
}

// usesOf takes the term that gives the expression's value, or nil for a condition.
func usesOf(body ast.Body, result *ast.Term, roots Roots) []Use {
	f := &useFinder{roots: roots}
	needs, skipped := map[*ast.Term]Need{}, map[*ast.Term]bool{}
	ast.WalkExprs(body, func(expr *ast.Expr) bool {
		if item, collection := loopOf(expr); item != nil {
			if variable, ok := item.Value.(ast.Var); ok { // otherwise it is a pattern, which is compared with each whole item
				f.loops = append(f.loops, &loop{variable: variable, collection: collection})
				skipped[item], needs[collection] = true, NeedsPresence
			}
		}
		return false
	})
	if result != nil {
		if list, ok := result.Value.(*ast.ArrayComprehension); ok {
			result = list.Term
		}
		needs[result] = NeedsAsResult
	}
	var uses []Use
	ast.WalkTerms(body, func(term *ast.Term) bool {
		if call, ok := term.Value.(ast.Call); ok && len(call) == 2 && call[0].Equal(ast.NewTerm(ast.Count.Ref())) {
			needs[call[1]] = NeedsPresence
		}
		if skipped[term] {
			return false
		}
		if ref, ok := term.Value.(ast.Ref); ok {
			_, skipped[ref[0]] = ref[0].Value.(ast.Var) // its head is not a use of the whole variable
		}
		for _, path := range f.pathsOf(term) {
			if needs[term] == NeedsPresence {
				path = append(path, exactjson.Each)
			}
			uses = append(uses, Use{path, needs[term]})
		}
		return false
	})
	return uses
}

func loopOf(expr *ast.Expr) (item, collection *ast.Term) {
	switch terms := expr.Terms.(type) {
	case *ast.Every:
		return terms.Value, terms.Domain
	case *ast.SomeDecl:
		if call, ok := terms.Symbols[0].Value.(ast.Call); ok {
			return call[len(call)-2], call[len(call)-1]
		}
	}
	return nil, nil
}

// pathsOf returns the paths into the roots that a term can stand for.
func (f *useFinder) pathsOf(term *ast.Term) (paths [][]string) {
	ref, isRef := asRef(term)
	if !isRef {
		return nil
	}
	head, _ := ref[0].Value.(ast.Var)
	var steps []string
	for _, step := range ref[1:] {
		key, isConstant := step.Value.(ast.String)
		if !isConstant {
			key = exactjson.Each
		}
		steps = append(steps, string(key))
	}
	if _, isRoot := f.roots[string(head)]; isRoot {
		paths = append(paths, slices.Concat([]string{string(head)}, steps))
	}
	for _, l := range f.loops {
		if l.variable != head || l.following {
			continue
		}
		l.following = true
		for _, collection := range f.pathsOf(l.collection) {
			paths = append(paths, slices.Concat(collection, []string{exactjson.Each}, steps))
		}
		l.following = false
	}
	return paths
}
