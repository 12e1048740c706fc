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

// These name the ways in which a promise can be broken. Each violation's text begins with one.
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

// judge checks the promises. It records the writes that are sent to the shop, what people approve
// and what callers are told.
type judge struct {
	shop   *demo.Shop
	resend bool

	mu         sync.Mutex
	violations []string
	counts     map[string]int
	writes     map[string]demo.Request // by operation id: the write that may have taken effect
	approvals  map[string][]approval   // by operation id
	ended      map[string]bool         // operations that someone was told had ended without effect
	overdue    map[string]bool         // operations whose write was delayed beyond absent_after
	answers    map[string]call         // by operation id: the call that was answered with it
	byKey      map[call]string         // operation ids, by subject and Idempotency-Key
	refused    map[string]bool         // the ids of refused requests
}

// approval is the request and the reasons that a person saw when they approved an operation.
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

// require records a violation unless ok is true. It records the same violation only once.
func (j *judge) require(ok bool, promise, format string, args ...any) {
	if ok {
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
		key := op.Request.Header["Idempotency-Key"]
		j.approvals[op.ID] = append(j.approvals[op.ID], approval{person, op.Request.Path, key, op.Request.Body, op.Reasons})
	}
}

func (j *judge) stopped(id string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.ended[id] = true
}

// approvers counts the people who approved exactly this write. If reason is not empty, it counts
// only those who were shown that reason.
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

// left checks a write as it leaves a gateway: it must have its approvals, and must not have been
// sent before unless the tool resends. A write is harmless if the shop will answer that it did
// nothing and should be asked again, so sending that one again is allowed.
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

// leftOverdue records a write that was delayed for so long that its operation may have been marked
// as failed. No gateway can then stop a retry from paying again, so the judge counts this refund
// toward no limit. The gateway's records must still match the shop's in the end.
func (j *judge) leftOverdue(write demo.Request) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.overdue[write.JSON()["note"].(string)] = true
}

// moved checks the shop's refunds for duplicates and exceeded limits. It runs after each write that
// the shop applies.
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

// statusOf returns the status of an operation's refund at the shop, or "" if there is no refund.
func (j *judge) statusOf(id string) string {
	for _, r := range j.shop.Refunds("") {
		if r.Note == id {
			return r.Status
		}
	}
	return ""
}

// told checks and records the reply that a caller got.
func (j *judge) told(c call, reply *httptest.ResponseRecorder) {
	j.mu.Lock()
	defer j.mu.Unlock()
	id := reply.Header().Get("Countersign-Operation")
	body, _ := exactjson.Decode(reply.Body.Bytes(), exactjson.Generous)
	switch code, _ := exactjson.Lookup(body, "code"); {
	case reply.Code == http.StatusServiceUnavailable: // a 503 promises nothing: the call may have been stored
		return
	case id == "" || code == "duplicate" || code == "key_reused":
		j.require(reply.Code >= http.StatusBadRequest, untrue, "%v got %d and no operation", c, reply.Code)
		j.refused[reply.Header().Get("Countersign-Request")] = true
		j.counts[fmt.Sprint("refused as ", code)]++
		return
	case reply.Code == http.StatusOK || reply.Code == http.StatusCreated:
		// The bank may have returned the refund since, but it cannot be missing or unfinished.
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
