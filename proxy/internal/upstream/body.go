package upstream

import (
	"cmp"
	"iter"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"countersign/proxy/internal/httpio"
	"countersign/proxy/internal/value/exactjson"
	"countersign/proxy/internal/value/xmltree"
)

// Format is the way in which a body is written.
type Format string

// These are all the formats. Only a reply can be Text.
const (
	JSON Format = "json"
	XML  Format = "xml"
	Form Format = "form"
	Text Format = "text"
)

// SetBody encodes a value as the request's body, with the given content type or else the format's usual one.
// A form's value is an object, and that of XML is xmltree.Members.
func (r *Request) SetBody(format Format, value any, contentType string) (err error) {
	usual := "application/json"
	switch format {
	case Form:
		fields, _ := value.(exactjson.Object)
		r.Body, usual = EncodeForm(fields, false), httpio.FormType
	case XML:
		tree, _ := value.(xmltree.Members)
		r.Body, err = xmltree.Encode(tree)
		usual = xmltree.ContentType(r.Body)
		r.Expect(XML)
	default:
		r.Body = string(exactjson.Encode(value))
	}
	r.SetHeader("Content-Type", cmp.Or(contentType, usual))
	return err
}

// Expect sets the Accept header for a reply that is not JSON. A request without the header asks for JSON.
func (r *Request) Expect(format Format) {
	switch format {
	case XML:
		r.SetHeader("Accept", "application/xml, text/xml, application/soap+xml")
	case Form, Text:
		r.SetHeader("Accept", "*/*")
	}
}

// SetHeader sets a header, whose name must be in canonical form.
func (r *Request) SetHeader(name, value string) {
	if r.Header == nil {
		r.Header = map[string]string{}
	}
	r.Header[name] = value
}

func sortedEntries[V any](m map[string]V) iter.Seq2[string, V] {
	return func(yield func(string, V) bool) {
		for _, key := range slices.Sorted(maps.Keys(m)) {
			if !yield(key, m[key]) {
				return
			}
		}
	}
}

// EncodeForm encodes an object as a query or a form, with brackets for nesting (a[b]=1). A list of
// scalars repeats its name (a=1&a=2) in a query, or if the name ends in []. The items of any other
// list are numbered (a[0]=1&a[1]=2).
func EncodeForm(object exactjson.Object, query bool) string {
	values := url.Values{}
	var add func(name string, value any)
	add = func(name string, value any) {
		switch v := value.(type) {
		case exactjson.Object:
			for key, member := range v {
				// An agent's key must not close the bracket and name another field.
				add(name+"["+strings.NewReplacer("[", "%5B", "]", "%5D").Replace(key)+"]", member)
			}
		case []any:
			for i, item := range v {
				if _, scalar := exactjson.Text(item); scalar && (query || strings.HasSuffix(name, "[]")) {
					add(name, item)
				} else {
					add(name+"["+strconv.Itoa(i)+"]", item)
				}
			}
		default:
			s, _ := exactjson.Text(v)
			values.Add(name, s)
		}
	}
	for name, value := range object {
		add(name, value)
	}
	return values.Encode()
}
