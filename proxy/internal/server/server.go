// Package server puts the parts of a gateway together, around a store, a clock
// and a network that its caller chooses.
package server

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"countersign/proxy/internal/admin"
	"countersign/proxy/internal/agentapi"
	"countersign/proxy/internal/agentapi/mcp"
	"countersign/proxy/internal/agentapi/webhook"
	"countersign/proxy/internal/audit"
	"countersign/proxy/internal/audit/auditlog"
	"countersign/proxy/internal/config"
	"countersign/proxy/internal/console"
	"countersign/proxy/internal/console/web"
	"countersign/proxy/internal/gate"
	"countersign/proxy/internal/identity"
	"countersign/proxy/internal/keys"
	"countersign/proxy/internal/ledger"
	"countersign/proxy/internal/policy/catalog"
	"countersign/proxy/internal/policy/versions"
	"countersign/proxy/internal/server/telemetry"
	"countersign/proxy/internal/store"
	"countersign/proxy/internal/upstream"
	"countersign/proxy/internal/value/memory"
	"countersign/proxy/internal/worker"
	"countersign/proxy/internal/worker/notify"
)

// Options are a gateway's surroundings. Only Store is required.
type Options struct {
	Store     store.Store
	Log       *slog.Logger
	Now       func() time.Time
	Transport http.RoundTripper // in place of the network to the upstreams
	Catalog   *catalog.Catalog  // in place of reading the policy folder
}

// Server is a gateway that is ready to Run, or to be driven part by part.
type Server struct {
	Config   *config.Config
	Log      *slog.Logger
	Ring     *keys.Ring
	Ledger   *ledger.Ledger
	Versions *versions.Registry
	Gate     *gate.Gate
	Admin    *admin.Service
	Worker   *worker.Worker
	Sealer   *auditlog.Sealer

	Reloader *versions.Reloader
	tracing  *telemetry.Tracing

	Agents  *agentapi.API
	Console *console.Console
	Metrics *http.ServeMux

	background []func(context.Context) // run beside the listeners until ctx ends
	stop       context.CancelFunc      // ends Gate.Serving
}

// New opens no listener and starts no work.
func New(ctx context.Context, c *config.Config, options Options) (*Server, error) {
	if options.Now == nil {
		options.Now = time.Now
	}
	if options.Log == nil {
		options.Log = slog.New(slog.DiscardHandler)
	}
	now := func() time.Time { return options.Now().UTC() }
	s := &Server{Config: c, Log: options.Log, Metrics: http.NewServeMux()}
	var err error
	if options.Catalog == nil {
		if options.Catalog, err = catalog.Open(FolderOptions(c, c.Policy)); err != nil {
			return nil, err
		}
	}
	if s.Ring, err = keys.Open(c.Keys); err != nil {
		return nil, fmt.Errorf("keys: %w", err)
	}
	s.Admin = NewAdmin(c, options.Store, now)
	s.Admin.Masker = audit.Masker{Key: s.Ring.Derive("audit mask")}
	s.Ledger, s.Versions = s.Admin.Ledger, s.Admin.Versions

	s.Gate = &gate.Gate{Config: c, Ledger: s.Ledger, Versions: s.Versions, Memory: memory.NewBudget(c.Limits.DecodedBytes), Masker: s.Admin.Masker, Log: s.Log}
	s.Gate.Serving, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	if s.Gate.Verifier, err = identity.New(c, s.Ring, now, s.Log); err != nil {
		return nil, err
	}
	if s.tracing, err = telemetry.NewTracing(ctx, s.Log); err != nil {
		return nil, err
	}
	s.Gate.Upstreams, err = upstream.New(c.Upstreams, upstream.Options{ReplyBytes: c.Limits.ReplyBytes, Now: now, Transport: options.Transport, Wrap: s.tracing.Transport})
	if err != nil {
		return nil, err
	}

	s.Worker = worker.New(options.Store, now, s.Log)
	s.Worker.Handle(ledger.SendQueue, s.Gate.Advance)
	s.Worker.Handle(ledger.ReconcileQueue, s.Gate.Advance)
	s.Worker.Handle(ledger.PurgeQueue, s.Ledger.Purge)
	couriers, err := notify.Couriers(c, s.Ledger, s.Log)
	if err != nil {
		return nil, err
	}
	for _, courier := range couriers {
		s.Worker.Handle(courier.Queue, courier.Deliver)
	}
	s.Ledger.OnDue = s.Worker.Wake
	s.Sealer = auditlog.NewSealer(s.Ledger, s.Ring, s.Log)
	s.Admin.Sealer = s.Sealer
	s.background = append(s.background, s.Worker.Run, s.Sealer.Run)

	s.Agents = agentapi.New(s.Gate, s.Ring)
	mcp.Mount(s.Agents, c, s.Log)
	webhooks := s.Agents.Anonymous("webhooks", &webhook.Door{Config: c, Ledger: s.Ledger, Versions: s.Versions, Log: s.Log})
	s.Agents.Handle("POST /countersign/webhooks/{upstream}", webhooks)
	s.Agents.Handle("POST /countersign/webhooks/{upstream}/{tenant}", webhooks)
	s.Console = console.New(s.Admin, s.Gate.Verifier, s.Log)
	s.Console.Handle("/", web.New(s.Admin, s.Ring, s.Log))
	s.addHealth()
	s.addReloader()
	s.addTelemetry()

	if err := s.Ledger.Bind(ctx); err != nil {
		return nil, fmt.Errorf("state: %w", err)
	}
	for _, doubt := range c.Doubts {
		s.Log.Warn("the operator's file has a warning", "warning", doubt.String())
	}
	if err := s.Reloader.Open(ctx, options.Catalog); err != nil {
		return nil, fmt.Errorf("storing the policy: %w", err)
	}
	return s, nil
}

// NewAdmin returns what a command needs to act on a gateway's state.
func NewAdmin(c *config.Config, s store.Store, now func() time.Time) *admin.Service {
	l := &ledger.Ledger{Store: s, Now: now, Retention: c.Retention.Operations}
	notify.Attach(l, c.Notify)
	return &admin.Service{Config: c, Ledger: l, Versions: versions.New(l, c.Limits.PolicyTime)}
}

// FolderOptions returns how a policy folder is compiled under an operator's file.
func FolderOptions(c *config.Config, dir string) catalog.Options {
	return catalog.Under(c, dir)
}
