package xmltree

import (
	"encoding/xml"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"countersign/proxy/internal/value/exactjson"
)

// name matches the name of an element or an attribute, with or without a prefix.
var name = regexp.MustCompile(`^(?:[\p{L}_][\p{L}\p{Nd}_.-]*:)?[\p{L}_][\p{L}\p{Nd}_.-]*$`)

// Members is an object that keeps its order, which matters in XML.
type Members []Member

// Member is an element, an attribute ("@name") or text ("#text").
type Member struct {
	Key   string
	Value any
}

// Object returns the members as a plain object, which has no order.
func (members Members) Object() exactjson.Object {
	object := make(exactjson.Object, len(members))
	for _, member := range members {
		object[member.Key] = member.Value
	}
	return object
}

// CheckKey returns an error if a key of a tree cannot be written as XML.
func CheckKey(key string) error {
	if key != textKey && !name.MatchString(strings.TrimPrefix(key, attributePrefix)) {
		return errors.New(`a key in XML is an element's name, "@" and an attribute's name, or "#text"`)
	}
	return nil
}

// Encode writes a document in UTF-8. The tree must have exactly one member, the root element.
// Values are JSON values or Members. The members of a plain object are written in the order of their keys.
func Encode(tree Members) (string, error) {
	if len(tree) != 1 || !name.MatchString(tree[0].Key) {
		return "", errors.New("an XML body has exactly one root element")
	}
	if _, isList := tree[0].Value.([]any); isList {
		return "", errors.New("the root element of an XML body cannot be a list")
	}
	var out strings.Builder
	out.WriteString(xml.Header)
	err := writeElement(&out, tree[0].Key, tree[0].Value)
	return out.String(), err
}

// ContentType returns the usual content type of a document that Encode wrote. SOAP 1.1 and 1.2 each require their own.
func ContentType(document string) string {
	d := xml.NewDecoder(strings.NewReader(document))
	for {
		token, err := d.Token()
		root, isRoot := token.(xml.StartElement)
		switch {
		case root.Name.Space == "http://schemas.xmlsoap.org/soap/envelope/":
			return "text/xml; charset=utf-8"
		case root.Name.Space == "http://www.w3.org/2003/05/soap-envelope":
			return "application/soap+xml; charset=utf-8"
		case isRoot || err != nil:
			return "application/xml; charset=utf-8"
		}
	}
}

func writeElement(out *strings.Builder, key string, value any) error {
	var members Members
	switch v := value.(type) {
	case []any:
		for _, item := range v {
			if err := writeElement(out, key, item); err != nil {
				return err
			}
		}
		return nil
	case Members:
		members = v
	case exactjson.Object:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			// These keys were computed, perhaps from an agent's arguments. A namespace would change what the elements mean.
			if strings.HasPrefix(key, "@xmlns") {
				return errors.New("an expression cannot declare an XML namespace")
			}
			members = append(members, Member{key, v[key]})
		}
	default:
		members = Members{{textKey, v}}
	}
	out.WriteString("<" + key)
	if err := writeAttributes(out, members); err != nil {
		return err
	}
	out.WriteString(">")
	for _, member := range members {
		var err error
		if member.Key == textKey {
			err = writeText(out, member.Value)
		} else if !strings.HasPrefix(member.Key, attributePrefix) {
			err = writeElement(out, member.Key, member.Value)
		}
		if err != nil {
			return err
		}
	}
	out.WriteString("</" + key + ">")
	return nil
}

// writeAttributes also checks the keys of all the other members.
func writeAttributes(out *strings.Builder, members Members) error {
	for _, member := range members {
		if err := CheckKey(member.Key); err != nil {
			return err
		}
		if attribute, is := strings.CutPrefix(member.Key, attributePrefix); is {
			out.WriteString(" " + attribute + `="`)
			if err := writeText(out, member.Value); err != nil {
				return err
			}
			out.WriteString(`"`)
		}
	}
	return nil
}

// writeText refuses a character that XML cannot carry. Replacing it would send something other than what was asked for.
func writeText(out *strings.Builder, value any) error {
	text, ok := exactjson.Text(value)
	if !ok && value != nil {
		return fmt.Errorf("expected text or a number in XML, found %s", exactjson.Kind(value))
	}
	if !utf8.ValidString(text) || strings.ContainsFunc(text, isForbidden) {
		return errors.New("the text has a control character, which XML cannot carry")
	}
	return xml.EscapeText(out, []byte(text))
}

// LayOut puts each element of a document that Encode wrote on its own line, indented. It only adds
// white space between tags. Text stays escaped, so it cannot pass for an element.
func LayOut(document string) string {
	var out strings.Builder
	d, depth := xml.NewDecoder(strings.NewReader(document)), 0
	var previous xml.Token
	for {
		from := d.InputOffset()
		token, err := d.RawToken()
		if err != nil {
			return out.String() + document[from:]
		}
		_, afterStart := previous.(xml.StartElement)
		_, afterEnd := previous.(xml.EndElement)
		switch token.(type) {
		case xml.StartElement:
			if afterStart || afterEnd {
				out.WriteString("\n" + strings.Repeat("  ", depth))
			}
			depth++
		case xml.EndElement:
			if depth = max(depth-1, 0); afterEnd {
				out.WriteString("\n" + strings.Repeat("  ", depth))
			}
		}
		out.WriteString(document[from:d.InputOffset()])
		previous = token
	}
}
