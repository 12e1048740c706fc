package upstream

import (
	"strings"
	"testing"
	"unicode/utf8"

	"countersign/proxy/internal/value/exactjson"
)

func free(int64) error { return nil }

func TestHowABodyIsRead(t *testing.T) {
	keep := &exactjson.Selection{}
	keep.Add("a")
	for _, c := range []struct {
		format                  Format
		contentType, body, want string
	}{
		{"", "text/html", `{"a": 1}`, `{"a":1}`},
		{"", "application/soap+xml", `<a>1</a>`, `{"a":"1"}`},
		{"", "application/x-www-form-urlencoded", "a=1+%26&b=%zz&b=2\r\n", `{"a":"1 &"}`},
		{"", "application/x-www-form-urlencoded; charset=ISO-8859-1", "a=%E9", `{"a":"é"}`},
		{"", "text/plain; charset=ISO-8859-1", "caf\xe9", `"café"`},
		{Text, "application/json", "\ufeff007", `"007"`},
		{XML, "text/html", `<a>1</a>`, `{"a":"1"}`},
		{Form, "text/plain", "\ufeffa=1", `{"a":"1"}`},

		{"", "text/html", `<a>1</a>`, "invalid JSON"},
		{"", "application/xhtml+xml", `<a>1</a>`, "invalid JSON"},
		{"", "text/plain", `{"a": 1`, "invalid JSON"},
		{"", "text/plain", `{"a": 1, "a": 2}`, "given twice"},
		{JSON, "text/xml", `<a>1</a>`, "invalid JSON"},
		{XML, "", "<HTML><a>Sign in</a></HTML>", "an HTML page"},
		{Form, "", "Gateway timeout, code=5", "does not begin with NAME="},
		{Form, "", "a=1&a=2", "given twice"},
		{Form, "", "a=%zz", "hexadecimal"},
		{Text, "", "caf\xe9", "not valid UTF-8"},
	} {
		value, _, err := Reading{Format: c.format, Keep: keep}.decode([]byte(c.body), c.contentType, free)
		if (err == nil && string(exactjson.Canonical(value)) != c.want) || (err != nil && !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%q as %q gives %v, %v; want %s", c.body, c.contentType, value, err, c.want)
		}
	}
}

// FuzzForm requires that a field which is written is read back, and that no other form yields invalid text.
func FuzzForm(f *testing.F) {
	f.Add("a&b=c", "1 + 1=%", "x=1&x=2&%ff=%00")
	f.Fuzz(func(t *testing.T, name, value, other string) {
		how := Reading{Format: Form}
		if body, _, err := how.decode([]byte(other), "", free); err == nil && !utf8.Valid(exactjson.Encode(body)) {
			t.Fatalf("%q gives invalid text", other)
		}
		form := exactjson.Object{"k" + name: "v" + value}
		body, _, err := how.decode([]byte(EncodeForm(form, false)), "", free)
		if utf8.ValidString(name) && utf8.ValidString(value) && (err != nil || !exactjson.Equal(body, form)) {
			t.Fatalf("%v came back as %v: %v", form, body, err)
		}
	})
}
