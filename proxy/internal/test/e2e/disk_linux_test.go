package e2e

import (
	"fmt"
	"os"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"countersign/proxy/internal/demo"
	"countersign/proxy/internal/test/gatewaytest"
)

// A limit on the size of the process's files stands in for a full disk.
func TestAFullDiskRefusesCallsAndLosesNothing(t *testing.T) {
	t.Parallel()
	w := gatewaytest.NewWorld(t, gatewaytest.Options{Shop: demo.Options{IgnoreIdempotencyKeys: true}})
	g, alice := w.Spawn(), w.Token(demo.Alice)
	limitFiles := func(size uint64) {
		if err := unix.Prlimit(g.Process.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: unix.RLIM_INFINITY}, nil); err != nil {
			t.Fatal(err)
		}
	}
	log, err := os.Stat(w.Path("state/countersign.db-wal"))
	if err != nil {
		t.Fatal(err)
	}
	limitFiles(uint64(log.Size()) + 500<<10)

	var acknowledged []string
	for i := 100; ; i++ {
		id := fmt.Sprint("R-", i)
		w.Shop.PutReturn(demo.Return{ID: id, Order: "O-1002", Reason: "damaged"})
		r := g.Refund(alice, "O-1002", id, "0.01")
		if r.Status == 503 {
			break
		}
		if acknowledged = append(acknowledged, r.Operation()); (r.Status != 201 && r.Status != 202) || i == 1000 {
			t.Fatalf("call %d got %s", i, r)
		}
		if r.Status == 202 { // the refund was sent, but its outcome could not be stored
			break
		}
	}
	limitFiles(1)
	g.Refund(alice, "O-1001", "R-1", "1").Refused(503, "unavailable")
	g.Call(alice, "GET /orders/O-1001", "").Refused(503, "unavailable") // a read fails if it cannot be audited
	g.Do(g.MetricsURL, "", "GET /readyz", "").Is(503)
	wantWrites(t, g, len(acknowledged))

	limitFiles(unix.RLIM_INFINITY)
	acknowledged = append(acknowledged, g.Refund(alice, "O-1001", "R-1", "1").Is(201).Operation())
	g.Process.End(syscall.SIGKILL)
	g = w.Spawn()
	for _, id := range acknowledged {
		g.Await(alice, id, "succeeded")
	}
	wantWrites(t, g, len(acknowledged))
}
