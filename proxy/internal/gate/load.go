package gate

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"countersign/proxy/internal/operation"
	"countersign/proxy/internal/policy/catalog"
	"countersign/proxy/internal/store"
	"countersign/proxy/internal/upstream"
	"countersign/proxy/internal/value/exactjson"
	"countersign/proxy/internal/value/panics"
)

// maxFetches is how many requests one call has open at once.
const maxFetches = 8

// loaded is the reply of the last load: the result of a read without `send`.
type loaded struct {
	status int
	body   any
}

// fetch is one thing to load.
type fetch struct {
	load *catalog.Load
	id   any
	text string // of the id

	reply *upstream.Response
	facts exactjson.Object
	err   error
}

// load fetches the facts, wave by wave. They are never cached.
func (p *pass) load(ctx context.Context) error {
	facts := exactjson.Object{}
	p.roots["facts"] = facts
	for wave := 0; len(facts) < len(p.tool.Loads); wave++ {
		fetches, err := p.plan(wave)
		if err != nil {
			return err
		}
		if restart, err := p.readLock(ctx, fetches); err != nil {
			return err
		} else if restart {
			return p.load(ctx)
		}
		p.fetchAll(ctx, fetches)
		if err := p.judgeFetches(wave, fetches); err != nil {
			return err
		}
		p.collect(wave, fetches, facts)
	}
	return nil
}

func (p *pass) plan(wave int) ([]*fetch, error) {
	var fetches []*fetch
	for _, load := range p.tool.Loads {
		if load.Wave != wave {
			continue
		}
		ids, err := load.IDs(p.roots)
		if err != nil {
			return nil, unexplained("load_error", err)
		}
		for _, id := range ids {
			text, ok := exactjson.Text(id)
			if !ok || text == "" {
				return nil, unexplained("load_error", fmt.Errorf("the id of %s is %s", load.Name, exactjson.Kind(id)))
			}
			if !p.taskAllowsResource(load.Kind, text) {
				return nil, unexplained(outsideTask, fmt.Errorf("the task does not list this %s", load.Kind))
			}
			fetches = append(fetches, &fetch{load: load, id: id, text: text})
		}
	}
	return fetches, nil
}

// readLock reads the lock before any fact that the decision rests on. If it took
// facts to learn which lock, they must be loaded again.
func (p *pass) readLock(ctx context.Context, fetches []*fetch) (restart bool, err error) {
	for _, f := range fetches {
		resource := operation.Resource{Kind: f.load.Resource.StoredAs(), ID: f.text}
		switch {
		case f.load != p.tool.Lock:
			if f.load == p.tool.Counted() {
				p.resource = resource
			}
		case p.lock == nil:
			p.resource = resource
			p.lock, err = p.gate.Ledger.Lock(ctx, p.Caller.Tenant, resource)
			return f.load.Wave > 0, err
		case p.resource != resource:
			return false, store.ErrConflict
		}
	}
	return false, nil
}

func (p *pass) fetchAll(ctx context.Context, fetches []*fetch) {
	if len(fetches) == 0 {
		return
	}
	began := time.Now()
	var group errgroup.Group
	group.SetLimit(maxFetches - 1)
	run := func(f *fetch) { f.err = panics.Catch(func() error { return p.fetchOne(ctx, f) }) }
	for _, f := range fetches[1:] {
		group.Go(func() error {
			run(f)
			return nil
		})
	}
	run(fetches[0])
	_ = group.Wait() // each fetch keeps its own error
	p.cost.upstreamCalls += len(fetches)
	p.cost.Upstream += time.Since(began)
}

func (p *pass) fetchOne(ctx context.Context, f *fetch) (err error) {
	roots := exactjson.Object{"id": f.id, "principal": p.roots["principal"]}
	request, _, err := p.gate.build(&f.load.Resource.Fetch, roots, p.Caller.Tenant)
	if err != nil {
		return err
	}
	request.Keep = f.load.Used
	f.reply, err = p.fetch(ctx, request)
	if large, ok := errors.AsType[*upstream.TooLargeError](err); ok && large.OK() {
		return err // its size is the resource's content, and not a failing shop
	} else if err != nil {
		return fmt.Errorf("%w: %w", catalog.ErrNotOK, err)
	}
	f.facts, err = f.load.Resource.Read(roots, f.reply, f.text, p.Caller.Tenant)
	return err
}

// judgeFetches lets a failing shop outrank a missing thing, so that the answer
// does not show which of two things exists.
func (p *pass) judgeFetches(wave int, fetches []*fetch) error {
	var refused *refusal
	for _, f := range fetches {
		if f.err == nil {
			continue
		}
		_, isBug := errors.AsType[*panics.Error](f.err)
		switch cause := fmt.Errorf("%s: %w", f.load.Name, f.err); {
		case isBug:
			return cause
		case errors.Is(f.err, catalog.ErrNotOK):
			// That a later wave began at all shows that the first one's things exist.
			if wave > 0 && !p.grantedSoFar() {
				refused = unexplained("upstream_unavailable", cause)
				refused.transient = true
				return refused
			}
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
	if refused != nil {
		return refused
	}
	return nil
}

func (p *pass) collect(wave int, fetches []*fetch, facts exactjson.Object) {
	for i, load := range p.tool.Loads {
		if load.Wave != wave {
			continue
		}
		all, bodies, status := []any{}, []any{}, 0
		for _, f := range fetches {
			if f.load == load {
				all, bodies, status = append(all, f.facts), append(bodies, f.reply.Body), f.reply.Status
			}
		}
		last := loaded{status, bodies}
		if facts[load.Name] = all; load.Each == nil {
			facts[load.Name], last.body = all[0], bodies[0]
		}
		if i == len(p.tool.Loads)-1 {
			p.loaded = last
		}
	}
}

// build makes a request for a tenant's account.
func (g *Gate) build(r *catalog.Request, roots exactjson.Object, tenant string) (*upstream.Request, upstream.Destination, error) {
	destination, err := g.Upstreams.Destination(r.Upstream, tenant)
	if err != nil {
		return nil, destination, err
	}
	request, err := r.Build(roots)
	if err == nil {
		destination.Address(request)
	}
	return request, destination, err
}

// resourcesIn returns the ids among a tool's facts, by kind.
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
