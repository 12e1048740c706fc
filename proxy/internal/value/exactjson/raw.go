package exactjson

import "math"

// Raw is an object or a list that has been checked, and not yet built. A request
// is decoded one level at a time, so that a field which is stripped costs nothing.
type Raw struct {
	text []byte
	// Cost is about how many bytes it would take up if all of it were built.
	Cost int64
}

// DecodeTop is Decode for the top level only: the objects and lists inside it are
// left Raw. They share their bytes with data.
func DecodeTop(data []byte, limits Limits) (any, error) {
	return decode(data, &decoder{limits: limits, shallow: true}, nil)
}

// Open builds one more level.
func (r Raw) Open() any {
	value, _ := DecodeTop(r.text, checked)
	return value
}

// Decode builds all of it.
func (r Raw) Decode() any {
	value, _ := Decode(r.text, checked)
	return value
}

// RawCost returns what the Raw members of an object would take up if they were built.
func RawCost(object Object) (bytes int64) {
	for _, member := range object {
		raw, _ := member.(Raw)
		bytes += raw.Cost
	}
	return bytes
}

// checked are the limits for text that has already passed others.
var checked = Limits{Depth: math.MaxInt, Items: math.MaxInt}
