package gate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"countersign/proxy/internal/audit"
	"countersign/proxy/internal/operation"
	"countersign/proxy/internal/policy/catalog"
	"countersign/proxy/internal/upstream"
	"countersign/proxy/internal/value/exactjson"
	"countersign/proxy/internal/value/memory"
	"countersign/proxy/internal/value/panics"
)

// What came of deciding a call in shadow.
const (
	ShadowSame      = "same"
	ShadowDifferent = "different"
	ShadowUnjudged  = "unjudged" // it needed a reply that the real decision did not fetch
	ShadowSkipped   = "skipped"  // too many were under way, or its record could not be stored
)

// maxShadows bounds the work that a slow candidate can pile up.
const maxShadows = 128

var errNotFetched = errors.New("the decision in force did not fetch this")

// shadows are the decisions in shadow that are under way.
//
// One runs after its call has its answer, on a goroutine of its own. It stops
// where the rules have spoken, and is given the replies that the real decision
// fetched in place of the network. So it cannot delay, fail, charge or send anything.
type shadows struct {
	running atomic.Int32
	all     sync.WaitGroup
}

// AwaitShadows returns once the decisions in shadow are audited. No call may be under way.
func (g *Gate) AwaitShadows() { g.shadows.all.Wait() }

// trial is what a pass keeps for its shadow.
type trial struct {
	ruled  bool
	ruling error

	mu      sync.Mutex
	replies map[string]*upstream.Response
	replay  bool
	missed  bool
}

// newPass begins a pass under the version that decides a tool.
func (s *Session) newPass(tool string) *pass {
	deciding, shadow := s.snapshot.For(tool)
	p := &pass{Session: s.under(deciding), tool: deciding.Tools[tool]}
	if shadow != nil {
		p.trial = &trial{replies: map[string]*upstream.Response{}}
	}
	return p
}

// under returns the session as a policy version sees it.
func (s *Session) under(c *catalog.Catalog) *Session {
	if c == s.Catalog {
		return s
	}
	other, caller := *s, *s.verified
	other.Catalog = c
	caller.Scopes = other.inForce(caller.Scopes, caller.Agents()...)
	other.Caller = &caller
	return &other
}

// fetch sends a load's request; in shadow it only finds the reply.
func (p *pass) fetch(ctx context.Context, request *upstream.Request) (reply *upstream.Response, err error) {
	t := p.trial
	if t != nil {
		request.Keep = nil // the other version may use other parts of the reply
	}
	if t == nil || !t.replay {
		if reply, err = p.gate.Upstreams.Read(ctx, p.Caller.Tenant, request); t == nil || err != nil {
			return reply, err
		}
	}
	key := fmt.Sprintf("%#v", *request)
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.replay {
		t.replies[key] = reply
	} else if reply = t.replies[key]; reply == nil {
		t.missed, err = true, errNotFetched
	}
	return reply, err
}

// ruled keeps what the rules said of the call, for the shadow to be compared with.
func (p *pass) ruled(err error) {
	if p.trial != nil {
		p.trial.ruled, p.trial.ruling = true, err
	}
}

// ruling is false if the gateway or the shop failed before the rules could speak.
func (p *pass) ruling(err error) (audit.Ruling, bool) {
	ruling := audit.Ruling{Policy: p.Catalog.Version, Verdict: audit.Allow}
	switch r := asRefusal(err); {
	case r != nil && !r.transient:
		ruling.Verdict, ruling.Reasons = audit.Deny, r.reasons
	case err != nil:
		return ruling, false
	case len(p.holds) > 0 && (p.tool.Risk == catalog.Read || slices.ContainsFunc(p.holds, func(h operation.Hold) bool { return !h.Answerable() })):
		ruling.Verdict, ruling.Reasons = audit.Deny, operation.Reasons(p.holds)
	case len(p.holds) > 0:
		ruling.Verdict, ruling.Reasons = audit.Hold, operation.Reasons(p.holds)
	}
	ruling.Reasons = slices.Sorted(slices.Values(ruling.Reasons))
	return ruling, true
}

func (r Reply) operationID() string {
	if r.Operation == nil {
		return ""
	}
	return r.Operation.OperationID
}

// shadow has the other version decide a finished pass's call, if there is one.
func (p *pass) shadow(ctx context.Context, tool, operationID string, parts ...exactjson.Object) {
	if p.trial == nil || !p.trial.ruled {
		return
	}
	inForce, known := p.ruling(p.trial.ruling)
	_, other := p.snapshot.For(tool)
	if !known || other == nil || (p.tool == nil && other.Tools[tool] == nil) {
		return
	}
	g := p.gate
	if g.shadows.running.Add(1) > maxShadows {
		g.shadows.running.Add(-1)
		g.OnShadow(tool, ShadowSkipped)
		return
	}
	twin := &pass{Session: p.under(other), tool: other.Tools[tool], recheck: p.recheck, task: p.task, trial: &trial{replies: p.trial.replies, replay: true}}
	if twin.tool != nil && twin.tool.Lock != nil && p.lock != nil {
		twin.lock, twin.resource = p.lock, p.resource // as it was before the call's own write
	}
	endLease := memory.Prolong(ctx)
	g.shadows.all.Go(func() {
		defer endLease()
		result := ShadowUnjudged
		err := panics.Catch(func() error {
			result = twin.compare(context.WithoutCancel(ctx), p, inForce, &audit.Record{Tool: tool, Operation: operationID}, parts)
			return nil
		})
		if err != nil {
			g.Log.Error("a decision in shadow panicked", "request_id", p.RequestID, "tool", tool, "error", err)
		}
		g.shadows.running.Add(-1)
		g.OnShadow(tool, result)
	})
}

// compare audits a difference. The record has no argument or fact: those are in
// the decision with its request id, masked as the version in force demands.
func (p *pass) compare(ctx context.Context, real *pass, inForce audit.Ruling, about *audit.Record, parts []exactjson.Object) string {
	err := p.shape(ctx, parts...)
	if err == nil {
		if p.recheck {
			p.stripped = real.stripped
		}
		err = p.decide(ctx)
	}
	ruling, known := p.ruling(err)
	switch {
	case !known || p.trial.missed:
		return ShadowUnjudged
	case ruling.Verdict == inForce.Verdict && slices.Equal(ruling.Reasons, inForce.Reasons) && (ruling.Verdict != audit.Hold || sameHolds(p.holds, real.holds)):
		return ShadowSame
	}
	r := audit.About(audit.Shadow, p.Caller)
	r.Request, r.Tool, r.Operation, r.Grants, r.AutoApprovals = p.RequestID, about.Tool, about.Operation, p.decision.Grants, p.decision.AutoApprovals
	r.Policy, r.Verdict, r.Reasons, r.InForce = ruling.Policy, ruling.Verdict, ruling.Reasons, &inForce
	if p.recheck {
		r.Action = audit.Recheck
	}
	if ruling.Verdict == inForce.Verdict && slices.Equal(ruling.Reasons, inForce.Reasons) {
		r.Detail = "the holds ask for other approvers or another delay"
	}
	if p.gate.Ledger.Audit(ctx, r) != nil {
		return ShadowSkipped
	}
	return ShadowDifferent
}

func sameHolds(a, b []operation.Hold) bool {
	return len(a) == len(b) && !slices.ContainsFunc(a, func(h operation.Hold) bool { return !slices.Contains(b, h) })
}
