package e2e

import (
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"testing"
	"time"

	"countersign/proxy/internal/demo"
	"countersign/proxy/internal/server"
	"countersign/proxy/internal/test/gatewaytest"
)

// sampleTime is far in the future, so that no store drops the sample's budget counters as expired.
var sampleTime = time.Date(2100, time.January, 1, 12, 0, 0, 0, time.UTC)

// sampleWorld returns a world whose issuer and shop have the same URLs in every run, because stored
// operations contain those URLs.
func sampleWorld(t *testing.T, now time.Time) (w *gatewaytest.World, start func() *gatewaytest.Gateway) {
	w = gatewaytest.NewWorld(t)
	w.Advance(time.Until(now))
	w.Edit("countersign.yaml", "url: "+w.Login.Issuer(), "url: https://login.example.com")
	w.Edit("countersign.yaml", "url: "+w.ShopURL, "url: https://shop.example.com")
	w.Edit("policy/tools.yaml", "USD: 30000", "USD: 10000")
	w.Login = demo.NewLogin("https://login.example.com")
	w.Login.Now = w.Now
	w.Write("jwks.json", string(w.Login.JWKS()))
	shop, _ := url.Parse(w.ShopURL)
	return w, func() *gatewaytest.Gateway {
		return w.Start(func(o *server.Options) { o.Transport = sendTo{shop} })
	}
}

type sendTo struct{ host *url.URL }

func (s sendTo) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.URL.Scheme, r.URL.Host = s.host.Scheme, s.host.Host
	return http.DefaultTransport.RoundTrip(r)
}

func run(w *gatewaytest.World, args ...string) string {
	w.T.Helper()
	output, code := w.Command(args...)
	if code != 0 {
		w.T.Fatalf("%v: exit %d: %s", args, code, output)
	}
	return output
}

func copyFolder(t *testing.T, to, from string) {
	t.Helper()
	if err := os.CopyFS(to, os.DirFS(from)); err != nil {
		t.Fatal(err)
	}
}

// writeSample writes a state folder, keys, a backup and an audit export to dir. This is how
// testdata/format-1 was made.
func writeSample(t *testing.T, dir string) {
	w, start := sampleWorld(t, sampleTime)
	g, alice := start(), w.Token(demo.Alice)
	g.Refund(alice, "O-1001", "R-1", "60.00", "Idempotency-Key", "first").Is(201)
	held := g.Refund(alice, "O-1002", "R-3", "1500").Is(202).Operation()
	g.Approve(demo.Supervisor, held).Is(200).Has("state", "held")
	g.Shop.Inject(demo.Fault{Drop: true})
	g.Refund(w.Token(demo.Bob), "O-2001", "R-6", "1.00").Is(202).Has("state", "unknown")
	g.Call(w.Token(demo.Bob), "GET /orders/O-1001", "").Is(403)
	g.Console(demo.Operator, "PUT /pauses/proposals?tenant=globex", "").Is(200)
	g.Stop()
	run(w, "state", "export", filepath.Join(dir, "backup.jsonl"))
	copyFolder(t, filepath.Join(dir, "state"), w.Path("state"))
	copyFolder(t, filepath.Join(dir, "keys"), w.Path("keys"))
	for name, args := range map[string][]string{"audit.jsonl": {"audit", "export"}, "public.json": {"keys", "public"}} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(run(w, args...)), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

func TestWhatWasStoredOpensWhole(t *testing.T) {
	t.Parallel()
	samples, _ := filepath.Glob(filepath.Join(gatewaytest.Root(), "testdata", "format-*"))
	if len(samples) == 0 {
		t.Error("testdata has no sample")
	}
	current := t.TempDir()
	if dir := os.Getenv("COUNTERSIGN_WRITE_SAMPLE"); dir != "" {
		current = dir
	}
	writeSample(t, current)

	for i, sample := range append([]string{current}, samples...) {
		name := filepath.Base(sample)
		if i == 0 {
			name = "this release"
		}
		t.Run(name+"/state", func(t *testing.T) {
			openSample(t, sample, func(w *gatewaytest.World) { copyFolder(t, w.Path("state"), filepath.Join(sample, "state")) })
		})
		t.Run(name+"/backup", func(t *testing.T) {
			openSample(t, sample, func(w *gatewaytest.World) { run(w, "state", "import", filepath.Join(sample, "backup.jsonl")) })
		})
	}
}

func openSample(t *testing.T, sample string, restore func(*gatewaytest.World)) {
	w, start := sampleWorld(t, sampleTime.Add(10*time.Minute))
	copyFolder(t, w.Path("keys"), filepath.Join(sample, "keys"))
	restore(w)
	audit, public := filepath.Join(sample, "audit.jsonl"), filepath.Join(sample, "public.json")
	run(w, "audit", "verify", audit, "--keys", public)

	g, alice := start(), w.Token(demo.Alice)
	g.Refund(alice, "O-1001", "R-1", "60").Is(201).Has("amount", "60.00")
	g.Refund(alice, "O-1001", "R-1", "61", "Idempotency-Key", "first").Refused(422, "key_reused")
	g.Refund(alice, "O-1002", "R-4", "40.01").Is(202).Because("budget:customer_daily")
	g.Refund(w.Token(demo.Bob), "O-2001", "R-6", "1.00").Is(202).Has("state", "unknown")
	g.Refund(w.Token(demo.Gina), "O-3001", "R-7", "1.00").Refused(503, "paused")
	wantWrites(t, g, 0)

	// The held refund has one of its two approvals. It is sent only if its digest is unchanged.
	held := g.Refund(alice, "O-1002", "R-3", "1500").Is(202).Has("state", "held").Operation()
	g.Approve(demo.Supervisor2, held).Is(200).Has("state", "queued")
	g.Await(alice, held, "succeeded")
	wantWrites(t, g, 1)

	// The audit log's chain continues from the old export, and verifies with the old keys.
	g.Stop()
	w.Write("audit.jsonl", run(w, "audit", "export"))
	run(w, "audit", "verify", "audit.jsonl", "--keys", public, "--checkpoint", audit)
}
