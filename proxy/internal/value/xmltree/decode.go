// Package xmltree reads and writes XML as the same kind of tree as JSON.
//
// An element is a member of its parent, under its local name. An attribute is a member named
// "@name". An element that has only text is that string; otherwise its text is the member "#text".
// An element that is repeated is a list. Every value is a string.
package xmltree

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/html/charset"

	"countersign/proxy/internal/value/exactjson"
)

const (
	attributePrefix = "@"
	textKey         = "#text"

	replacement = "\ufffd"
)

// isForbidden reports whether XML cannot carry a character.
func isForbidden(r rune) bool {
	return (r < ' ' && r != '\t' && r != '\n' && r != '\r') || r == 0xfffe || r == 0xffff
}

// forbiddenReference matches a reference to a forbidden control character, which some serializers write.
var forbiddenReference = regexp.MustCompile(`&#(?:0*(?:[0-8]|1[124-9]|2[0-9]|3[01])|x0*(?i:[0-8bcef]|1[0-9a-f]));`)

// Options say how to read a document. Only Limits is required.
type Options struct {
	Limits      exactjson.Limits
	ContentType string                  // its charset overrides the document's own declaration (RFC 7303)
	Lists       []string                // the elements that are a list even if there is only one
	Keep        *exactjson.Selection    // the parts to build; nil for all
	Reserve     func(bytes int64) error // is told about how much memory each part takes
}

// Decode returns an object whose one member is the document's root element. It refuses a document
// type declaration, so no entity is ever expanded or fetched.
//
// A part that is not selected may have invalid characters, or two names that differ only in their
// namespace. In a selected part these are errors.
func Decode(data []byte, options Options) (exactjson.Object, error) {
	d := &decoder{Options: options}
	if err := d.reserve(2 * len(data)); err != nil { // for the copies below
		return nil, err
	}
	text, err := toUTF8(data, options.ContentType)
	if err != nil {
		return nil, err
	}
	// The parser would refuse the whole document for one forbidden character, so each becomes U+FFFD.
	text = bytes.Map(func(r rune) rune {
		if isForbidden(r) {
			return utf8.RuneError
		}
		return r
	}, bytes.TrimPrefix(text, []byte("\ufeff")))
	d.Decoder = xml.NewDecoder(bytes.NewReader(forbiddenReference.ReplaceAllLiteral(text, []byte(replacement))))
	d.CharsetReader = func(_ string, converted io.Reader) (io.Reader, error) { return converted, nil }
	d.damaged = bytes.Count(text, []byte(replacement)) > bytes.Count(data, []byte(replacement)) || forbiddenReference.Match(text)

	document := &element{keep: options.Keep, build: true}
	switch err := d.content(document, 0); {
	case err != nil:
		return nil, err
	case document.children != 1 || strings.TrimSpace(document.text.String()) != "":
		return nil, errors.New("an XML document is one element, with no text around it")
	case document.members == nil:
		return exactjson.Object{}, nil
	}
	return document.members, nil
}

// toUTF8 converts a document from the encoding that its byte order mark, its content type or its
// declaration names, in that order. Bytes that are not valid become U+FFFD.
func toUTF8(data []byte, contentType string) ([]byte, error) {
	encoding, _, certain := charset.DetermineEncoding(data, contentType)
	if !certain {
		label, prolog := "utf-8", xml.NewDecoder(bytes.NewReader(bytes.TrimSpace(data)))
		prolog.CharsetReader = func(declared string, rest io.Reader) (io.Reader, error) {
			label = declared
			return rest, nil
		}
		_, _ = prolog.RawToken() // reading the whole document reports any error
		if encoding, _ = charset.Lookup(label); encoding == nil {
			return nil, fmt.Errorf("the XML encoding %.40q is not known", label)
		}
	}
	return encoding.NewDecoder().Bytes(data)
}

type decoder struct {
	*xml.Decoder
	Options
	damaged bool // U+FFFD stands for something invalid somewhere in the document
	values  int
}

// element is one that is being read.
type element struct {
	keep     *exactjson.Selection
	build    bool
	children int // the attributes and elements, including those that are not built
	text     strings.Builder
	members  exactjson.Object
	spaces   map[string]string // the namespace of each member
}

