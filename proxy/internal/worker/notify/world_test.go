package notify_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"countersign/proxy/internal/test/gatewaytest"
	"countersign/proxy/internal/value/exactjson"
	"countersign/proxy/internal/worker/notify"
)

const signingKey = "whsec_bm90aWZ5LXNlY3JldC0wMTIzNDU2Nzg5"

type delivery struct {
	header http.Header
	path   string
	body   string
}

func (d delivery) text(path ...string) string {
	body, _ := exactjson.Decode([]byte(d.body), exactjson.Generous)
	value, _ := exactjson.Lookup(body, path...)
	text, _ := exactjson.Text(value)
	return text
}

// receiver is a notification target that records every request.
type receiver struct {
	*httptest.Server
	mu  sync.Mutex
	got []delivery
}

// newReceiver starts a receiver. If answer is not nil, it writes the reply to the nth request,
// counted from 1.
func newReceiver(t *testing.T, answer func(n int, w http.ResponseWriter)) *receiver {
	rec := &receiver{}
	rec.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		rec.mu.Lock()
		rec.got = append(rec.got, delivery{r.Header, r.URL.Path, string(body)})
		n := len(rec.got)
		rec.mu.Unlock()
		if answer != nil {
			answer(n, w)
		}
	}))
	t.Cleanup(rec.Close)
	return rec
}

func (rec *receiver) all() []delivery {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	return slices.Clone(rec.got)
}

func (rec *receiver) await(t *testing.T, id, state string) (found delivery) {
	t.Helper()
	gatewaytest.Eventually(t, "word that "+id+" is "+state, func() bool {
		return slices.ContainsFunc(rec.all(), func(d delivery) bool {
			found = d
			return d.text("data", "operation_id") == id && d.text("type") == "operation."+state
		})
	})
	return found
}

func (rec *receiver) entry() string { return "{url: '" + rec.URL + "', secret: {file: notify-key}}" }

func worldWith(t *testing.T, targets string) *gatewaytest.World {
	w := gatewaytest.NewWorld(t)
	w.Write("notify-key", signingKey+"\r\n")
	w.Append("countersign.yaml", "notify: ["+targets+"]\n")
	return w
}

// waiting returns the first target's notices, as they are stored.
func waiting(g *gatewaytest.Gateway) (stored []string) {
	couriers, _ := notify.Couriers(g.Server.Config, g.Server.Ledger, g.Server.Log)
	refs, err := g.Store().Due(g.T.Context(), couriers[0].Queue, g.Now().Add(48*time.Hour), nil, 100)
	if err != nil {
		g.T.Fatal(err)
	}
	for _, ref := range refs {
		records, _ := g.Store().Get(g.T.Context(), ref.Tenant, ref.Key)
		stored = append(stored, ref.Key+string(records[0].Value))
	}
	return stored
}

func drained(g *gatewaytest.Gateway) {
	g.T.Helper()
	gatewaytest.Eventually(g.T, "the outbox to empty", func() bool { return len(waiting(g)) == 0 })
}
