package versions_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"countersign/proxy/internal/demo"
	"countersign/proxy/internal/ledger"
	"countersign/proxy/internal/policy/catalog"
	"countersign/proxy/internal/policy/versions"
	"countersign/proxy/internal/store"
	"countersign/proxy/internal/test/gatewaytest"
)

const frozen = "\ndeny contains \"frozen\" if input.tool == \"get_order\"\n"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(g *gatewaytest.Gateway) *gatewaytest.Reply {
	return g.Call(g.Token(demo.Alice), "GET /orders/O-1001", "")
}

func awaitRead(g *gatewaytest.Gateway, status int) {
	g.T.Helper()
	gatewaytest.Eventually(g.T, fmt.Sprint("a read to give ", status), func() bool { return read(g).Status == status })
}

func awaitMetric(g *gatewaytest.Gateway, line string) {
	g.T.Helper()
	gatewaytest.Eventually(g.T, line, func() bool {
		return strings.Contains(g.Do(g.MetricsURL, "", "GET /metrics", "").Body, "\ncountersign_"+line+"\n")
	})
}

func run(w *gatewaytest.World, code int, want string, args ...string) {
	w.T.Helper()
	if output, got := w.Command(args...); got != code || !strings.Contains(output, want) {
		w.T.Fatalf("%q exits with %d and prints %s\nwant %d and %q", args, got, output, code, want)
	}
}

func TestFromEditToRollback(t *testing.T) {
	t.Parallel()
	w := gatewaytest.NewWorld(t)
	g, other := w.Spawn(), w.Spawn()
	first := g.Console(demo.Operator, "GET /policy", "").Text("active")
	run(w, 1, "No version is kept from before "+first, "policy", "rollback")

	w.Append("policy/get_order.rego", strings.Replace(frozen, "input.tool", "input.tol", 1))
	awaitMetric(g, `policy_reload_failing{folder="policy"} 1`)
	awaitMetric(g, `policy_reloads_total{folder="policy",result="failed"} 1`)
	gatewaytest.Eventually(t, "the status and the log to show the mistake", func() bool {
		status, _ := w.Command("policy", "status")
		return strings.Count(status, "The last reload failed") == 2 &&
			strings.Contains(status, "get_order.rego:7") && strings.Contains(g.Log.String(), "get_order.rego:7")
	})
	read(g).Is(200)

	w.Edit("policy/get_order.rego", "input.tol", "input.tool")
	must(t, g.Process.Process.Signal(syscall.SIGHUP))
	gatewaytest.Eventually(t, "SIGHUP to be heard", func() bool { return strings.Contains(g.Log.String(), "reading the policy again") })
	awaitRead(g, 403)
	awaitRead(other, 403)
	awaitMetric(g, `policy_reload_failing{folder="policy"} 0`)

	run(w, 0, "In force: "+first+", pinned", "policy", "rollback")
	read(g).Is(200)
	read(other).Is(200)
	g.Stop()
	other.Stop()
	run(w, 0, "No gateway is running", "policy", "status")
	g = w.Spawn()
	read(g).Is(200)
	awaitMetric(g, "policy_pinned 1")
	run(w, 0, "from the folder", "policy", "unpin")
	read(g).Refused(403, "denied", "frozen")
	run(w, 1, "No policy version", "policy", "pin", "0000")
	run(w, 0, "pinned", "policy", "pin", first)
	read(g).Is(200)
}

func TestRollbackSkipsWhatAPinSetAside(t *testing.T) {
	t.Parallel()
	w := gatewaytest.NewWorld(t)
	g := w.Start()
	ship := func(comment string) string {
		was := g.Server.Versions.Folder().Version
		w.Append("policy/tools.yaml", "# "+comment+"\n")
		gatewaytest.Eventually(t, "the reload", func() bool { return g.Server.Versions.Folder().Version != was })
		return g.Server.Versions.Folder().Version
	}
	good := g.Server.Versions.Folder().Version
	ship("bad")
	run(w, 1, `unknown command "rolback"`, "policy", "rolback")
	run(w, 0, "In force: "+good, "policy", "rollback")
	ship("half fixed, and never in force")
	fixed := ship("fixed")
	run(w, 0, "In force: "+fixed, "policy", "unpin")
	run(w, 0, "In force: "+good, "policy", "rollback")

	run(w, 0, "In force: "+fixed, "policy", "unpin")
	ship("bad again")
	run(w, 0, "In force: "+fixed, "policy", "rollback")
}

