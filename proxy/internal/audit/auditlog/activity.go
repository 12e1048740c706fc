package auditlog

import (
	"bytes"
	"context"
	"slices"
	"time"

	"countersign/proxy/internal/audit"
	"countersign/proxy/internal/ledger"
)

// HoursKept is how far back Activity reaches.
const HoursKept = 48

// Hour counts the calls that were decided in one hour. A repeat is not counted,
// nor an operation that is decided again before it is sent.
type Hour struct {
	Start   time.Time `json:"start"`
	Allowed int64     `json:"allowed"`
	Held    int64     `json:"held"`
	Refused int64     `json:"refused"`
}

// Activity returns the last hours of one tenant or of store.AnyTenant, oldest
// first and ending with the present one. Calls count once they are sealed.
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

// tally counts a record without decoding it. That rests on the order of a
// Record's fields: time and event come before all that a caller chooses, and no
// key that a caller chooses comes after the verdict.
func tally(hours []Hour, record []byte) []Hour {
	const verdictKey = `,"decision":"`
	_, rest, _ := bytes.Cut(record, []byte(`"time":"`))
	stamp, rest, _ := bytes.Cut(rest, []byte(`"`))
	if !bytes.HasPrefix(rest, []byte(`,"event":"`+audit.Decision+`"`)) {
		return hours
	}
	var at time.Time
	i := bytes.LastIndex(rest, []byte(verdictKey))
	if i < 0 || at.UnmarshalText(stamp) != nil {
		return hours
	}
	verdict, rest, _ := bytes.Cut(rest[i+len(verdictKey):], []byte(`"`))
	if bytes.Contains(rest, []byte(`,"action":"`+audit.Recheck+`"`)) {
		return hours
	}
	start := at.Truncate(time.Hour)
	i, found := slices.BinarySearchFunc(hours, start, func(h Hour, t time.Time) int { return h.Start.Compare(t) })
	if !found {
		hours = slices.Insert(hours, i, Hour{Start: start})
	}
	switch string(verdict) {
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
