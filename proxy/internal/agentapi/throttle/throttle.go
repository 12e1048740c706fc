// Package throttle limits the load that callers can put on one process: how fast each caller may
// call, and how many calls may be in progress at once.
//
// A call takes one slot, and one more for each 16 KiB of its body, so the slots limit memory too. A
// tenant may use a quarter of the slots and a caller a sixteenth, so a hung upstream or a slow
// client leaves room for the others. No call waits for a slot: one that would exceed a limit is
// refused at once.
package throttle

import (
	"io"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/time/rate"

	"countersign/proxy/internal/value/problem"
)

const (
	bytesPerSlot = 16 << 10
	tenantShare  = 4
	callerShare  = 16
	// callersKept is the size of the cache of rate limiters. A caller that is evicted from it starts
	// again with a full second's allowance.
	callersKept = 50_000
)

var (
	errRate = &problem.Problem{Code: problem.OverLimit, Reasons: []string{"calls_per_second"}, RetryAfter: 1,
		Detail: "You are calling too fast. Nothing was done; try again in a second."}
	errShare = &problem.Problem{Code: problem.OverLimit, Reasons: []string{"concurrent_calls"}, RetryAfter: 1,
		Detail: "Too many of your calls are in progress. Nothing was done; try again in a second."}
	errFull = &problem.Problem{Code: problem.Unavailable, Reasons: []string{"concurrent_calls"}, RetryAfter: 1,
		Detail: "The gateway is handling too many calls. Nothing was done; try again in a second."}
)

// Caller is whoever a limit counts against.
type Caller struct{ Tenant, Issuer, Subject, Agent string }

// Throttle admits or refuses calls, according to their rate and the free slots. It is safe for
// concurrent use.
type Throttle struct {
	slots     int
	perSecond int
	bodySlots int // the slots for the largest body, by which an admitted call may exceed the limits
	rates     *lru.Cache[Caller, *rate.Limiter]

	mu       sync.Mutex
	used     int
	byTenant map[string]int
	byCaller map[Caller]int
}

// New returns a Throttle with the given number of slots, which allows each caller perSecond calls a
// second. bodyBytes is the size of the largest body that a call may have.
func New(slots, perSecond int, bodyBytes int64) *Throttle {
	rates, _ := lru.New[Caller, *rate.Limiter](callersKept) // fails only for a size below 1
	return &Throttle{
		slots: slots, perSecond: perSecond, bodySlots: int(bodyBytes / bytesPerSlot), rates: rates,
		byTenant: map[string]int{}, byCaller: map[Caller]int{},
	}
}

// Ticket represents one admitted call. It wraps the call's body, to count the bytes that are read.
type Ticket struct {
	io.ReadCloser

	throttle *Throttle
	caller   Caller
	slots    int
	read     int
}

// Admit lets a call in, or returns the problem to answer with. Read the body through the Ticket,
// and call Leave when the call has been answered.
func (t *Throttle) Admit(caller Caller, body io.ReadCloser) (*Ticket, error) {
	limiter, known := t.rates.Get(caller)
	if !known {
		limiter = rate.NewLimiter(rate.Limit(t.perSecond), t.perSecond)
		if earlier, raced, _ := t.rates.PeekOrAdd(caller, limiter); raced {
			limiter = earlier
		}
	}
	if !limiter.Allow() {
		return nil, errRate
	}
	p := &Ticket{ReadCloser: body, throttle: t, caller: caller}
	if err := p.take(1); err != nil {
		return nil, err
	}
	return p, nil
}

func (p *Ticket) take(slots int) error {
	t := p.throttle
	t.mu.Lock()
	defer t.mu.Unlock()
	spare := 0 // the largest body must fit, even if the caller's share is smaller
	if p.slots > 0 {
		spare = t.bodySlots
	}
	switch {
	case t.byCaller[p.caller]+slots > max(t.slots/callerShare, 1)+spare, t.byTenant[p.caller.Tenant]+slots > max(t.slots/tenantShare, 1)+spare:
		return errShare
	case t.used+slots > t.slots+spare:
		return errFull
	}
	p.slots += slots
	t.used += slots
	t.byTenant[p.caller.Tenant] += slots
	t.byCaller[p.caller] += slots
	return nil
}

// Read takes more slots as the body arrives, because its Content-Length cannot be trusted.
func (p *Ticket) Read(into []byte) (int, error) {
	n, err := p.ReadCloser.Read(into)
	p.read += n
	if owed := 1 + p.read/bytesPerSlot - p.slots; owed > 0 {
		if err := p.take(owed); err != nil {
			return 0, err
		}
	}
	return n, err
}

// Leave gives the call's slots back.
func (p *Ticket) Leave() {
	t := p.throttle
	t.mu.Lock()
	defer t.mu.Unlock()
	t.used -= p.slots
	release(t.byTenant, p.caller.Tenant, p.slots)
	release(t.byCaller, p.caller, p.slots)
}

func release[K comparable](used map[K]int, key K, slots int) {
	if used[key] -= slots; used[key] == 0 {
		delete(used, key)
	}
}
