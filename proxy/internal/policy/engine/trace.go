package engine

import (
	"cmp"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"

	"countersign/proxy/internal/value/exactjson"
	"countersign/proxy/internal/value/yamlfile"
)

// Trace is a decision, together with what each rule did.
type Trace struct {
	Decision
	Rules []*Rule // the rules of the four sets, in file order
	// Opaque is the first placeholder in the input that a rule read, or "". A placeholder is, for
	// example, a masked value from the audit log. The real value might have given another decision.
	Opaque string
}

// Rule is what one rule of the four sets did.
type Rule struct {
	yamlfile.Pos
	Head    string   // the rule's head, as written
	Gave    []string // what the rule added to its set, as Rego; empty if it did not fire
	Stopped Clause   // the furthest expression in the body that failed
}

// Clause is one expression of a rule's body.
type Clause struct {
	Line int
	Text string
}

// Trace is like Decide, but also records what each rule did, for a person to read. isPlaceholder
// says which strings in the input are placeholders for the real values. If there is an error, the
// Trace covers the rules that ran before it.
func (p *Policy) Trace(tool string, input exactjson.Object, isPlaceholder func(any) bool) (*Trace, error) {
	value, err := ast.InterfaceToValue(input)
	if err != nil {
		return &Trace{}, err
	}
	// The rules run twice. The first run is the same as the gateway's, and gives the decision. In
	// it, OPA's index skips the rules that cannot fire. The second run has no index, and shows
	// where those rules stop. Its errors are ignored, because the real call never ran those rules.
	t := &tracer{Trace: &Trace{}, input: value, isPlaceholder: isPlaceholder, byQuery: map[uint64]*Rule{}, indexed: true}
	if t.Decision, err = p.decide(p.queries[tool].all, input, t); err == nil {
		t.byQuery, t.indexed = map[uint64]*Rule{}, false
		_, _ = p.decide(p.queries[tool].all, input, t)
	}
	slices.SortFunc(t.Rules, func(a, b *Rule) int { return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line)) })
	return t.Trace, err
}

type tracer struct {
	*Trace
	input         ast.Value
	isPlaceholder func(any) bool
	byQuery       map[uint64]*Rule
	indexed       bool
}

func (*tracer) Enabled() bool               { return true }
func (*tracer) Config() topdown.TraceConfig { return topdown.TraceConfig{} }

func (t *tracer) TraceEvent(event topdown.Event) {
	current := t.byQuery[event.QueryID]
	switch node := event.Node.(type) {
	case *ast.Rule:
		if event.Op == topdown.EnterOp && slices.Contains(sets(), ruleName(node)) && keysOf(node.Module.Package.Path)[0] == "tools" {
			t.byQuery[event.QueryID] = t.rule(node)
		} else if event.Op == topdown.ExitOp && current != nil {
			if gave := event.Plug(node.Head.Key).String(); !slices.Contains(current.Gave, gave) {
				current.Gave = append(current.Gave, gave)
			}
		}
	case *ast.Expr:
		if event.Op == topdown.EvalOp {
			t.inspect(&event, node)
		} else if at := node.Location; event.Op == topdown.FailOp && current != nil && at != nil && at.Row >= current.Stopped.Line {
			current.Stopped = Clause{at.Row, oneLine(at)}
		}
	}
}

func (t *tracer) rule(node *ast.Rule) *Rule {
	rule := &Rule{Pos: position(node.Location), Head: oneLine(node.Head.Location)}
	if i := slices.IndexFunc(t.Rules, func(r *Rule) bool { return r.Pos == rule.Pos && r.Head == rule.Head }); i >= 0 {
		return t.Rules[i]
	}
	t.Rules = append(t.Rules, rule)
	return rule
}

// inspect records a placeholder that an expression is about to read. Assigning an object that
// contains one to a variable, or passing it to a function of the policy, does not count as reading
// it.
func (t *tracer) inspect(event *topdown.Event, expr *ast.Expr) {
	var operands []*ast.Term
	switch terms := expr.Terms.(type) {
	case *ast.Term:
		operands = append(operands, event.Plug(terms))
	case []*ast.Term:
		for _, term := range terms[1:] {
			operands = append(operands, event.Plug(term))
		}
	case *ast.Every:
		operands = append(operands, event.Plug(terms.Domain))
	}
	unbound := slices.ContainsFunc(operands, func(term *ast.Term) bool { _, is := term.Value.(ast.Var); return is })
	carries := !expr.IsCall() || expr.Operator().HasPrefix(ast.DefaultRootRef) || (expr.IsEquality() && unbound)
	for _, operand := range operands {
		switch ref, isRef := operand.Value.(ast.Ref); {
		case !isRef:
			t.follow(operand.Value, nil, carries)
		case ref[0].Equal(ast.InputRootDocument):
			t.follow(t.input, ref[1:], carries)
		default:
			t.follow(ref[0].Value, ref[1:], carries)
		}
	}
}

func (t *tracer) follow(value ast.Value, path ast.Ref, carries bool) {
	if text, isText := value.(ast.String); isText && t.Opaque == "" && t.isPlaceholder(string(text)) {
		t.Opaque = string(text)
	}
	if len(path) == 0 && carries {
		return
	}
	if len(path) > 0 && path[0].IsGround() {
		if member, err := value.Find(path[:1]); err == nil {
			t.follow(member, path[1:], carries)
		}
		return
	}
	each := func(member *ast.Term) { t.follow(member.Value, path[min(1, len(path)):], carries) }
	switch v := value.(type) {
	case ast.Object:
		v.Foreach(func(_, member *ast.Term) { each(member) })
	case *ast.Array:
		v.Foreach(each)
	case ast.Set:
		v.Foreach(each)
	}
}
