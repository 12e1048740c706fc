package exactjson

import "math"

// Raw is an object or a list that has been validated but not yet decoded. A request is decoded one
// level at a time, so that a field that is stripped takes no extra memory.
type Raw struct {
	text []byte
	// Cost is roughly how many bytes the value would take up if it were fully decoded.
	Cost int64
}

// DecodeTop is like Decode, but decodes only the top level. Nested objects and lists are returned
// as Raw values, which share their bytes with data.
func DecodeTop(data []byte, limits Limits) (any, error) {
	return decode(data, &decoder{limits: limits, shallow: true}, nil)
}

// Open decodes one more level of the value.
func (r Raw) Open() any {
	value, _ := DecodeTop(r.text, checked)
	return value
}

// Decode decodes the whole value.
func (r Raw) Decode() any {
	value, _ := Decode(r.text, checked)
	return value
}

// RawCost returns roughly how many bytes an object's Raw members would take up if they were
// decoded.
func RawCost(object Object) (bytes int64) {
	for _, member := range object {
		raw, _ := member.(Raw)
		bytes += raw.Cost
	}
	return bytes
}

// checked sets no limits. It is for text that was already checked against the real ones.
var checked = Limits{Depth: math.MaxInt, Items: math.MaxInt}
