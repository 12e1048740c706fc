package gatewaytest

import (
	"bytes"
	"context"
	"log/slog"
	"net/http"
	"sync"

	"countersign/proxy/internal/audit"
	"countersign/proxy/internal/config"
	"countersign/proxy/internal/server"
	"countersign/proxy/internal/store"
	"countersign/proxy/internal/store/sqlite"
	"countersign/proxy/internal/value/exactjson"
)

// Gateway is a running gateway.
type Gateway struct {
	*World
	AgentsURL, ConsoleURL, MetricsURL string

	Server  *server.Server // nil if the gateway came from Spawn
	Process *Process       // nil if the gateway came from Start
	Client  *http.Client
	Log     *Buffer
	Stop    func() // shuts the gateway down gracefully; the end of the test also stops it

	store store.Store
}

func (w *World) newGateway() *Gateway {
	g := &Gateway{World: w, Log: &Buffer{}, Client: &http.Client{
		Transport:     &http.Transport{MaxIdleConnsPerHost: 64},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	w.T.Cleanup(func() {
		if log := g.Log.String(); w.T.Failed() {
			w.T.Logf("the end of the gateway's log:\n%s", log[max(0, len(log)-4000):])
		}
	})
	return g
}

// Start runs a gateway in this process, on SQLite. Each change may edit the server's options, for
// example to wrap the store.
func (w *World) Start(changes ...func(*server.Options)) *Gateway {
	w.T.Helper()
	g := w.newGateway()
	c, err := config.Load(w.Path("countersign.yaml"))
	w.must(err)
	listeners, err := server.Listen(c)
	w.must(err)
	state, err := sqlite.Open(w.Path("state"))
	w.must(err)
	options := server.Options{Store: state, Now: w.Now, Log: slog.New(slog.NewJSONHandler(g.Log, nil))}
	for _, change := range changes {
		change(&options)
	}
	g.store = options.Store
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	g.Stop = sync.OnceFunc(func() {
		g.Client.CloseIdleConnections()
		cancel()
		running.Wait()
		listeners.Close()
		w.must(state.Close())
	})
	w.T.Cleanup(g.Stop)
	g.Server, err = server.New(ctx, c, options)
	w.must(err)
	g.AgentsURL, g.ConsoleURL, g.MetricsURL = listeners.Agents.URL, listeners.Console.URL, listeners.Metrics.URL
	running.Go(func() {
		if err := g.Server.Run(ctx, listeners); err != nil {
			w.T.Error(err)
		}
	})
	return g
}

// Audit returns a tenant's audit records. It works only for a gateway that came from Start.
func (g *Gateway) Audit(tenant string) []audit.Record {
	g.T.Helper()
	entries, err := g.Store().ReadLog(context.Background(), tenant, 0, 1_000_000)
	g.must(err)
	records := make([]audit.Record, len(entries))
	for i, entry := range entries {
		g.must(exactjson.Unmarshal(entry.Line, &records[i]))
	}
	return records
}

// Decision returns the first audit record of a decision about the request that got this reply. It
// searches both of the demo's tenants.
func (g *Gateway) Decision(r *Reply) audit.Record {
	g.T.Helper()
	for _, tenant := range []string{"acme", "globex"} {
		for _, record := range g.Audit(tenant) {
			if record.Event == audit.Decision && record.Request == r.Header.Get("Countersign-Request") {
				return record
			}
		}
	}
	g.T.Fatalf("no decision was recorded for %s", r)
	return audit.Record{}
}

// Store returns the gateway's store, or nil if the gateway came from Spawn.
func (g *Gateway) Store() store.Store { return g.store }

// Buffer collects a log. It is safe for concurrent use.
type Buffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
