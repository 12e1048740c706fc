// Package explain shows why a call was decided as it was: what the rules were
// given, and what each of them did with it. The call is a scenario's, or one in
// the audit, which is explained by the policy version that decided it.
package explain

import (
	"context"
	"fmt"
	"slices"
	"time"

	"countersign/proxy/internal/admin"
	"countersign/proxy/internal/audit"
	"countersign/proxy/internal/authoring/replay"
	"countersign/proxy/internal/authoring/scenario"
	"countersign/proxy/internal/policy/catalog"
	"countersign/proxy/internal/policy/engine"
	"countersign/proxy/internal/value/exactjson"
	"countersign/proxy/internal/value/problem"
	"countersign/proxy/internal/value/yamlfile"
)

// Explanation is one decision and its workings.
type Explanation struct {
	Source  string // a scenario's file and line, or a record's time
	Tool    string
	Version string
	Verdict string // with its true reasons
	Detail  string

	Input   exactjson.Object // nil if the call was answered before the rules were asked
	Rules   []*engine.Rule
	Masked  bool // a rule read a masked value, so Rules may differ from what happened
	Differs bool // run again, the rules do not give what the record says
}

func explain(source string, r *audit.Record, c *catalog.Catalog, input exactjson.Object) Explanation {
	e := Explanation{Source: source, Tool: r.Tool, Version: r.Policy, Verdict: audit.Describe(r.Verdict, r.Reasons), Detail: r.Detail, Input: input}
	if input != nil {
		trace, err := c.Policy.Trace(r.Tool, input, audit.IsMasked)
		if e.Rules, e.Masked = trace.Rules, trace.Opaque != ""; err != nil && e.Detail == "" {
			e.Detail = err.Error()
		}
		e.Differs = !agrees(r, trace.Decision, err)
	}
	return e
}

// agrees reports whether the rules have given what they gave when the call was decided.
func agrees(r *audit.Record, d engine.Decision, err error) bool {
	if failed := slices.Contains(r.Reasons, "policy_error"); failed || err != nil {
		return failed == (err != nil)
	}
	if !slices.Equal(d.Grants, r.Grants) || !slices.Equal(d.AutoApprovals, r.AutoApprovals) {
		return false
	}
	recorded := d.Denials
	switch {
	case len(d.Grants) == 0, r.Code == string(problem.Duplicate):
		return true // the record keeps nothing else of what the rules said
	case r.Verdict == audit.Hold, r.Verdict == audit.Allow && len(r.Approvers) == 0:
		for _, hold := range d.Holds {
			recorded = append(recorded, hold.Reason)
		}
	}
	return !slices.ContainsFunc(recorded, func(reason string) bool { return !slices.Contains(r.Reasons, reason) })
}

// Recorded explains each decision about a request or an operation.
func Recorded(ctx context.Context, d *admin.Service, id string) ([]Explanation, error) {
	var all []Explanation
	for r, err := range replay.Decisions(ctx, d.Ledger, replay.Query{ID: id}) {
		if err != nil {
			return nil, err
		}
		decided, err := d.Versions.Version(ctx, r.Policy)
		if err != nil {
			return nil, err
		}
		all = append(all, explain(r.Time.Format(time.RFC3339), r, decided, replay.Input(r, decided, d.Config.Environment)))
	}
	if all == nil {
		return nil, fmt.Errorf("the store has no decision about %.80q: it may have been archived, or its token was not valid", id)
	}
	return all, nil
}

// Scenario explains each decision of the scenario that has a name, or that starts
// at a FILE:LINE, up to its first step that is not as expected.
func Scenario(ctx context.Context, runner *scenario.Runner, name string) ([]Explanation, error) {
	var names []string
	for _, s := range runner.Scenarios {
		names = append(names, s.Name)
	}
	found := slices.DeleteFunc(slices.Clone(runner.Scenarios), func(s *scenario.Scenario) bool { return s.Name != name && s.At.String() != name })
	if len(found) == 0 {
		return nil, fmt.Errorf("there is no scenario %q%s", name, yamlfile.Suggest(name, names))
	}
	if len(found) > 1 {
		return nil, fmt.Errorf("several scenarios have this name; ask for %s or %s", found[0].At.Pos, found[1].At.Pos)
	}
	outcomes, _, err := runner.Run(ctx, found[0])
	var all []Explanation
	for _, outcome := range outcomes {
		if outcome.Record.Verdict != "" {
			all = append(all, explain(outcome.At.String(), &outcome.Record, runner.Catalog(), outcome.Input))
		}
	}
	return all, err
}
