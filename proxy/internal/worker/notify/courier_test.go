package notify_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"countersign/proxy/internal/config"
	"countersign/proxy/internal/demo"
	"countersign/proxy/internal/server"
	"countersign/proxy/internal/store"
	"countersign/proxy/internal/test/gatewaytest"
	"countersign/proxy/internal/worker/notify"
)

func TestFailuresAreRetriedToABoundAndTouchNothing(t *testing.T) {
	gatewaytest.Slow(t)
	t.Parallel()
	healthy := newReceiver(t, nil)
	broken := newReceiver(t, func(n int, w http.ResponseWriter) {
		if n%3 == 0 {
			panic(http.ErrAbortHandler)
		}
		w.Header().Set("Location", healthy.URL+"/redirected")
		w.WriteHeader([]int{http.StatusTemporaryRedirect, http.StatusInternalServerError}[n%3-1])
		fmt.Fprint(w, "no such hook: hunter2")
	})
	w := worldWith(t, "{url: {file: url}, secret: {file: notify-key}}, "+healthy.entry())
	w.Write("url", broken.URL+"/hunter2")
	g := w.Start()
	id := g.Refund(g.Token(demo.Alice), "O-1001", "R-1", "10").Is(201).Operation()
	before := g.Console(demo.Operator, "GET /operations/"+id, "").Is(200).Body
	healthy.await(t, id, "succeeded")
	if stored := waiting(g); len(stored) != 1 || strings.Contains(stored[0], "hunter2") {
		t.Errorf("the store has %q", stored)
	}
	gatewaytest.Eventually(t, "the last attempt", func() bool {
		if failed := strings.Count(g.Log.String(), "a notification failed"); failed == len(broken.all()) {
			g.Advance(20 * time.Minute) // only between attempts, because this would end a running attempt's lease
		}
		return len(waiting(g)) == 0
	})

	all := broken.all()
	if len(all) != 35 || len(healthy.all()) != 1 {
		t.Errorf("there were %d attempts, and %d deliveries elsewhere", len(all), len(healthy.all()))
	}
	for _, d := range all {
		if d.body != all[0].body || d.header.Get("webhook-id") != all[0].text("id") {
			t.Fatalf("%v differs from %v", d, all[0])
		}
	}
	if log := g.Log.String(); !strings.Contains(log, "a notification was given up") || strings.Contains(log, "hunter2") {
		t.Errorf("the log is %s", log)
	}
	if after := g.Console(demo.Operator, "GET /operations/"+id, "").Body; after != before || len(g.Shop.Writes()) != 1 {
		t.Errorf("the operation changed from %s to %s", before, after)
	}
}

func TestRetryAfterIsObeyed(t *testing.T) {
	t.Parallel()
	rec := newReceiver(t, func(n int, w http.ResponseWriter) {
		if n == 1 {
			w.Header().Set("Retry-After", "1800")
			w.WriteHeader(http.StatusTooManyRequests)
		}
	})
	g := worldWith(t, rec.entry()).Start()
	couriers, _ := notify.Couriers(g.Server.Config, g.Server.Ledger, g.Server.Log)
	g.Refund(g.Token(demo.Alice), "O-1001", "R-1", "10").Is(201)
	gatewaytest.Eventually(t, "the notice to be put off", func() bool {
		due, err := g.Store().Due(t.Context(), couriers[0].Queue, g.Now().Add(20*time.Minute), nil, 1)
		return err == nil && len(due) == 0 && len(rec.all()) == 1
	})
	g.Advance(31 * time.Minute)
	drained(g)
	if n := len(rec.all()); n != 2 {
		t.Errorf("there were %d attempts, want 2", n)
	}
}

func TestTwoReplicasDeliverEachEventOnce(t *testing.T) {
	t.Parallel()
	rec := newReceiver(t, nil)
	w := worldWith(t, rec.entry())
	g := w.Start()
	w.Start(func(o *server.Options) { o.Store = g.Store() })
	for range 10 {
		id := g.Refund(g.Token(demo.Alice), "O-1001", "R-2", "20").Is(202).Operation()
		g.Call(g.Token(demo.Alice), "POST /countersign/operations/"+id+"/cancel", "").Is(200)
	}
	drained(g)
	if n := len(rec.all()); n != 20 {
		t.Errorf("there were %d deliveries, want 20", n)
	}
}

// failing is a store that fails the courier's nth commit, and also the ledger's retry of it. If
// after is set, the commit is stored and only its answer is lost.
type failing struct {
	store.Store
	nth     int32
	after   bool
	commits atomic.Int32
}

func (f *failing) Commit(ctx context.Context, c *store.Commit) error {
	if len(c.Puts) == 1 && strings.HasPrefix(c.Puts[0].Key, "notify/") {
		if n := f.commits.Add(1); n == f.nth || n == f.nth+1 {
			if f.after {
				_ = f.Store.Commit(ctx, c)
			}
			return errors.New("the store is away")
		}
	}
	return f.Store.Commit(ctx, c)
}

func TestNoFailedCommitLosesANotice(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		fault      *failing
		deliveries int
	}{
		"the lease is not stored":    {&failing{nth: 1}, 1},
		"the lease's answer is lost": {&failing{nth: 1, after: true}, 1},
		"the end is not stored":      {&failing{nth: 2}, 2},
		"the end's answer is lost":   {&failing{nth: 2, after: true}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rec := newReceiver(t, nil)
			g := worldWith(t, rec.entry()).Start(func(o *server.Options) { c.fault.Store, o.Store = o.Store, c.fault })
			g.Refund(g.Token(demo.Alice), "O-1001", "R-1", "10").Is(201)
			gatewaytest.Eventually(t, "the fault", func() bool { return c.fault.commits.Load() > c.fault.nth })
			g.Advance(time.Minute)
			drained(g)
			if all := rec.all(); len(all) != c.deliveries || all[0].body != all[len(all)-1].body {
				t.Errorf("got %v, want %d alike", all, c.deliveries)
			}
		})
	}
}

func TestATargetThatCannotWorkIsNamedAtTheStart(t *testing.T) {
	t.Parallel()
	for targets, want := range map[string]string{
		"{url: {file: bad}, format: slack}":                              "notify.0: the url is not an http",
		"{url: 'http://127.0.0.1', secret: {file: bad}}":                 "must hold a key in base64",
		"{url: 'http://127.0.0.1', format: slack, states: [hold]}":       `"hold" is not known`,
		"{url: {env: A}, format: slack}, {url: {env: A}, format: slack}": "notify.1.url: this target is listed twice",
	} {
		w := worldWith(t, targets)
		w.Write("bad", "hunter2 !")
		c, err := config.Load(w.Path("countersign.yaml"))
		if err == nil {
			_, err = notify.Couriers(c, nil, slog.New(slog.DiscardHandler))
		}
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gave %v, want %s", targets, err, want)
		}
	}
}
