package scenario

import (
	"maps"
	"os"
	"path/filepath"
	"slices"

	"countersign/proxy/internal/config"
	"countersign/proxy/internal/policy/catalog"
	"countersign/proxy/internal/value/exactjson"
)

// stage returns the config for a scenario's gateway, which keeps its files in dir. From the real
// config file it takes only what affects a decision or a request: never a host, a secret, a key or
// the state.
func (r *Runner) stage(dir string, f *File) (*config.Config, error) {
	if err := os.WriteFile(filepath.Join(dir, "write"), []byte(writeCredential), 0o600); err != nil {
		return nil, err
	}
	upstreams := exactjson.Object{}
	for _, name := range upstreamsOf(r.catalog) {
		upstreams[name] = r.stageUpstream(name)
	}
	c, err := config.Parse(filepath.Join(dir, "countersign.yaml"), exactjson.Encode(exactjson.Object{
		"version": exactjson.Int(1), "environment": "test", "agents": exactjson.Object{}, "upstreams": upstreams,
		"issuers": []any{exactjson.Object{"url": defaultIssuer, "tenants": []any{defaultTenant}, "audience": "countersign"}},
	}))
	if err != nil {
		return nil, err
	}
	c.Issuers = nil
	if cfg := r.cfg; cfg != nil {
		c.Environment, c.Limits, c.Retention = cfg.Environment, cfg.Limits, cfg.Retention
		for name, agent := range cfg.Agents {
			c.Agents[name] = config.Agent{Scopes: agent.Scopes, RequireTask: agent.RequireTask}
		}
	}
	for _, caller := range f.Callers {
		caller.trust(c, slices.Collect(maps.Keys(r.catalog.Scopes)))
	}
	return c, nil
}

func (r *Runner) stageUpstream(name string) exactjson.Object {
	staged := exactjson.Object{"url": "https://" + hostOf(name), "write_auth": exactjson.Object{"bearer": exactjson.Object{"file": "write"}}}
	if r.cfg != nil && r.cfg.Upstreams[name].Timeout > 0 {
		staged["timeout"] = r.cfg.Upstreams[name].Timeout.String() // a send's deadline depends on the timeout
		breaker := r.cfg.Upstreams[name].Breaker
		staged["breaker"] = exactjson.Object{"after": exactjson.Int(int64(breaker.After)), "retry": breaker.Retry.String()}
	}
	return staged
}

func upstreamsOf(c *catalog.Catalog) []string {
	var names []string
	for _, resource := range c.Resources {
		names = append(names, resource.Fetch.Upstream)
	}
	for _, tool := range c.Tools {
		if tool.Send != nil {
			names = append(names, tool.Send.Upstream)
		}
		if lookup := tool.Reconcile.Lookup; lookup != nil {
			names = append(names, lookup.Upstream)
		}
	}
	return names
}
