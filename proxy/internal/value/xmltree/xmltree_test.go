package xmltree_test

import (
	"errors"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"countersign/proxy/internal/value/exactjson"
	"countersign/proxy/internal/value/xmltree"
)

func read(document string, options xmltree.Options) string {
	options.Limits = exactjson.Limits{Depth: 4, Items: 5, Values: 12}
	tree, err := xmltree.Decode([]byte(document), options)
	if err != nil {
		return "error: " + err.Error()
	}
	return string(exactjson.Canonical(tree))
}

func TestDecode(t *testing.T) {
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(`<?xml version="1.0" encoding="utf-16"?><a>é</a>`)
	for _, c := range []struct{ document, contentType, want string }{
		{`<s:a xmlns:s="urn:s" xmlns="urn:d"><b>1.50</b><c/></s:a>`, "", `{"a":{"b":"1.50","c":""}}`},
		{"<a>\r\n <b id='7'>x</b>\r\n <b>y</b><!-- c -->\r\n</a>\r\n", "", `{"a":{"b":[{"#text":"x","@id":"7"},"y"]}}`},
		{`<a><Item>x</Item></a>`, "", `{"a":{"Item":["x"]}}`},
		{`<a>x &amp; <![CDATA[<y>]]></a>`, "", `{"a":"x & <y>"}`},
		{"\ufeff<?xml version='1.0'?><a>é</a>", "", `{"a":"é"}`},
		{"\n<?xml version='1.0' encoding='ISO-8859-1'?><a>\xe9</a>", "text/xml", `{"a":"é"}`},
		{"<a>\xe9</a>", "text/xml; charset=windows-1252", `{"a":"é"}`},
		{`<?xml version="1.0" encoding="utf-16"?><a>é</a>`, "text/xml; charset=utf-8", `{"a":"é"}`},
		{wide, "", `{"a":"é"}`},
		{"<a>\ufffd</a>", "", "{\"a\":\"\ufffd\"}"},

		{`<!DOCTYPE a [<!ENTITY e SYSTEM "secret.txt">]><a>&e;</a>`, "", "a document type declaration is not allowed"},
		{`<a>&e;</a>`, "", "not well-formed"},
		{`<a><b></a>`, "", "line 1, column 11: it is not well-formed"},
		{`<a><b>`, "", "not well-formed"},
		{`<a/><a/>`, "", "is one element"},
		{`Warning <a/>`, "", "is one element"},
		{``, "", "is one element"},
		{`<?xml version="1.0" encoding="klingon"?><a/>`, "", `"klingon" is not known`},
		{`<a xmlns:x="urn:x"><b>1</b><x:b>2</x:b></a>`, "", `the name "b" has two meanings`},
		{`<a b="1" b="2"/>`, "", `the name "@b" has two meanings`},
		{"<a>\xe9</a>", "", "a character that is not valid"},
		{`<a b="&#x1F;"/>`, "", "a character that is not valid"},
		{`<a><a><a><a><a/></a></a></a></a>`, "", "over the limit of 4 levels"},
		{`<a><b/><b/><b/><b/><b/><b/></a>`, "", "over the limit of 5 members"},
		{`<a>` + strings.Repeat(`<b><c/><c/><c/></b>`, 3) + `</a>`, "", "over the limit of 12 values"},
	} {
		got := read(c.document, xmltree.Options{ContentType: c.contentType, Lists: []string{"Item"}})
		if refused := strings.HasPrefix(got, "error: "); refused == strings.HasPrefix(c.want, "{") || !strings.Contains(got, c.want) {
			t.Errorf("%q gives %s, want %s", c.document, got, c.want)
		}
	}
}

func TestFlawsOutsideTheSelectionAreSkipped(t *testing.T) {
	keep := &exactjson.Selection{}
	keep.Add("a", "Item", exactjson.Each, "id")
	const document = "<a xmlns:x='urn:x'><Item><id>1</id><note>\xe9\x01&#8;</note></Item><n/><x:n b='1' b='2'/></a>"
	if got := read(document, xmltree.Options{Keep: keep, Lists: []string{"Item"}}); got != `{"a":{"Item":[{"id":"1"}]}}` {
		t.Errorf("got %s", got)
	}
}

