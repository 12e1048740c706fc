package auditlog

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"countersign/proxy/internal/audit"
	"countersign/proxy/internal/value/yamlfile"
)

// Filter selects the records to export. A field with its zero value matches every record.
type Filter struct {
	Since     time.Time
	Until     time.Time // exclusive
	Event     string
	Subject   string
	Tool      string
	Operation string
	Request   string
}

// Check returns an error for a filter that can match nothing: an unknown event or an empty time
// range.
func (f Filter) Check() error {
	if events := audit.Events(); f.Event != "" && !slices.Contains(events, f.Event) {
		return fmt.Errorf("there is no event %.64q%s", f.Event, yamlfile.Suggest(f.Event, events))
	}
	if !f.Until.IsZero() && !f.Since.Before(f.Until) {
		return fmt.Errorf("the time range is empty: since (%s) must be before until (%s)", stamp(f.Since), stamp(f.Until))
	}
	return nil
}

func (f Filter) chooses(record []byte) bool {
	if f == (Filter{}) {
		return true
	}
	var r struct {
		Time                 time.Time
		Event, Subject, Tool string
		Operation            string `json:"operation_id"`
		Request              string `json:"request_id"`
	}
	if json.Unmarshal(record, &r) != nil {
		return true // a damaged record must not be hidden by a filter
	}
	is := func(want, got string) bool { return want == "" || want == got }
	return !r.Time.Before(f.Since) && (f.Until.IsZero() || r.Time.Before(f.Until)) &&
		is(f.Event, r.Event) && is(f.Subject, r.Subject) && is(f.Tool, r.Tool) && is(f.Operation, r.Operation) && is(f.Request, r.Request)
}

func (f Filter) describe() map[string]string {
	filters := map[string]string{
		"since": stamp(f.Since), "until": stamp(f.Until),
		"event": f.Event, "subject": f.Subject, "tool": f.Tool, "operation": f.Operation, "request": f.Request,
	}
	maps.DeleteFunc(filters, func(_, value string) bool { return value == "" })
	return filters
}

func stamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}

// Positions maps each tenant to the number of the last record that the reader already has.
type Positions map[string]int64

// ParsePositions reads values such as "acme:120". A number without a tenant refers to the log of
// the tenant given as own.
func ParsePositions(values []string, own string) (Positions, error) {
	positions := Positions{}
	for _, value := range values {
		if value == "" {
			continue
		}
		tenant, number := own, value
		if i := strings.LastIndexByte(value, ':'); i >= 0 {
			tenant, number = value[:i], value[i+1:]
		}
		seq, err := strconv.ParseUint(number, 10, 53)
		if err != nil {
			return nil, fmt.Errorf("%.64q is neither a record's number nor TENANT:NUMBER", value)
		}
		positions[tenant] = int64(seq)
	}
	return positions, nil
}
