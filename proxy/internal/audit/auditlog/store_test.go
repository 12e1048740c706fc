package auditlog_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"countersign/proxy/internal/audit"
	"countersign/proxy/internal/audit/auditlog"
	"countersign/proxy/internal/audit/verify"
	"countersign/proxy/internal/keys"
	"countersign/proxy/internal/ledger"
	"countersign/proxy/internal/store"
	"countersign/proxy/internal/store/sqlite"
	"countersign/proxy/internal/test/gatewaytest"
	"countersign/proxy/internal/value/exactjson"
)

// rig is a store and keys, with no gateway.
type rig struct {
	testing.TB
	store  store.Store
	ledger *ledger.Ledger
	ring   *keys.Ring
	dir    string
}

func newRig(t testing.TB) *rig {
	r := &rig{TB: t, dir: t.TempDir()}
	s, err := sqlite.Open(filepath.Join(r.dir, "state"))
	r.must(err)
	t.Cleanup(func() { r.must(s.Close()) })
	r.store, r.ledger = s, ledger.New(s, ledger.Options{Now: time.Now})
	r.ring, err = keys.Open(filepath.Join(r.dir, "keys"))
	r.must(err)
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// add stores refusals whose arguments imitate an allowed call's record.
func (r *rig) add(tenant string, n int) {
	tx := r.ledger.Begin(tenant)
	for i := range n {
		tx.Record(&audit.Record{
			Event: audit.Decision, Request: fmt.Sprint("req_", i), Tool: "get_order", Verdict: audit.Deny, Detail: `,"decision":"allow"`,
			Args: exactjson.Object{"a": "b", "action": audit.Recheck, "decision": audit.Allow, "order_id": strings.Repeat("7", 400)},
		})
	}
	if err := tx.Commit(r.Context()); err != nil {
		r.Error(err)
	}
}

func (r *rig) sealer(s store.Store) *auditlog.Sealer {
	return auditlog.NewSealer(ledger.New(s, ledger.Options{Now: time.Now}), r.ring, slog.New(slog.DiscardHandler))
}

func (r *rig) seal() { r.must(r.sealer(r.store).Seal(r.Context())) }

func (r *rig) export() string {
	var out strings.Builder
	r.must((&auditlog.Export{Ledger: r.ledger, Tenant: store.AnyTenant}).Run(r.Context(), &out))
	return out.String()
}

func (r *rig) archive(s store.Store, before time.Time) error {
	public, err := verify.ParseKeys(r.ring.JWKS())
	r.must(err)
	a := auditlog.Archive{
		Ledger: ledger.New(s, ledger.Options{Now: time.Now}), Keys: public,
		Dir: filepath.Join(r.dir, "archive"), Before: before, Filed: func(string, int64) {},
	}
	return a.Run(r.Context(), store.AnyTenant)
}

// wantAll fails the test unless the archives and the store together contain want records.
func (r *rig) wantAll(want int64) {
	r.Helper()
	files, _ := filepath.Glob(filepath.Join(r.dir, "archive", "*", "*.jsonl"))
	var all strings.Builder
	for _, file := range files {
		text, err := os.ReadFile(file)
		r.must(err)
		all.Write(text)
	}
	if _, records := complete(r, r.ring.JWKS(), all.String()+r.export()); records != want {
		r.Fatalf("there are %d records, want %d", records, want)
	}
}

// dying is a store that allows left more writes, and fails all later ones. If after is set, the
// first write that fails still takes effect.
type dying struct {
	store.Store
	mu    sync.Mutex
	left  int
	after bool
}

func (d *dying) write(do func() error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.left--; d.left >= 0 {
		return do()
	}
	if d.left == -1 && d.after {
		_ = do()
	}
	return errors.New("the store has gone")
}

func (d *dying) Commit(ctx context.Context, c *store.Commit) error {
	return d.write(func() error { return d.Store.Commit(ctx, c) })
}

func (d *dying) TrimLog(ctx context.Context, tenant string, through int64) error {
	return d.write(func() error { return d.Store.TrimLog(ctx, tenant, through) })
}

func TestLongWorkTellsItsProgress(t *testing.T) {
	r := newRig(t)
	r.add("acme", 3000)
	r.add("globex", 500)
	r.seal()
	var steps []int64
	follow := func(whole int64) func(done, total int64) {
		steps = nil
		return func(done, total int64) {
			if steps = append(steps, done); total != whole || !slices.IsSorted(steps) {
				t.Fatalf("told %v of %d, want a rise to %d", steps, total, whole)
			}
		}
	}
	var out bytes.Buffer
	r.must((&auditlog.Export{Ledger: r.ledger, Tenant: store.AnyTenant, Progress: follow(3500)}).Run(t.Context(), &out))
	if len(steps) < 3 || steps[len(steps)-1] != 3500 {
		t.Errorf("the export told %v", steps)
	}

	file, size := filepath.Join(r.dir, "export.jsonl"), int64(out.Len())
	r.must(os.WriteFile(file, out.Bytes(), 0o600))
	r.must(verify.ReadFiles(t.Context(), []string{file}, func(_ context.Context, _ string, from io.Reader) error {
		_, err := io.Copy(io.Discard, from)
		return err
	}, follow(size)))
	if len(steps) < 3 || steps[len(steps)-1] != size {
		t.Errorf("reading %d bytes told %v", size, steps)
	}
}

func TestReplicasSealAtOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var all sync.WaitGroup
	for range 4 {
		all.Go(func() {
			sealer := r.sealer(r.store)
			for i := range 10 {
				r.add([]string{"acme", "globex"}[i%2], 1+i*i*15)
				if err := sealer.Seal(t.Context()); err != nil {
					t.Error(err)
				}
			}
		})
	}
	all.Wait()
	const records = 4 * (10 + 285*15)
	r.wantAll(records)
	hours, err := auditlog.Activity(t.Context(), r.ledger, store.AnyTenant, 2)
	if r.must(err); hours[0].Refused+hours[1].Refused != records || hours[1].Allowed != 0 {
		t.Errorf("the tally is %+v", hours)
	}
}

