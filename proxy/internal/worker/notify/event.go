package notify

import (
	"regexp"
	"slices"
	"strconv"
	"time"

	"countersign/proxy/internal/operation"
	"countersign/proxy/internal/value/exactjson"
	"countersign/proxy/internal/value/money"
)

// These alerts mark the events that an operator should look at now.
const (
	outcomeUnknown     = "outcome_unknown"
	failedAfterSuccess = "failed_after_success"
)

// reasonName matches the reasons that are plain names. Others are left out of notices, because a
// policy may have put text from the call into them.
var reasonName = regexp.MustCompile(`^[A-Za-z0-9_:-]{1,100}$`)

// event is the body of a webhook, in the format that Standard Webhooks recommends.
type event struct {
	ID        string    `json:"id"`
	Type      string    `json:"type"`
	Timestamp time.Time `json:"timestamp"`
	Data      details   `json:"data"`
}

// details is the data of an event. It is sent to systems that other people can read, so it has no
// argument, fact, summary, payee, task or comment. It has only the amount, and names that come from
// the operator, the policy or the issuer.
type details struct {
	OperationID string          `json:"operation_id"`
	State       operation.State `json:"state"`
	Revision    int             `json:"revision"`
	Reasons     []string        `json:"reasons"`
	Alert       string          `json:"alert,omitempty"`
	Environment string          `json:"environment"`
	Tenant      string          `json:"tenant"`
	Issuer      string          `json:"issuer"`
	Subject     string          `json:"subject"`
	Agents      []string        `json:"agents"`
	Tool        string          `json:"tool"`
	Amount      *money.Amount   `json:"amount,omitempty"`
	WaitsFor    []approvers     `json:"waits_for,omitempty"`
	ExpiresAt   time.Time       `json:"expires_at,omitzero"`
	URL         string          `json:"url,omitempty"` // set on delivery, because only a running gateway knows its URL
}

type approvers struct {
	Role  string `json:"role,omitempty"`
	Self  bool   `json:"self,omitempty"`
	Count int    `json:"count"`
}

// eventOf describes the state that an operation has just entered. The event's id is derived from
// the operation's id, revision and state, because a revision normally enters each notified state
// only once.
func eventOf(op *operation.Operation, now time.Time) event {
	caller := &op.Caller
	d := details{
		OperationID: op.ID, State: op.State, Revision: op.Revision, Reasons: []string{}, Environment: op.Environment,
		Tenant: caller.Tenant, Issuer: caller.Issuer, Subject: caller.Subject, Agents: caller.Agents(), Tool: op.Tool,
	}
	for _, reason := range op.Reasons {
		if reasonName.MatchString(reason) {
			d.Reasons = append(d.Reasons, reason)
		}
	}
	if op.Amount != nil {
		d.Amount = &money.Amount{Minor: op.Amount.Minor, Currency: op.Amount.Currency, Exponent: op.Amount.Exponent}
	}
	switch op.State {
	case operation.Held:
		d.WaitsFor, d.ExpiresAt = waitsFor(op.Holds), op.ExpiresAt
	case operation.Unknown:
		d.Alert = outcomeUnknown
	case operation.Failed:
		if slices.ContainsFunc(op.Timeline, func(e operation.Event) bool { return e.What == string(operation.Succeeded) }) {
			d.Alert = failedAfterSuccess
		}
	}
	id := "evt_" + exactjson.Key(op.ID, exactjson.Int(int64(op.Revision)), string(op.State))
	if op.Corrections > 0 {
		// A corrected operation can enter a state again, and receivers drop an id that they have seen.
		id += "_" + strconv.Itoa(op.Corrections)
	}
	return event{ID: id, Type: "operation." + string(op.State), Timestamp: now, Data: d}
}

// waitsFor returns the approvals that the holds need. It merges holds with the same role, because
// one approval counts toward all of them.
func waitsFor(holds []operation.Hold) []approvers {
	var all []approvers
	for _, h := range holds {
		wanted := approvers{Role: h.Role, Count: h.Count}
		if h.Self {
			wanted = approvers{Self: true, Count: 1}
		}
		if i := slices.IndexFunc(all, func(a approvers) bool { return a.Role == wanted.Role }); i >= 0 {
			all[i].Count = max(all[i].Count, wanted.Count)
		} else {
			all = append(all, wanted)
		}
	}
	return all
}
