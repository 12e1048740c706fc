package gate

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"countersign/proxy/internal/ledger"
	"countersign/proxy/internal/operation"
	"countersign/proxy/internal/policy/catalog"
	"countersign/proxy/internal/store"
	"countersign/proxy/internal/upstream"
	"countersign/proxy/internal/value/exactjson"
	"countersign/proxy/internal/value/panics"
)

// maxFetches is how many requests one call has open at once.
const maxFetches = 8

// guards are the stored records that a decision depends on. They are read before
// the facts, and the commit compares their versions.
type guards struct {
	task     *ledger.Doc[ledger.Task] // nil if the caller has no task
	lock     *ledger.Lock             // nil if the tool locks nothing
	resource operation.Resource       // the resource that is locked, or else the one that budgets count by
}

// facts is what loadFacts returns.
type facts struct {
	guards
	values    exactjson.Object // the facts by name, as the rules see them
	lastReply readReply        // a read that has no `send` answers with this
}

// readReply is the upstream's answer to a read.
type readReply struct {
	status int
	body   any
}

// fetch is the request for one resource, and its result.
type fetch struct {
	load *catalog.Load
	id   any
	text string // the id as text

	reply *upstream.Response
	facts exactjson.Object
	err   error
}

// laterWaveError means that the upstream failed after the first wave of loads had
// worked. Saying so would reveal that the first wave's resources exist.
type laterWaveError struct{ cause error }

func (e *laterWaveError) Error() string { return e.cause.Error() }

// loadFacts fetches a call's facts from the upstream; they are never cached. Loads
// run in waves, because one load's id can come from the facts of another. Guards
// that are already known are not read again.
func (a *attempt) loadFacts(ctx context.Context, args arguments, known guards) (f facts, err error) {
	f = facts{guards: known, values: exactjson.Object{}}
	if a.Caller.Task != nil && f.task == nil {
		if f.task, err = a.gate.Ledger.Task(ctx, a.Caller); err != nil {
			return f, err
		}
	}
	roots := exactjson.Object{"args": args.args, "principal": args.principal, "facts": f.values}
	for wave := 0; len(f.values) < len(a.tool.Loads); wave++ {
		fetches, err := a.plan(wave, roots)
		if err != nil {
			return f, err
		}
		hadLock := f.lock != nil
		if f.guards, err = a.readLock(ctx, f.guards, fetches); err != nil {
			return f, err
		}
		if wave > 0 && !hadLock && f.lock != nil {
			// It took facts to learn which resource to lock. Those are older than the lock, so load them again.
			return a.loadFacts(ctx, args, f.guards)
		}
		a.fetchAll(ctx, args.principal, fetches)
		if err := judgeFetches(wave, fetches); err != nil {
			return f, err
		}
		for i, load := range a.tool.Loads {
			if load.Wave != wave {
				continue
			}
			value, reply := collect(load, fetches)
			if f.values[load.Name] = value; i == len(a.tool.Loads)-1 {
				f.lastReply = reply
			}
		}
	}
	return f, nil
}

// plan returns the fetches of one wave.
func (a *attempt) plan(wave int, roots exactjson.Object) ([]*fetch, error) {
	var fetches []*fetch
	for _, load := range a.tool.Loads {
		if load.Wave != wave {
			continue
		}
		ids, err := load.IDs(roots)
		if err != nil {
			return nil, unexplained("load_error", err)
		}
		for _, id := range ids {
			text, ok := exactjson.Text(id)
			if !ok || text == "" {
				return nil, unexplained("load_error", fmt.Errorf("the id of %s is %s", load.Name, exactjson.Kind(id)))
			}
			if !a.taskAllowsResource(load.Kind, text) {
				return nil, unexplained(outsideTask, fmt.Errorf("the task does not list this %s", load.Kind))
			}
			fetches = append(fetches, &fetch{load: load, id: id, text: text})
		}
	}
	return fetches, nil
}

// readLock adds the tool's lock to the guards, if the locked resource is among the fetches.
func (a *attempt) readLock(ctx context.Context, g guards, fetches []*fetch) (_ guards, err error) {
	for _, f := range fetches {
		resource := operation.Resource{Kind: f.load.Resource.StoredAs(), ID: f.text}
		switch {
		case f.load != a.tool.Lock:
			if f.load == a.tool.Counted() {
				g.resource = resource
			}
		case g.lock == nil:
			g.resource = resource
			g.lock, err = a.gate.Ledger.Lock(ctx, a.Caller.Tenant, resource)
			return g, err
		case g.resource != resource: // the facts that were loaded again name another resource
			return g, store.ErrConflict
		}
	}
	return g, nil
}