// Each version's rules grant only on a fact that its own tools.yaml computes, so a decision that
// mixed two versions would refuse the call.
func TestSwappingAConfigMapUnderLoad(t *testing.T) {
	gatewaytest.Slow(t)
	t.Parallel()
	w := gatewaytest.NewWorld(t)
	files, err := catalog.ReadFiles(os.DirFS(w.Path("policy")))
	must(t, err)
	must(t, os.RemoveAll(w.Path("policy")))
	grants := map[string]string{}
	swap := func(n int) string {
		mark, next := fmt.Sprint("v", n), catalog.Files{}
		for name, text := range files {
			text = strings.Replace(text, "      disputed:", "      mark: "+mark+"\n      disputed:", 1)
			if name == "get_order.rego" {
				text = fmt.Sprintf("package tools.get_order\nimport rego.v2\ngrant contains %q if input.facts.order.mark == %[1]q\n", mark)
			}
			w.Write("policy/.."+mark+"/"+name, text)
			next[name], _ = text, os.Symlink("..data/"+name, w.Path("policy/"+name))
		}
		must(t, os.Symlink(".."+mark, w.Path("policy/..data_tmp")))
		must(t, os.Rename(w.Path("policy/..data_tmp"), w.Path("policy/..data")))
		must(t, os.RemoveAll(w.Path(fmt.Sprint("policy/..v", n-1))))
		grants[next.Version()] = mark
		return next.Version()
	}
	swap(0)
	g := w.Start()
	var calls atomic.Int64
	var stop atomic.Bool
	var load sync.WaitGroup
	finish := func() { stop.Store(true); load.Wait() }
	defer finish()
	for range 4 {
		load.Go(func() {
			for token := g.Token(demo.Alice); !stop.Load(); time.Sleep(10 * time.Millisecond) {
				if r := g.Call(token, "GET /orders/O-1001", ""); r.Status != 200 {
					t.Errorf("a call got %s", r)
				}
				calls.Add(1)
			}
		})
	}
	for n := 1; n <= 8; n++ {
		version := swap(n)
		if n > 1 {
			g.Server.Reloader.Nudge()
		}
		gatewaytest.Eventually(t, "the swap to serve", func() bool { return g.Server.Versions.Folder().Version == version })
	}
	finish()
	records := g.Audit("acme")
	for _, r := range records {
		if !slices.Equal(r.Grants, []string{grants[r.Policy]}) {
			t.Fatalf("the version %s granted %q", r.Policy, r.Grants)
		}
	}
	if int64(len(records)) != calls.Load() || records[0].Policy == records[len(records)-1].Policy {
		t.Errorf("%d calls left %d records, from %s on", calls.Load(), len(records), records[0].Policy)
	}
}

func TestAHalfWrittenFolderIsSkipped(t *testing.T) {
	t.Parallel()
	w := gatewaytest.NewWorld(t)
	g := w.Start()
	must(t, os.CopyFS(w.Path("copy"), os.DirFS(w.Path("policy"))))
	registry := versions.New(g.Server.Ledger, time.Minute)
	r := versions.NewReloader(registry, versions.Settings{Main: catalog.Under(g.Server.Config, w.Path("copy"))}, g.Server.Log)
	must(t, r.Open(t.Context(), g.Server.Versions.Folder()))
	must(t, r.Start(t.Context()))
	first := registry.Folder()

	w.Edit("copy/create_refund.rego", `deny contains "order_disputed"`, "# ") // compiles, and lacks a rule
	r.Look(t.Context())
	w.Write("copy/create_refund.rego", w.Read("policy/create_refund.rego")+"# whole\n")
	if r.Look(t.Context()); registry.Folder() != first {
		t.Fatal("content was loaded before it had settled")
	}
	if r.Look(t.Context()); !strings.HasSuffix(registry.Folder().Files["create_refund.rego"], "# whole\n") {
		t.Fatal("the whole content was not loaded")
	}
	must(t, os.RemoveAll(w.Path("copy")))
	r.Look(t.Context())
	if r.Look(t.Context()); r.Folders()[0].Error == "" || r.Folders()[0].Version != registry.Folder().Version {
		t.Errorf("without its folder the replica says %+v", r.Folders())
	}
}

func TestOnlyVersionsThatNothingNeedsAreDropped(t *testing.T) {
	t.Parallel()
	w := gatewaytest.NewWorld(t)
	w.Edit("policy/tools.yaml", "r.note == operation.id", `r.note == "never"`)
	g := w.Start()
	g.Shop.Inject(demo.Fault{After: true, Drop: true})
	g.Refund(g.Token(demo.Alice), "O-1001", "R-1", "10").Is(202).Has("state", "unknown")
	first := g.Server.Versions.Folder()
	registry, versions := versions.New(g.Server.Ledger, time.Minute), []string{first.Version}
	for n := range 103 {
		c := *first
		c.Version = fmt.Sprint("version-", n)
		must(t, registry.Publish(t.Context(), &c))
		if versions = append(versions, c.Version); n == 0 {
			g.Console(demo.Operator, "PUT /policy/pin", `{"version": "version-0"}`).Is(200)
		}
	}
	dropped := func() (gone []string) {
		must(t, registry.Prune(t.Context()))
		for _, version := range versions {
			if doc, _ := ledger.Get[catalog.Files](t.Context(), g.Server.Ledger, store.Platform, "policy/"+version); doc.Version == "" {
				gone = append(gone, version)
			}
		}
		return gone
	}
	if gone := slices.Concat(dropped(), dropped()); gone != nil {
		t.Errorf("%q were dropped within the retention", gone)
	}
	g.Stop() // so that only the operation needs the first version
	w.Edit("policy/data.yaml", "10000", "10001")
	w.Advance(91 * 24 * time.Hour)
	g = w.Start()
	registry = g.Server.Versions
	if gone := dropped(); !slices.Equal(gone, versions[2:4]) {
		t.Errorf("%q were dropped, want %q", gone, versions[2:4])
	}
	if releases, _ := g.Store().Count(t.Context(), store.Platform, "releases"); releases != 100 {
		t.Errorf("%d releases are kept", releases)
	}
}
