package gate

import (
	"context"
	"errors"
	"net/http"

	"countersign/proxy/internal/operation"
	"countersign/proxy/internal/policy/argument"
	"countersign/proxy/internal/policy/catalog"
	"countersign/proxy/internal/store"
	"countersign/proxy/internal/value/exactjson"
	"countersign/proxy/internal/value/memory"
	"countersign/proxy/internal/value/problem"
)

// maxAttempts bounds how often a call is decided again because others got in first.
const maxAttempts = 32

// Call is what a door has made of a request.
type Call struct {
	Tool           string
	Arguments      []exactjson.Object // the parts of the request, to be merged
	IdempotencyKey string
}

// Reply is the answer to a Call. Operation and Stripped can be set beside an error.
type Reply struct {
	Status    int // 202 means that the Operation is not final; then there is no Result
	Result    any
	Operation *operation.View
	Stripped  []string
}

// Final reports whether the call is done.
func (r Reply) Final() bool { return r.Status != http.StatusAccepted }

// Call takes a call along the whole path. An error is a *problem.Problem to tell
// the caller, or else the gateway's own failure.
func (s *Session) Call(ctx context.Context, call Call) (Reply, error) {
	turn := s.gate.turns.join(s.gate.Config.Limits.TurnWait)
	defer turn.leave()
	var cost cost
	forget := memory.Mark(ctx)
	for passes := 1; ; passes++ {
		p := s.newPass(call.Tool)
		p.turn, p.cost = turn, cost
		reply, err := p.run(ctx, call)
		if !errors.Is(err, store.ErrConflict) {
			defer p.shadow(ctx, call.Tool, reply.operationID(), call.Arguments...)
		} else if passes < maxAttempts {
			if cost, err = p.cost, s.refresh(ctx); err == nil {
				forget()
				continue
			}
		}
		if err != nil && reply.Operation == nil {
			err = p.refuse(ctx, err)
		}
		reply.Stripped = p.stripped
		return reply, err
	}
}

func (p *pass) run(ctx context.Context, call Call) (Reply, error) {
	if err := p.shape(ctx, call.Arguments...); err != nil {
		p.ruled(err)
		return Reply{}, err
	}
	if p.tool.Risk == catalog.Read {
		return p.read(ctx)
	}
	e, err := p.write(ctx, call.IdempotencyKey)
	if err != nil {
		return Reply{}, err
	}
	op := e.Op
	reply := Reply{Status: http.StatusAccepted, Operation: p.view(op)}
	if ended := op.Problem(); ended != nil {
		return reply, ended
	}
	if op.State == operation.Succeeded {
		reply.Status, reply.Result = finalStatus(op.Status), op.Result
		if op.Result == nil { // a person resolved it
			reply.Result = exactjson.Object{}
		}
	}
	return reply, nil
}

// finalStatus keeps 202 for what is not final.
func finalStatus(upstream int) int {
	if upstream == 0 || upstream == http.StatusAccepted {
		return http.StatusOK
	}
	return upstream
}

// shape admits the tool, and makes its arguments of what was sent.
func (p *pass) shape(ctx context.Context, parts ...exactjson.Object) error {
	if p.tool == nil {
		return problem.New(problem.NotFound, "There is no such tool.")
	}
	if err := p.admit(p.tool); err != nil {
		return err
	}
	if err := memory.Reserve(ctx, p.tool.Args.Cost(parts...)); err != nil {
		return err
	}
	principal := p.Caller.Value()
	cleaned, err := p.tool.CleanArguments(principal, parts...)
	p.stripped = cleaned.Stripped
	switch {
	case errors.Is(err, argument.ErrPinned):
		return unexplained("pinned_mismatch", err)
	case asRefusal(err) != nil:
		return err
	case err != nil:
		return unexplained("pinned_undefined", err)
	}
	p.args = cleaned.Args
	p.roots = exactjson.Object{"args": p.args, "principal": principal}
	return nil
}