// fetchAll runs the fetches at the same time, and leaves each one's result in it.
func (a *attempt) fetchAll(ctx context.Context, principal exactjson.Object, fetches []*fetch) {
	if len(fetches) == 0 {
		return
	}
	began := time.Now()
	var group errgroup.Group
	group.SetLimit(maxFetches - 1)
	run := func(f *fetch) { f.err = panics.Catch(func() error { return a.fetchOne(ctx, principal, f) }) }
	for _, f := range fetches[1:] {
		group.Go(func() error {
			run(f)
			return nil
		})
	}
	run(fetches[0])
	_ = group.Wait() // each fetch keeps its own error
	a.job.upstreamCalls += len(fetches)
	a.job.timings.Upstream += time.Since(began)
}

func (a *attempt) fetchOne(ctx context.Context, principal exactjson.Object, f *fetch) (err error) {
	roots := exactjson.Object{"id": f.id, "principal": principal}
	request, _, err := f.load.Resource.Fetch.BuildFor(a.gate.Upstreams, a.Caller.Tenant, roots)
	if err != nil {
		return err
	}
	how := f.load.Resource.Fetch.Handling(a.purpose(), roots, f.load.Used)
	if a.recording == nil {
		f.reply, err = a.gate.Upstreams.Read(ctx, request, how)
	} else {
		f.reply, err = a.recording.read(ctx, a.gate.Upstreams, request, how)
	}
	if large, ok := errors.AsType[*upstream.TooLargeError](err); ok && large.OK() {
		return err // the size depends on the resource's content, and does not mean that the upstream is failing
	} else if err != nil {
		return fmt.Errorf("%w: %w", catalog.ErrNotOK, err)
	}
	f.facts, err = f.load.Resource.Read(roots, f.reply, f.text, a.Caller.Tenant)
	return err
}

// judgeFetches returns the error that a wave ends in, or nil. A failing upstream
// outranks a missing resource, so that the answer does not show which of two resources exists.
func judgeFetches(wave int, fetches []*fetch) error {
	var refused error
	for _, f := range fetches {
		if f.err == nil {
			continue
		}
		_, isBug := errors.AsType[*panics.Error](f.err)
		switch cause := fmt.Errorf("%s: %w", f.load.Name, f.err); {
		case isBug:
			return cause
		case errors.Is(f.err, catalog.ErrNotOK) && wave > 0:
			return &laterWaveError{cause}
		case errors.Is(f.err, catalog.ErrNotOK):
			return upstreamUnavailable(cause)
		case refused != nil:
		case errors.Is(f.err, catalog.ErrMissing):
			refused = unexplained("not_found", cause)
		case errors.Is(f.err, upstream.ErrNoAccount):
			refused = unexplained("no_account", cause)
		default:
			refused = unexplained("load_error", cause)
		}
	}
	return refused
}

// collect returns the facts and the reply of one load. For a load with `each`, both are lists.
func collect(load *catalog.Load, fetches []*fetch) (value any, reply readReply) {
	all, bodies := []any{}, []any{}
	for _, f := range fetches {
		if f.load == load {
			all, bodies, reply.status = append(all, f.facts), append(bodies, f.reply.Body), f.reply.Status
		}
	}
	if load.Each == nil {
		return all[0], readReply{reply.status, bodies[0]}
	}
	return all, readReply{reply.status, bodies}
}

// resourcesIn returns the ids of the resources among a tool's facts, by kind.
func resourcesIn(tool *catalog.Tool, facts exactjson.Object) map[string][]string {
	resources := map[string][]string{}
	for _, load := range tool.Loads {
		things, isList := facts[load.Name].([]any)
		if !isList {
			things = []any{facts[load.Name]}
		}
		for _, thing := range things {
			id, _ := exactjson.Lookup(thing, "id")
			if text, ok := exactjson.Text(id); ok {
				resources[load.Kind] = append(resources[load.Kind], text)
			}
		}
	}
	return resources
}
