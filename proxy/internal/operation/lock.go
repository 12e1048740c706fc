package operation

import (
	"maps"
	"math"
	"slices"
	"time"
)

// Lock records the unfinished writes to one resource, such as an order.
//
// It gives optimistic concurrency. Its version is read before the resource is loaded, and is
// compared when a send is claimed. So no send is based on facts that another write has made out of
// date.
type Lock struct {
	Sender    string                 `json:"holder,omitempty"` // the operation that is being sent
	Unsettled map[string]Reservation `json:"unsettled,omitempty"`
	Rejected  map[string]time.Time   `json:"rejected,omitempty"` // when a person last rejected a call, by tool
}

// Reservation is the amount that an unsettled operation may still take from the resource's
// balance.
type Reservation struct {
	Minor   int64  `json:"minor"`
	Pending bool   `json:"pending,omitempty"`
	Tool    string `json:"tool,omitempty"` // "" in a record from an older release; it then counts for every tool
}

// RejectionLasts is how long calls are held after a person has rejected one.
const RejectionLasts = 24 * time.Hour

// After returns the lock, updated for an operation's present state.
func (l Lock) After(o *Operation) Lock {
	l.Unsettled = maps.Clone(l.Unsettled)
	if o.Claimed {
		l.Sender = o.ID
	} else if l.Sender == o.ID {
		l.Sender = ""
	}
	delete(l.Unsettled, o.ID)
	if o.State.Unsettled() {
		reserved := Reservation{Pending: o.State == Pending, Tool: o.ToolKey()}
		if o.Amount != nil {
			reserved.Minor = o.Amount.Minor
		}
		l.Unsettled = with(l.Unsettled, o.ID, reserved)
	}
	if o.StoppedByPerson() {
		l.Rejected = with(maps.Clone(l.Rejected), o.ToolKey(), o.FinishedAt)
	}
	return l
}

func with[V any](m map[string]V, key string, value V) map[string]V {
	if m == nil {
		m = map[string]V{}
	}
	m[key] = value
	return m
}

// Holds returns the approvals that an irreversible call needs because of earlier calls of the same
// tool on this resource. An agent whose call was rejected, or has an unknown outcome, tends to ask
// again with slightly different arguments. `unique_by` does not recognize that as a repeat.
func (l Lock) Holds(rules *Rules, now time.Time) (holds []Hold) {
	if !rules.Irreversible {
		return nil
	}
	for id, reserved := range l.Unsettled {
		if id != l.Sender && !reserved.Pending && (reserved.Tool == "" || rules.isCalled(reserved.Tool)) {
			holds = append(holds, rules.Quorum.holdFor(EarlierUnknown))
			break
		}
	}
	if slices.ContainsFunc(rules.AllNames, func(name string) bool { return now.Before(l.Rejected[name].Add(RejectionLasts)) }) {
		holds = append(holds, rules.Quorum.holdFor(AfterRejection))
	}
	return holds
}

// Idle reports whether no write to the resource is under way or unsettled.
func (l Lock) Idle() bool { return l.Sender == "" && len(l.Unsettled) == 0 }

// Covers reports whether a balance is enough for an amount, after subtracting what unsettled
// operations may still take. With includesPending, the upstream has already subtracted the pending
// ones.
//
// While a send is under way, nobody knows whether the balance includes it. Then only the plain
// balance is checked. The call cannot be claimed until that send has ended, and it is then decided
// again.
func (l Lock) Covers(minor, balance int64, includesPending bool) bool {
	if l.Sender == "" {
		for _, reserved := range l.Unsettled {
			if !reserved.Pending || !includesPending {
				balance = max(balance, math.MinInt64+reserved.Minor) - reserved.Minor
			}
		}
	}
	return minor <= balance
}
