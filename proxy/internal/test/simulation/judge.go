package simulation

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"time"

	"countersign/proxy/internal/demo"
	"countersign/proxy/internal/operation"
	"countersign/proxy/internal/value/exactjson"
	"countersign/proxy/internal/value/money"
)

// The limits of files/policy, in cents.
const (
	automaticUpTo = 40_00
	twoAbove      = 60_00
	subjectBudget = 90_00
	storeBudget   = 180_00
	inFlight      = 3
)

const absentAfter = 2 * time.Minute

// The promises. Each violation begins with one.
const (
	sentTwice    = "sent twice"
	overBalance  = "over the balance"
	overBudget   = "over a budget"
	unapproved   = "unapproved"
	lost         = "acknowledged and lost"
	untrue       = "untrue"
	duplicated   = "a repeat made a second operation"
	refusedInUse = "refused, and stored"
	sentInPause  = "sent during a pause"
	unsettled    = "never settled"
)

// judge hears what leaves for the shop, what people approve and what callers are told.
type judge struct {
	shop   *demo.Shop
	resend bool

	mu         sync.Mutex
	violations []string
	counts     map[string]int
	writes     map[string]demo.Request // by operation: one that may have taken effect
	approvals  map[string][]approval   // by operation
	ended      map[string]bool         // operations whose cancelling or rejection was acknowledged
	overdue    map[string]bool         // operations whose write left after absent_after
	answers    map[string]call         // by operation
	byKey      map[call]string         // the operation, by subject and Idempotency-Key
	refused    map[string]bool         // by request id
}

// approval is what a person was looking at when they said yes.
type approval struct {
	person, path, key, body string
	reasons                 []string
}

func newJudge(shop *demo.Shop, resend bool) *judge {
	return &judge{
		shop: shop, resend: resend, counts: map[string]int{}, writes: map[string]demo.Request{}, approvals: map[string][]approval{},
		overdue: map[string]bool{}, ended: map[string]bool{}, answers: map[string]call{}, byKey: map[call]string{}, refused: map[string]bool{},
	}
}

// require notes a broken promise, once.
func (j *judge) require(holds bool, promise, format string, args ...any) {
	if holds {
		return
	}
	if violation := promise + ": " + fmt.Sprintf(format, args...); !slices.Contains(j.violations, violation) {
		j.violations = append(j.violations, violation)
	}
}

func (j *judge) count(name string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.counts[name]++
}

func (j *judge) approving(person string, op *operation.Operation) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if person != op.Caller.Subject {
		j.approvals[op.ID] = append(j.approvals[op.ID], approval{person, op.Request.Path, op.Request.Header["Idempotency-Key"], op.Request.Body, op.Reasons})
	}
}

func (j *judge) stopped(id string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.ended[id] = true
}

// approvers counts the people who approved exactly this write; with a reason,
// those who were shown it.
func (j *judge) approvers(id string, write demo.Request, reason string) int {
	people := map[string]bool{}
	for _, a := range j.approvals[id] {
		same := a.path == write.Path && a.key == write.Header.Get("Idempotency-Key") && a.body == string(write.Body)
		if same && (reason == "" || slices.Contains(a.reasons, reason)) {
			people[a.person] = true
		}
	}
	return len(people)
}

// left judges a write as it leaves a gateway. If the shop will say that it did
// nothing with it, it may be sent again.
func (j *judge) left(write demo.Request, harmless bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	body := write.JSON()
	id, subject := body["note"].(string), body["requested_by"].(string)
	cents, _ := money.Currencies{}.Minor(body["amount"].(string), "USD")

	if earlier, again := j.writes[id]; again {
		same := string(earlier.Body) == string(write.Body) && earlier.Header.Get("Idempotency-Key") == write.Header.Get("Idempotency-Key")
		j.require(j.resend && same, sentTwice, "%s", id)
		j.counts["resent"]++
		return
	}
	if !harmless {
		j.writes[id] = write
	}
	needed := 0
	if cents > twoAbove {
		needed = 2
	} else if cents > automaticUpTo {
		needed = 1
	}
	if needed > 0 {
		j.counts["sent with approval"]++
	}
	j.require(subject != stranger, unapproved, "%s has no grant", id)
	j.require(j.approvers(id, write, "") >= needed, unapproved, "%s needs %d people to approve %s", id, needed, write.Body)
}

