package operation

import (
	"slices"
	"time"
)

const (
	maxSuspects = 16
	// headStart is how much earlier than the suspects the other callers may try a write.
	headStart = 3 * time.Second
)

// Breaker is the circuit breaker of one account at an upstream. Every unknown outcome is work for a
// lookup or a person, so after several in a row the breaker opens. Writes then stay queued, and one
// at a time is tried until one has a known outcome.
//
// Some shops answer a bad request in the same way as an outage, so one caller could open the breaker
// for everyone. The breaker therefore remembers whose writes failed, and lets the others try first.
type Breaker struct {
	Unknowns int       `json:"unknowns"`           // how many sends in a row had an unknown outcome
	Suspects []string  `json:"suspects,omitempty"` // the latest users whom those sends were for
	OpenedAt time.Time `json:"opened_at,omitzero"` // zero while it is closed
	RetryAt  time.Time `json:"retry_at,omitzero"`  // when the next write may be tried
	Trial    string    `json:"trial,omitempty"`    // the send that is being tried, until RetryAt
}

// IsOpen reports whether writes are being kept back.
func (b *Breaker) IsOpen() bool { return !b.OpenedAt.IsZero() }

// NotBefore returns when a user's send may begin. A time that has passed means now.
func (b *Breaker) NotBefore(user, send string, retry time.Duration) time.Time {
	suspect, alone := slices.Contains(b.Suspects, user), len(b.Suspects) == 1
	switch {
	case !b.IsOpen(), b.Trial == send:
		return time.Time{}
	case !suspect && alone && b.Trial == "": // only one user's writes have failed, so the upstream may be well
		return time.Time{}
	case suspect && !alone:
		return b.RetryAt.Add(min(headStart, retry))
	}
	return b.RetryAt
}

// BeginTrial lets one send through an open breaker. If nobody reports its outcome, the next may follow at until.
func (b *Breaker) BeginTrial(send string, until time.Time) { b.Trial, b.RetryAt = send, until }

// Saw applies the verdict on a user's send. The breaker opens after so many unknown outcomes.
func (b *Breaker) Saw(verdict Verdict, user, send string, after int, retry time.Duration, now time.Time) {
	if verdict != SeenUnknown && verdict != SeenRetry {
		*b = Breaker{}
		return
	}
	tried := b.Trial == send
	if verdict == SeenUnknown {
		b.Unknowns++
	}
	if verdict == SeenUnknown || tried { // a trial that the upstream turns away shows nothing good either
		b.Suspects = append(slices.DeleteFunc(b.Suspects, func(other string) bool { return other == user }), user)
		b.Suspects = b.Suspects[max(len(b.Suspects)-maxSuspects, 0):]
	}
	switch {
	case tried:
		b.Trial, b.RetryAt = "", now.Add(retry)
	case !b.IsOpen() && b.Unknowns >= after:
		b.OpenedAt, b.RetryAt = now, now.Add(retry)
	}
}
