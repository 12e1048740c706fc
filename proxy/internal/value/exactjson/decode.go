// Package exactjson reads and writes JSON without changing its meaning.
//
// A value is nil, a bool, a string, a json.Number, a []any or an Object. Numbers keep their digits,
// and are never converted to floats. Text that two parsers could read differently (a repeated key,
// invalid UTF-8, trailing data) is an error.
package exactjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// Object is a JSON object.
type Object = map[string]any

// Limits bounds the depth and size of a document.
type Limits struct {
	Depth  int // nested objects and lists
	Items  int // members of one object or list
	Values int // values in the whole document; 0 for no limit
}

// Generous are the limits for documents that an upstream wrote.
var Generous = Limits{Depth: 128, Items: 100_000, Values: 500_000}

// ErrTooLarge marks a well-formed document that exceeds its Limits.
var ErrTooLarge = errors.New("over the limit")

// ErrSyntax marks text that is not JSON at all.
var ErrSyntax = errors.New("invalid JSON")

var decoders = sync.Pool{New: func() any { return new(jsontext.Decoder) }}

// Decode parses one JSON value. A leading byte order mark is ignored (RFC 8259, 8.1).
func Decode(data []byte, limits Limits) (any, error) { return DecodePart(data, limits, nil, nil) }

// DecodePart builds only the members of a document that keep selects. As it builds, it calls
// reserve with an estimate of the bytes allocated since the last call, and stops if reserve returns
// an error. Both keep and reserve may be nil.
//
// The parts that are not selected may have flaws that leave the structure clear: a repeated key,
// invalid UTF-8, half of a surrogate pair, or a control character in a string.
func DecodePart(data []byte, limits Limits, keep *Selection, reserve func(bytes int64) error) (any, error) {
	value, err := decode(data, &decoder{limits: limits, reserve: reserve}, keep)
	if errors.Is(err, ErrSyntax) && !keep.isAll() {
		return decode(spoilControlCharacters(data), &decoder{limits: limits, reserve: reserve}, keep)
	}
	return value, err
}

// spoilControlCharacters replaces each control character inside a string with a byte that is not
// valid UTF-8. The decoder can be told to skip over the latter flaw, but not over the former.
func spoilControlCharacters(data []byte) []byte {
	data = bytes.Clone(data)
	for i, inString := 0, false; i < len(data); i++ {
		switch c := data[i]; {
		case c == '"':
			inString = !inString
		case c == '\\':
			i++
		case c < ' ' && inString:
			data[i] = 0xff
		}
	}
	return data
}

// These constants estimate memory use, in bytes.
const (
	// ValueCost is roughly what Go allocates for a value or a key, in addition to its text.
	ValueCost = 48
	// ObjectCost is roughly what Go allocates for a map that is not empty.
	ObjectCost = 320
	// reserveStep is how much is built between two calls of reserve.
	reserveStep = 32 << 10
)

type decoder struct {
	*jsontext.Decoder
	data    []byte
	limits  Limits
	shallow bool // leave nested objects and lists as Raw
	reserve func(bytes int64) error

	values  int
	unpaid  int64 // the cost of what was built since reserve was last called
	skipped int64 // what the values that were not built would have cost
}

func decode(data []byte, d *decoder, keep *Selection) (any, error) {
	d.Decoder, d.data = decoders.Get().(*jsontext.Decoder), bytes.TrimPrefix(data, []byte("\ufeff"))
	defer decoders.Put(d.Decoder)
	if keep.isAll() {
		d.Reset(bytes.NewBuffer(d.data))
	} else { // the methods below look for these flaws in what they build
		d.Reset(bytes.NewBuffer(d.data), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	}
	value, err := d.value(keep, true)
	if err != nil {
		return nil, describe(err)
	}
	end := d.InputOffset()
	if _, err := d.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("%w: more data follows the JSON value at byte %d", ErrSyntax, end)
	}
	return value, d.pay(0)
}

// pay reserves the memory for what was built since the last reservation, if that exceeds least.
func (d *decoder) pay(least int64) error {
	unpaid := d.unpaid
	if unpaid <= least || d.reserve == nil {
		return nil
	}
	d.unpaid = 0
	return d.reserve(unpaid)
}

// next reads a token, and counts the memory that it costs.
func (d *decoder) next(build bool) (jsontext.Token, error) {
	start := d.InputOffset()
	token, err := d.ReadToken()
	if err != nil || token.Kind() == '}' {
		return token, err
	}
	cost := ValueCost + d.InputOffset() - start
	if token.Kind() == '{' {
		cost += ObjectCost
	}
	if !build {
		d.skipped += cost
		return token, nil
	}
	d.unpaid += cost
	return token, d.pay(reserveStep)
}