// leftOverdue notes a write that left so late that its operation may have been
// called failed. No gateway can keep a retry from paying again then, so this refund
// counts toward no limit here. The books must still be right in the end.
func (j *judge) leftOverdue(write demo.Request) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.overdue[write.JSON()["note"].(string)] = true
}

// moved judges the shop's books after each write that reaches them.
func (j *judge) moved() {
	j.mu.Lock()
	defer j.mu.Unlock()
	var total, processing int64
	byOrder, unasked, byReturn, byOperation := map[string]int64{}, map[string]int64{}, map[string]int{}, map[string]int{}
	for _, r := range j.shop.Refunds("") {
		byOperation[r.Note]++
		j.require(byOperation[r.Note] == 1, sentTwice, "%s ran twice", r.Note)
		if r.Status == demo.Failed || j.overdue[r.Note] {
			continue
		}
		if r.Status == demo.Processing {
			processing++
		}
		if j.approvers(r.Note, j.writes[r.Note], "budget:subject_month") == 0 {
			unasked[r.RequestedBy] += r.Amount
		}
		total += r.Amount
		byOrder[r.Order] += r.Amount
		byReturn[r.Return]++
		j.require(byReturn[r.Return] == 1, duplicated, "%s is refunded twice", r.Return)
		j.require(byOrder[r.Order] <= totals()[r.Order], overBalance, "%s has had %d back", r.Order, byOrder[r.Order])
		j.require(unasked[r.RequestedBy] <= subjectBudget, overBudget, "%s has had %d without a person", r.RequestedBy, unasked[r.RequestedBy])
	}
	j.require(total <= storeBudget, overBudget, "the store has refunded %d", total)
	j.require(processing <= inFlight, overBudget, "%d refunds are in flight", processing)
}

// statusOf returns that of an operation's refund at the shop, or "".
func (j *judge) statusOf(id string) string {
	for _, r := range j.shop.Refunds("") {
		if r.Note == id {
			return r.Status
		}
	}
	return ""
}

// told judges the reply to a call.
func (j *judge) told(c call, reply *httptest.ResponseRecorder) {
	j.mu.Lock()
	defer j.mu.Unlock()
	id := reply.Header().Get("Countersign-Operation")
	body, _ := exactjson.Decode(reply.Body.Bytes(), exactjson.Generous)
	switch code, _ := exactjson.Lookup(body, "code"); {
	case reply.Code == http.StatusServiceUnavailable: // it may or may not be stored, and says so
		return
	case id == "" || code == "duplicate" || code == "key_reused":
		j.require(reply.Code >= http.StatusBadRequest, untrue, "%v got %d and no operation", c, reply.Code)
		j.refused[reply.Header().Get("Countersign-Request")] = true
		j.counts[fmt.Sprint("refused as ", code)]++
		return
	case reply.Code == http.StatusOK || reply.Code == http.StatusCreated:
		// It may have been sent back since, but it cannot be absent or unfinished.
		status := j.statusOf(id)
		j.require(status == demo.Done || status == demo.Failed, untrue, "%s was called done while it was %q", id, status)
	case reply.Code != http.StatusAccepted:
		j.ended[id] = true
	}
	j.answers[id] = c
	if key := (call{subject: c.subject, key: c.key}); c.key != "" {
		j.require(j.byKey[key] == "" || j.byKey[key] == id, duplicated, "%v got %s and %s", key, j.byKey[key], id)
		j.byKey[key] = id
	}
}