func TestDecodingStopsWhenThereIsNoMemory(t *testing.T) {
	full := errors.New("full")
	options := xmltree.Options{Limits: exactjson.Generous, Reserve: func(int64) error { return full }}
	if _, err := xmltree.Decode([]byte(`<a>x</a>`), options); !errors.Is(err, full) {
		t.Errorf("got %v", err)
	}
}

func TestEncodeKeepsTheOrderAndLayOutOnlyAddsSpace(t *testing.T) {
	document, err := xmltree.Encode(xmltree.Members{{Key: "s:Envelope", Value: xmltree.Members{
		{Key: "z", Value: []any{exactjson.Int(1), exactjson.Object{"@k": `"`, "#text": "</z>\n<y>"}}},
		{Key: "@xmlns:s", Value: "http://schemas.xmlsoap.org/soap/envelope/"},
		{Key: "a", Value: nil},
	}}})
	const want = `<?xml version="1.0" encoding="UTF-8"?>
<s:Envelope xmlns:s="http://schemas.xmlsoap.org/soap/envelope/">
  <z>1</z>
  <z k="&#34;">&lt;/z&gt;&#xA;&lt;y&gt;</z>
  <a></a>
</s:Envelope>`
	if got := xmltree.LayOut(document); err != nil || got != want || xmltree.ContentType(document) != "text/xml; charset=utf-8" {
		t.Errorf("got %s as %s: %v", got, xmltree.ContentType(document), err)
	}
	for want, value := range map[string]any{
		"a key in XML":        exactjson.Object{"b><c": "x"},
		"declare an XML name": exactjson.Object{"@xmlns": "urn:other"},
		"control character":   "a\x00b",
		"expected text":       exactjson.Object{"@b": []any{}},
		"cannot be a list":    []any{"x", "y"},
	} {
		if _, err := xmltree.Encode(xmltree.Members{{Key: "a", Value: value}}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v gives %v, want %q", value, err, want)
		}
	}
}

// FuzzTextStaysText requires that whatever is written as text or as an attribute is read back unchanged.
func FuzzTextStaysText(f *testing.F) {
	for _, seed := range []string{"a", "</b><c>1</c><b>", `" x="`, "]]>", "&amp;", "\r\n\t", "&#1;", "é\ufffd", "<!DOCTYPE a>"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		document, err := xmltree.Encode(xmltree.Members{{Key: "a", Value: exactjson.Object{"@k": text, "b": text}}})
		if err != nil {
			return
		}
		tree, err := xmltree.Decode([]byte(document), xmltree.Options{Limits: exactjson.Generous})
		if err != nil || !exactjson.Equal(tree, exactjson.Object{"a": exactjson.Object{"@k": text, "b": text}}) {
			t.Fatalf("%q came back as %v: %v", text, tree, err)
		}
	})
}

// FuzzDecode requires that a selection changes no selected value, and that every tree is valid JSON.
func FuzzDecode(f *testing.F) {
	f.Add([]byte(`<?xml version="1.0" encoding="ISO-8859-1"?><a x="1"><b>2</b><b><c/>t</b><d>&#233;</d></a>`), "")
	f.Add([]byte("\xff\xfe<\x00a\x00/\x00>\x00"), "text/xml; charset=utf-16")
	f.Add([]byte(`<!DOCTYPE a><a xmlns:p="u"><p:b/><b/></a>`), "text/xml")
	f.Fuzz(func(t *testing.T, data []byte, contentType string) {
		options := xmltree.Options{Limits: exactjson.Limits{Depth: 8, Items: 16, Values: 64}, ContentType: contentType, Lists: []string{"c"}}
		whole, err := xmltree.Decode(data, options)
		options.Keep = &exactjson.Selection{}
		options.Keep.Add("a", "b")
		part, partErr := xmltree.Decode(data, options)
		if err != nil {
			return
		}
		want, _ := exactjson.Lookup(whole, "a", "b")
		got, _ := exactjson.Lookup(part, "a", "b")
		if partErr != nil || !exactjson.Equal(got, want) {
			t.Fatalf("the selection gives %v (%v), and the whole has %v", got, partErr, want)
		}
		if again, err := exactjson.Decode(exactjson.Encode(whole), exactjson.Generous); err != nil || !exactjson.Equal(again, whole) {
			t.Fatalf("%v does not survive as JSON: %v", whole, err)
		}
	})
}
