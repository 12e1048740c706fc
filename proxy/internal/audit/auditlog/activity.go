package auditlog

import (
	"context"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"countersign/proxy/internal/audit"
	"countersign/proxy/internal/ledger"
)

// HoursKept is how many hours of history Activity can return.
const HoursKept = 48

// Hour counts the calls that were decided in one hour. It does not count repeats, or the second
// decision about an operation before it is sent.
type Hour struct {
	Start   time.Time `json:"start"`
	Allowed int64     `json:"allowed"`
	Held    int64     `json:"held"`
	Refused int64     `json:"refused"`
}

// Activity returns the hourly counts of one tenant, or of all with store.AnyTenant. They are oldest
// first, and end with the current hour. A call is counted once its audit record is sealed.
func Activity(ctx context.Context, l *ledger.Ledger, tenant string, hours int) ([]Hour, error) {
	docs, err := heads(ctx, l, tenant)
	if err != nil {
		return nil, err
	}
	sums := make([]Hour, min(max(hours, 1), HoursKept))
	first := l.Now().UTC().Truncate(time.Hour).Add(-time.Duration(len(sums)-1) * time.Hour)
	for i := range sums {
		sums[i].Start = first.Add(time.Duration(i) * time.Hour)
	}
	for _, doc := range docs {
		for _, hour := range doc.Value.Hours {
			if i := int(hour.Start.Sub(first) / time.Hour); i >= 0 && i < len(sums) {
				sums[i].Allowed += hour.Allowed
				sums[i].Held += hour.Held
				sums[i].Refused += hour.Refused
			}
		}
	}
	return sums, nil
}

// tallied has the fields of an audit.Record that tally needs. Every record is tallied, so it saves
// time not to decode the rest.
type tallied struct {
	Time    time.Time   `json:"time"`
	Event   audit.Event `json:"event"`
	Verdict string      `json:"decision"`
	Action  string      `json:"action"`
}

// tally adds a record to the count for its hour, if it is the first decision about a call.
func tally(hours []Hour, line []byte) []Hour {
	var r tallied
	// The gateway wrote the line, so checking it for duplicate names would only cost time.
	err := json.Unmarshal(line, &r, jsontext.AllowDuplicateNames(true))
	if err != nil || r.Event != audit.Decision || r.Action == audit.Recheck {
		return hours
	}
	start := r.Time.Truncate(time.Hour)
	i, found := slices.BinarySearchFunc(hours, start, func(h Hour, t time.Time) int { return h.Start.Compare(t) })
	if !found {
		hours = slices.Insert(hours, i, Hour{Start: start})
	}
	switch r.Verdict {
	case audit.Allow:
		hours[i].Allowed++
	case audit.Hold:
		hours[i].Held++
	case audit.Deny:
		hours[i].Refused++
	}
	return hours
}

func recent(hours []Hour, now time.Time) []Hour {
	return slices.DeleteFunc(hours, func(h Hour) bool { return now.Sub(h.Start) > HoursKept*time.Hour })
}
