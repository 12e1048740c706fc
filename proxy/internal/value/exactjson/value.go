package exactjson

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"

	"github.com/shopspring/decimal"
)

// MaxNumberLength limits the text of a number that is used in arithmetic. The exponent is also
// limited, to two digits. Otherwise a number such as 1e999999999 would take a gigabyte to expand.
const MaxNumberLength = 64

var numberSyntax = regexp.MustCompile(`^-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]{1,2})?$`)

// Decimal parses a JSON number of at most MaxNumberLength bytes, with an exponent of at most two
// digits.
func Decimal(text string) (decimal.Decimal, bool) {
	if len(text) > MaxNumberLength || !numberSyntax.MatchString(text) {
		return decimal.Decimal{}, false
	}
	d, err := decimal.NewFromString(text)
	return d, err == nil
}

// Number returns the canonical form of a number: no exponent, and no trailing zeros in the
// fraction. For example, 10.50 and 1.05e1 both become 10.5.
func Number(text string) (json.Number, bool) {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil && strconv.FormatInt(n, 10) == text {
		return json.Number(text), true
	}
	d, ok := Decimal(text)
	if !ok {
		return "", false
	}
	plain := d.String()
	return json.Number(plain), len(plain) <= MaxNumberLength
}

// Int returns n as a JSON value.
func Int(n int64) json.Number { return json.Number(strconv.FormatInt(n, 10)) }

// Strings returns a list of strings as a JSON value.
func Strings(list []string) []any {
	values := make([]any, len(list))
	for i, s := range list {
		values[i] = s
	}
	return values
}

// Text returns a string, number or boolean as text.
func Text(value any) (string, bool) {
	switch v := value.(type) {
	case string:
		return v, true
	case json.Number:
		return string(v), true
	case bool:
		return strconv.FormatBool(v), true
	}
	return "", false
}

// NumbersAsText returns a copy of a value in which each number is a string.
func NumbersAsText(value any) any {
	switch v := value.(type) {
	case json.Number:
		return string(Canonical(v))
	case []any:
		list := make([]any, len(v))
		for i, item := range v {
			list[i] = NumbersAsText(item)
		}
		return list
	case Object:
		object := make(Object, len(v))
		for key, member := range v {
			object[key] = NumbersAsText(member)
		}
		return object
	}
	return value
}

// Lookup follows a path of keys through nested objects.
func Lookup(value any, path ...string) (any, bool) {
	for _, key := range path {
		object, _ := value.(Object)
		var found bool
		if value, found = object[key]; !found {
			return nil, false
		}
	}
	return value, true
}

// Kind names a value's JSON type, for messages that must not repeat the value.
func Kind(value any) string {
	switch value := value.(type) {
	case nil:
		return "null"
	case bool:
		return "a boolean"
	case string:
		return "a string"
	case json.Number:
		return "a number"
	case []any:
		return "a list"
	case Object:
		return "an object"
	case Raw:
		return Kind(value.Open())
	}
	return fmt.Sprintf("a %T", value)
}
