package operation

import "time"

// Verdict is what one reply from the upstream shows about a write.
type Verdict string

// These are all the verdicts.
const (
	SeenSucceeded Verdict = "succeeded"
	SeenPending   Verdict = "pending"
	SeenFailed    Verdict = "failed"  // the upstream has a record of the write, and it failed
	SeenRefused   Verdict = "refused" // the upstream did nothing
	SeenRetry     Verdict = "retry"   // the upstream did nothing, and may accept the write later
	SeenAbsent    Verdict = "absent"  // a complete listing does not contain the write
	SeenUnknown   Verdict = "unknown"
)

// state returns the state of an operation about which only this verdict is known.
func (v Verdict) state() State {
	switch v {
	case SeenSucceeded:
		return Succeeded
	case SeenPending:
		return Pending
	case SeenFailed, SeenAbsent:
		return Failed
	}
	return Unknown
}

// Search says what a lookup found. It is empty if the lookup itself failed.
type Search string

// A lookup that worked has one of these results.
const (
	Match      Search = "match"      // it found one or more items, even if `outcome` cannot judge them
	NoMatch    Search = "no match"   // it found nothing, and the listing was complete
	Incomplete Search = "incomplete" // it found nothing, but the `complete` condition was not met
)

// Observation is a verdict together with its evidence.
type Observation struct {
	Verdict   Verdict
	Status    int
	Result    any // the parts of the upstream's reply that the tool's `reply` allows
	Reference string
	RetryAt   time.Time
	Note      string // why the outcome is unknown; it never quotes the reply
	Reason    string // the upstream's own words for a refusal or a failure, as `outcome.reason` picks them
	Excerpt   string // without a Reason, the start of the body of a reply that was no success
	Search    Search // set only by a lookup
}
