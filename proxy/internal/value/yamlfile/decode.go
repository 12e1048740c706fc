package yamlfile

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"countersign/proxy/internal/value/exactjson"
)

// Unmarshaler is a type that reads its own node and reports its own mistakes.
type Unmarshaler interface {
	UnmarshalNode(*Node)
}

// Decode fills a struct according to its `yaml` tags. A field keeps its default if its key is
// absent. A *Node field receives its node undecoded, and a *Node field tagged "-" receives the node
// of the struct itself. With the tag option "required", a missing key is reported as a mistake.
func (n *Node) Decode(into any) { n.decode(reflect.ValueOf(into).Elem()) }

func (n *Node) decode(v reflect.Value) {
	if v.Type() == reflect.TypeFor[*Node]() {
		v.Set(reflect.ValueOf(n))
		return
	}
	if !n.Present() && v.Kind() != reflect.Struct {
		return
	}
	if custom, ok := v.Addr().Interface().(Unmarshaler); ok {
		custom.UnmarshalNode(n)
		return
	}
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		n.decode(v.Elem())
	case reflect.Interface:
		v.Set(reflect.ValueOf(n.Value()))
	case reflect.Struct:
		n.decodeStruct(v)
	case reflect.Map:
		n.decodeMap(v)
	case reflect.Slice:
		if !n.expect(sequence, "a list, such as [a, b]") {
			return
		}
		v.Set(reflect.MakeSlice(v.Type(), len(n.items), len(n.items)))
		for i, item := range n.items {
			item.decode(v.Index(i))
		}
	default:
		if n.expect(scalar, "a single value") {
			n.decodeScalar(v)
		}
	}
}

// misread reports a key or a value that cannot be understood, and sets Report.Misread.
func (n *Node) misread(format string, args ...any) {
	n.report.Misread = true
	n.Errorf(format, args...)
}

func (n *Node) expect(want kind, description string) bool {
	if n.kind != want {
		n.misread("expected %s, found %s", description, exactjson.Kind(n.Value()))
	}
	return n.kind == want
}

func (n *Node) decodeStruct(v reflect.Value) {
	readable := !n.Present() || n.expect(mapping, "keys and values")
	fields := map[string]reflect.Value{}
	for _, field := range reflect.VisibleFields(v.Type()) {
		name, option, _ := strings.Cut(field.Tag.Get("yaml"), ",")
		switch name {
		case "":
		case "-":
			n.decode(v.FieldByIndex(field.Index))
		default:
			fields[name] = v.FieldByIndex(field.Index)
			if option == "required" && readable {
				n.Require(name)
			}
		}
	}
	for key, child := range n.Entries() {
		if field, ok := fields[key]; ok {
			child.decode(field)
			continue
		}
		at := *n
		at.Pos = child.Pos
		at.misread("unknown key %q%s", key, Suggest(key, slices.Collect(maps.Keys(fields))))
	}
}

func (n *Node) decodeMap(v reflect.Value) {
	if !n.expect(mapping, "keys and values") {
		return
	}
	v.Set(reflect.MakeMap(v.Type()))
	for key, child := range n.Entries() {
		value := reflect.New(v.Type().Elem()).Elem()
		child.decode(value)
		v.SetMapIndex(reflect.ValueOf(key).Convert(v.Type().Key()), value)
	}
}

func (n *Node) decodeScalar(v reflect.Value) {
	text, _ := exactjson.Text(n.value)
	switch {
	case v.Type() == reflect.TypeFor[time.Duration]():
		d, err := time.ParseDuration(text)
		if err != nil || d <= 0 {
			n.misread("%q is not a positive duration, such as 30s, 5m or 24h", n.text)
			return
		}
		v.SetInt(int64(d))
	case v.CanInt():
		i, err := strconv.ParseInt(text, 10, 64)
		if err != nil || i < 0 {
			n.misread("%q is not a whole number of zero or more", n.text)
			return
		}
		v.SetInt(i)
	case v.Kind() == reflect.Bool:
		if text != "true" && text != "false" {
			n.misread("%q is not true or false", n.text)
		}
		v.SetBool(text == "true")
	default:
		v.SetString(n.text)
	}
}

// OneOf reports a mistake if the node has a value that is not among the choices.
func (n *Node) OneOf(choices ...string) {
	if n.kind == scalar && !slices.Contains(choices, n.text) {
		n.misread("%q is not known%s", n.text, Suggest(n.text, choices))
	}
}

// Version reports a mistake if the file has a `version` that this release cannot read.
func (n *Node) Version(newest int) {
	at, known := n.Key("version"), "version 1"
	if newest > 1 {
		known = fmt.Sprintf("versions 1 to %d", newest)
	}
	if version, _ := strconv.Atoi(at.text); at.kind == scalar && (version < 1 || version > newest) {
		at.misread("this release reads %s, not %s", known, at.text)
	}
}