func TestACrashAtAnyWriteLosesNothing(t *testing.T) {
	t.Parallel()
	for writes := range 6 {
		for _, after := range []bool{false, true} {
			r := newRig(t)
			r.add("acme", audit.MaxSealed+1)
			s := &dying{Store: r.store, left: writes, after: after}
			if err := errors.Join(r.sealer(s).Seal(t.Context()), r.archive(s, time.Now().Add(time.Hour))); (err == nil) != (writes == 5) {
				t.Fatalf("with %d writes left: %v", writes, err)
			}
			r.add("acme", 2)
			r.seal()
			r.add("acme", 1)
			r.must(r.archive(r.store, time.Now().Add(time.Hour)))
			if left, _ := r.store.ReadLog(t.Context(), "acme", 0, 9); len(left) != 1 {
				t.Fatalf("%d records are left in the store, want the unsealed one", len(left))
			}
			r.seal()
			r.wantAll(audit.MaxSealed + 4)
		}
	}
}

func TestRecordsStayUnlessTheirFileVerifies(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.add("../Acme", 3)
	r.add("acme", 3)
	r.seal()
	before := r.export()
	if r.must(r.archive(r.store, time.Now().Add(-time.Hour))); r.export() != before {
		t.Fatal("records that are too new were archived")
	}
	stranger := filepath.Join(r.dir, "archive", "tenant-acme", "0000000000000001.jsonl")
	r.must(os.WriteFile(stranger, nil, 0o600))
	if err := r.archive(r.store, time.Now().Add(time.Hour)); err == nil || !strings.Contains(err.Error(), "the records stay in the store") {
		t.Fatalf("got %v", err)
	}
	if tenants, _ := complete(t, r.ring.JWKS(), r.export()); len(tenants) != 1 || tenants[0] != "acme" {
		t.Errorf("the store has the logs of %q", tenants)
	}
	r.wantAll(6)
}

func TestARecordTakenFromTheStoreIsNamed(t *testing.T) {
	t.Parallel()
	for _, sealedFirst := range []bool{false, true} {
		r := newRig(t)
		if r.add("acme", 3); sealedFirst {
			r.seal()
		}
		r.must(r.store.TrimLog(t.Context(), "acme", 1))
		r.seal()
		if _, err := verifyExport(t, r.ring.JWKS(), r.export()); err == nil || !strings.Contains(err.Error(), `record 1 of "acme" was removed`) {
			t.Errorf("got %v", err)
		}
	}
}

func TestFollowGoesOnAcrossNewTenantsAndKeys(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	ctx, stop := context.WithCancel(t.Context())
	out, done := &gatewaytest.Buffer{}, make(chan error)
	go func() { done <- (&auditlog.Export{Ledger: r.ledger, Tenant: store.AnyTenant}).Follow(ctx, out) }()
	for i, tenant := range []string{"acme", "globex", "acme"} {
		r.add(tenant, 2)
		r.seal()
		gatewaytest.Eventually(t, "the records and their seal", func() bool { return strings.Count(out.String(), "\n") == 3*(i+1) })
		_, err := r.ring.Rotate(time.Now(), true)
		r.must(err)
	}
	stop()
	r.must(<-done)
	ring, err := keys.Open(filepath.Join(r.dir, "keys"))
	r.must(err)
	complete(t, ring.JWKS(), out.String())
}

// BenchmarkSeal measures the cost of sealing, per record.
func BenchmarkSeal(b *testing.B) {
	r := newRig(b)
	for left := b.N; left > 0; left -= audit.MaxSealed {
		r.add("acme", min(left, audit.MaxSealed))
	}
	b.ReportAllocs()
	b.ResetTimer()
	r.seal()
}
