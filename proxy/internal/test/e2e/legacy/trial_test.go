package legacy

import (
	"bytes"
	"context"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"countersign/proxy/internal/demo"
	"countersign/proxy/internal/server"
	"countersign/proxy/internal/store"
	"countersign/proxy/internal/test/gatewaytest"
)

// trialStall is a store that stalls once, just after it has stored the beginning of a trial.
type trialStall struct {
	store.Store
	stalled atomic.Bool
	stall   func()
}

func (s *trialStall) Commit(ctx context.Context, c *store.Commit) error {
	err := s.Store.Commit(ctx, c)
	isTrial := slices.ContainsFunc(c.Puts, func(put store.Put) bool { return bytes.Contains(put.Value, []byte(`"trial":`)) })
	if isTrial && !s.stalled.Swap(true) {
		s.stall()
	}
	return err
}

// A process can stall after it has begun a trial, for longer than the trial lasts. Whether it or
// another call then reaches the shop first, the second of them must wait.
func TestTrialsGoOneAtATimeAfterAStall(t *testing.T) {
	for name, overtaken := range map[string]bool{"the stalled call is first": false, "the other call is first": true} {
		t.Run(name, func(t *testing.T) {
			w := gatewaytest.NewWorld(t)
			w.Edit("countersign.yaml", "timeout: 20s", "timeout: 20s\n    breaker: {after: 1}")
			stalled, resume := make(chan struct{}), make(chan struct{})
			g := w.Start(func(o *server.Options) {
				o.Store = &trialStall{Store: o.Store, stall: func() { close(stalled); <-resume }}
			})
			refund := func(n string) <-chan *gatewaytest.Reply {
				w.Shop.PutOrder(demo.Order{ID: "O-90" + n, Store: demo.Acme, Customer: "C-1", Total: 10_00})
				w.Shop.PutReturn(demo.Return{ID: "R-90" + n, Order: "O-90" + n, Reason: "damaged"})
				reply := make(chan *gatewaytest.Reply, 1)
				go func() { reply <- g.Refund(w.Token(demo.Alice), "O-90"+n, "R-90"+n, "1.00") }()
				return reply
			}
			w.Shop.Inject(demo.Fault{Status: http.StatusServiceUnavailable})
			(<-refund("1")).Has("state", "unknown")

			w.Advance(time.Minute)
			atShop, answered := make(chan struct{}), make(chan struct{})
			answer := sync.OnceFunc(func() { close(answered) })
			defer answer()
			w.Shop.Inject(demo.Fault{Do: func() { close(atShop); <-answered }})
			slow := refund("2")
			<-stalled
			w.Advance(time.Minute)

			first, second := slow, slow
			if overtaken {
				first = refund("3")
				<-atShop
				close(resume)
			} else {
				close(resume)
				<-atShop
				second = refund("3")
			}
			waiting := (<-second).Is(http.StatusAccepted).Has("state", "queued").Because("upstream_unavailable")
			if writes := len(w.Shop.Writes()); writes != 2 {
				t.Fatalf("the shop has had %d writes, want the one that failed and one trial", writes)
			}
			answer()
			(<-first).Is(http.StatusCreated)
			g.Await(w.Token(demo.Alice), waiting.Operation(), "succeeded")
		})
	}
}