// content reads up to the end of an element, or at depth 0 to the end of the document.
func (d *decoder) content(e *element, depth int) error {
	for {
		token, err := d.Token()
		if errors.Is(err, io.EOF) && depth == 0 {
			return nil
		} else if err != nil {
			return d.errorf("it is not well-formed") // the parser's own message can quote the content
		}
		switch token := token.(type) {
		case xml.Directive:
			return d.errorf("a document type declaration is not allowed")
		case xml.EndElement:
			return nil
		case xml.CharData:
			if e.build {
				e.text.Write(token)
			}
		case xml.StartElement:
			if err := d.child(e, token, depth+1); err != nil {
				return err
			}
		}
	}
}

func (d *decoder) child(parent *element, start xml.StartElement, depth int) error {
	if depth > d.Limits.Depth {
		return fmt.Errorf("nesting is %w of %d levels", exactjson.ErrTooLarge, d.Limits.Depth)
	}
	keep, build, err := d.admit(parent, start.Name.Local, start.Name.Space)
	if err != nil {
		return err
	}
	listed := slices.Contains(d.Lists, start.Name.Local)
	e := &element{keep: keep.ItemOrSelf(), build: build}
	if listed {
		e.keep = keep.Item()
	}
	if err := d.attributes(e, start.Attr); err != nil {
		return err
	}
	if err := d.content(e, depth); err != nil || !build {
		return err
	}
	value, err := d.valueOf(e)
	switch earlier := parent.members[start.Name.Local].(type) {
	case nil:
		if listed {
			value = []any{value}
		}
	case []any:
		value = append(earlier, value)
	default:
		value = []any{earlier, value}
	}
	parent.members[start.Name.Local] = value
	return err
}

// admit counts an attribute or an element against the limits, and reports whether to build it.
func (d *decoder) admit(parent *element, key, space string) (keep *exactjson.Selection, build bool, err error) {
	if parent.children++; parent.children > d.Limits.Items {
		return nil, false, fmt.Errorf("an element is %w of %d members", exactjson.ErrTooLarge, d.Limits.Items)
	}
	if d.values++; d.Limits.Values > 0 && d.values > d.Limits.Values {
		return nil, false, fmt.Errorf("the document is %w of %d values", exactjson.ErrTooLarge, d.Limits.Values)
	}
	if keep, build = parent.keep.Member(key); !build || !parent.build {
		return nil, false, nil
	}
	cost := 2*exactjson.ValueCost + len(key)
	if parent.members == nil {
		parent.members, parent.spaces, cost = exactjson.Object{}, map[string]string{}, cost+exactjson.ObjectCost
	}
	if other, again := parent.spaces[key]; again && (other != space || strings.HasPrefix(key, attributePrefix)) {
		return nil, false, d.errorf("the name %.80q has two meanings", key)
	}
	parent.spaces[key] = space
	return keep, true, d.reserve(cost)
}

func (d *decoder) attributes(e *element, attributes []xml.Attr) error {
	for _, attribute := range attributes {
		if attribute.Name.Space == "xmlns" || attribute.Name.Local == "xmlns" {
			continue
		}
		key := attributePrefix + attribute.Name.Local
		_, build, err := d.admit(e, key, attribute.Name.Space)
		if build && err == nil {
			e.members[key], err = d.checked(attribute.Value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *decoder) valueOf(e *element) (value any, err error) {
	if e.children == 0 {
		return d.checked(e.text.String())
	}
	if e.members == nil {
		e.members = exactjson.Object{}
	}
	if _, selected := e.keep.Member(textKey); selected && strings.TrimSpace(e.text.String()) != "" {
		e.members[textKey], err = d.checked(e.text.String())
	}
	return e.members, err
}

// checked returns text that is about to become part of the tree.
func (d *decoder) checked(text string) (string, error) {
	if d.damaged && strings.Contains(text, replacement) {
		return "", d.errorf("the text has a character that is not valid")
	}
	return text, d.reserve(len(text))
}

func (d *decoder) reserve(bytes int) error {
	if d.Reserve == nil {
		return nil
	}
	return d.Reserve(int64(bytes))
}

func (d *decoder) errorf(format string, args ...any) error {
	line, column := d.InputPos()
	return fmt.Errorf("invalid XML at line %d, column %d: %s", line, column, fmt.Sprintf(format, args...))
}