// value reads one value. If build is false, it only validates the value.
func (d *decoder) value(keep *Selection, build bool) (any, error) {
	if kind := d.PeekKind(); build && d.shallow && d.StackDepth() > 0 && (kind == '{' || kind == '[') {
		return d.raw()
	}
	start := d.InputOffset()
	token, err := d.next(build)
	if err != nil {
		return nil, err
	}
	if d.StackDepth() > d.limits.Depth {
		return nil, fmt.Errorf("nesting is %w of %d levels", ErrTooLarge, d.limits.Depth)
	}
	if d.values++; d.limits.Values > 0 && d.values > d.limits.Values {
		return nil, fmt.Errorf("the document is %w of %d values", ErrTooLarge, d.limits.Values)
	}
	switch kind := token.Kind(); {
	case kind == '{':
		return d.object(keep, build)
	case kind == '[':
		return d.list(keep, build)
	case !build, kind == 'n':
		return nil, nil
	case kind == '"':
		return d.text(token, start)
	case kind == '0':
		return json.Number(token.String()), nil
	}
	return token.Bool(), nil
}

// text returns the string that was just read, from an offset. The decoder has put U+FFFD in place
// of anything invalid, so a string with that character is checked against its source.
func (d *decoder) text(token jsontext.Token, start int64) (string, error) {
	text := token.String()
	if strings.Contains(text, "\ufffd") && !jsontext.Value(d.source(start)).IsValid() {
		return "", fmt.Errorf("the string that ends at byte %d has invalid UTF-8 or a control character", d.InputOffset())
	}
	return text, nil
}

// source returns the text of the value that was just read, from an offset.
func (d *decoder) source(start int64) []byte {
	return bytes.TrimLeft(d.data[start:d.InputOffset()], ":, \t\r\n")
}

func (d *decoder) raw() (any, error) {
	start, skipped := d.InputOffset(), d.skipped
	if _, err := d.value(nil, false); err != nil {
		return nil, err
	}
	return Raw{d.source(start), d.skipped - skipped}, nil
}

func (d *decoder) object(keep *Selection, build bool) (any, error) {
	var object Object
	if build {
		object = Object{}
	}
	for members := 0; ; members++ {
		start := d.InputOffset()
		token, err := d.next(build && keep.isAll())
		if err != nil || token.Kind() == '}' {
			return object, err
		}
		if members == d.limits.Items {
			return nil, fmt.Errorf("an object is %w of %d members", ErrTooLarge, d.limits.Items)
		}
		var name string
		if build {
			name, err = d.text(token, start)
		}
		if _, again := object[name]; again && err == nil {
			err = repeatedKey(name, d.InputOffset())
		}
		below, selected := keep.Member(name)
		if selected && err != nil {
			return nil, err
		}
		member, err := d.value(below, build && selected)
		if err != nil {
			return nil, err
		}
		if build && selected {
			object[name] = member
		}
	}
}

func (d *decoder) list(keep *Selection, build bool) (any, error) {
	list, keep := []any{}, keep.Item()
	for items := 1; d.PeekKind() != ']'; items++ {
		item, err := d.value(keep, build)
		if err != nil {
			return nil, err
		}
		if items > d.limits.Items {
			return nil, fmt.Errorf("a list is %w of %d items", ErrTooLarge, d.limits.Items)
		}
		if build {
			list = append(list, item)
		}
	}
	if _, err := d.ReadToken(); err != nil || !build {
		return nil, err
	}
	return list, nil
}

func repeatedKey(key string, offset int64) error {
	return fmt.Errorf("the key %.80q is given twice, at byte %d", key, offset)
}

// describe rewords the decoder's errors for whoever wrote the document.
func describe(err error) error {
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case errors.Is(err, io.EOF):
		return errors.New("the JSON document is empty")
	case ok && errors.Is(err, jsontext.ErrDuplicateName):
		return repeatedKey(syntax.JSONPointer.LastToken(), syntax.ByteOffset)
	case ok:
		return fmt.Errorf("%w at byte %d: %w", ErrSyntax, syntax.ByteOffset, syntax.Err)
	}
	return err
}

// Unmarshal fills a struct from JSON that the gateway itself stored, keeping the
// numbers in its arbitrary values exact.
func Unmarshal(data []byte, into any) error {
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	return dec.Decode(into)
}
