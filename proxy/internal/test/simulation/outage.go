package simulation

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"time"

	"countersign/proxy/internal/demo"
	"countersign/proxy/internal/store"
	"countersign/proxy/internal/upstream"
)

// beginOutage makes the shop answer the next few writes with a 5xx, and starts some calls.
func (w *world) beginOutage() {
	w.outage = 2 + w.rand.IntN(4)
	w.trace("an outage of %d writes begins", w.outage)
	w.callOnEveryOrder()
}

// callOnEveryOrder starts small calls that share no lock, so only the breaker can keep their writes apart.
func (w *world) callOnEveryOrder() {
	for _, order := range slices.Sorted(maps.Keys(totals())) {
		w.newCall(order, 1_00)
	}
}

// tryBreaker waits for about as long as the breaker does between two trials, and then starts calls
// and workers that race for the next one.
func (w *world) tryBreaker() {
	for w.release() {
		continue
	}
	w.advanceClock(3 * w.config.Upstreams["shop"].Breaker.Retry)
	w.callOnEveryOrder()
	w.work()
}

// breakerBook is what the judge knows about the breaker. A crash can keep an outcome from the breaker,
// so only the store can say whether it is open. The judge takes nothing else from the store: which
// writes are trials, and how long each lasts, it sees on the network.
type breakerBook struct {
	after    int
	commits  map[string]bool // by id, because a commit that is repeated changes nothing
	openings int
	open     bool
	unclear  int // the writes whose sender could not know the outcome
	trials   []*trial
}

// trial is a write that was decided and sent during one opening of the breaker.
type trial struct {
	operation string
	opening   int
	until     time.Time // when its sender got the reply, or else when it will give up
}

// opening returns the number of the breaker's present opening, or 0 if it is closed.
func (j *judge) opening() int {
	j.mu.Lock()
	defer j.mu.Unlock()
	if !j.breaker.open {
		return 0
	}
	return j.breaker.openings
}

// committed notes whether a commit that the store has applied opens or closes the breaker.
func (j *judge) committed(ctx context.Context, c *store.Commit) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if slices.ContainsFunc(c.Log, func(line []byte) bool { return bytes.Contains(line, []byte(`"action":"resend"`)) }) {
		taskOf(ctx).opening = 0 // a resend cannot add an unknown operation, so the breaker does not keep it back
	}
	b := &j.breaker
	i := slices.IndexFunc(c.Puts, func(put store.Put) bool { return kindOf(put.Key) == "breaker" })
	if i < 0 || b.commits[c.ID] {
		return
	}
	var record struct {
		OpenedAt time.Time `json:"opened_at"`
	}
	open := json.Unmarshal(c.Puts[i].Value, &record) == nil && !record.OpenedAt.IsZero()
	switch {
	case open && !b.open:
		b.openings++
		j.counts[openedBreaker]++
		j.require(b.unclear >= b.openings*b.after, untrue, "the breaker has opened %d times after %d unknown outcomes", b.openings, b.unclear)
	case b.open && !open:
		j.counts[closedBreaker]++
	}
	b.commits[c.ID], b.open = true, open
}

// sending checks that a trial begins only after the one before it has ended. A write whose facts were
// loaded before the breaker opened is no trial. The sender must pass the write's result to done.
func (j *judge) sending(ctx context.Context, write demo.Request) (done func(*http.Response, error)) {
	opening := j.opening()
	j.mu.Lock()
	defer j.mu.Unlock()
	b, this := &j.breaker, &trial{operation: write.JSON()["note"].(string), opening: opening}
	if this.until, _ = ctx.Deadline(); opening > 0 && opening == taskOf(ctx).opening {
		for _, other := range b.trials {
			j.require(other.opening != opening || !time.Now().Before(other.until), trialsOverlap, "%s and %s", other.operation, this.operation)
		}
		b.trials = append(b.trials, this)
		j.counts[trialWrite]++
	}
	return func(reply *http.Response, err error) {
		j.mu.Lock()
		defer j.mu.Unlock()
		this.until = time.Now()
		if !errors.Is(err, upstream.ErrNotSent) && (err != nil || reply.StatusCode == http.StatusBadRequest || reply.StatusCode >= 500) {
			b.unclear++
		}
	}
}
