package catalog

import (
	"maps"
	"time"

	"countersign/proxy/internal/exact"
	"countersign/proxy/internal/policy"
)

// This file says what policies and expressions can refer to. The gate builds
// the values that have these shapes.

type fields = map[string]*policy.Shape

func (c *compiler) principalShape() *policy.Shape {
	var claims *policy.Shape
	if c.options.Claims != nil {
		claims = policy.Object(nil)
		claims.Hint = `claims are those under an issuer's "claims.extra" in the operator's file`
		for _, name := range c.options.Claims {
			claims.WithOptional(name).Fields[name] = nil
		}
	}
	return policy.Object(fields{
		"issuer": policy.Text(), "subject": policy.Text(), "tenant": policy.Text(), "agent": policy.Text(),
		"roles": policy.List(policy.Text()), "scopes": policy.List(policy.Text()), "claims": claims,
	})
}

func amountShape() *policy.Shape {
	return policy.Object(fields{"minor": policy.Number(), "currency": policy.Text(), "payee": policy.Text()}).WithOptional("payee")
}

func (t *Tool) inputShape() *policy.Shape {
	input := policy.Object(fields{
		"tool": policy.Text(), "risk": policy.Text(), "environment": policy.Text(), "now": policy.Number(),
		"args": t.Args.Outline(), "stripped": policy.List(policy.Text()),
		"principal": t.principal, "facts": factsShape(t.Loads),
		"task": policy.Object(fields{"id": policy.Text(), "called": policy.List(policy.Text())}),
		"spend": policy.Object(fields{
			"currency": policy.Text(), "max_amount": policy.Number(), "daily_cap": policy.Number(), "payees": policy.List(policy.Text()),
		}),
	}).WithOptional("task", "spend")
	if t.Amount != nil {
		input.Fields["amount"] = amountShape()
	}
	return input
}

// Circumstances are what the rules are told of a call, apart from its roots.
type Circumstances struct {
	Environment string
	Now         time.Time
	Stripped    []string
	TaskID      string // "" without a task
	Called      []string
	Spend       exact.Object // nil without one
}

// Input returns what the rules see. The roots are args, principal, facts and any amount.
func (t *Tool) Input(roots exact.Object, c Circumstances) exact.Object {
	input := maps.Clone(roots)
	input["tool"], input["risk"], input["stripped"] = t.Name, string(t.Risk), exact.Strings(c.Stripped)
	input["environment"], input["now"] = c.Environment, exact.Int(c.Now.UnixNano())
	if c.TaskID != "" {
		input["task"] = exact.Object{"id": c.TaskID, "called": exact.Strings(c.Called)}
	}
	if c.Spend != nil {
		input["spend"] = c.Spend
	}
	return input
}

// loadedRoots are known once the facts are. They leave out the time, because
// what is built from them goes into the digest, which must not change by itself.
func (t *Tool) loadedRoots() policy.Roots {
	return policy.Roots{"args": t.Args.Outline(), "principal": t.principal, "facts": factsShape(t.Loads)}
}

func (t *Tool) sendRoots() policy.Roots {
	roots := t.loadedRoots()
	if t.Amount != nil {
		roots["amount"] = amountShape()
	}
	if t.Risk == Read {
		roots["now"] = policy.Number()
	} else {
		roots["operation"] = policy.Object(fields{"id": policy.Text(), "key": policy.Text()})
	}
	return roots
}

// sentRoots are known once a write has left.
func (t *Tool) sentRoots() policy.Roots {
	roots := t.sendRoots()
	roots["now"] = policy.Number()
	roots["operation"] = policy.Object(fields{"id": policy.Text(), "key": policy.Text(), "reference": policy.Text(), "sent_at": policy.Number()})
	return roots
}

func withResponse(roots policy.Roots) policy.Roots {
	return withRoot(roots, "response", policy.Object(fields{"status": policy.Number(), "headers": nil, "body": nil}))
}

func withRoot(roots policy.Roots, name string, shape *policy.Shape) policy.Roots {
	roots = maps.Clone(roots)
	roots[name] = shape
	return roots
}

// With returns a copy of an expression's roots with one more.
func With(roots exact.Object, name string, value any) exact.Object {
	roots = maps.Clone(roots)
	roots[name] = value
	return roots
}
