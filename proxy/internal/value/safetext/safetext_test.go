package safetext

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func TestText(t *testing.T) {
	for in, want := range map[string]string{
		"":                        "",
		"Zoë, 東京, שלום, 🙂 <b>":    "Zoë, 東京, שלום, 🙂 <b>",
		"pay \u202e001":           "pay <U+202E>001",
		"a\u200bb\u2066\u061c":    "a<U+200B>b<U+2066><U+061C>",
		"\x1b[2Jok\r\n\t\u0085":   "<U+001B>[2Jok<U+000D><U+000A><U+0009><U+0085>",
		"tag\U000E0041\U000E0100": "tag<U+E0041><U+E0100>",
		"\u3164\u2800\u00a0":      "<U+3164><U+2800><U+00A0>",
		"bad\xff\ufffd":           "bad<0xFF>\ufffd",
	} {
		if got := Text(in); got != want {
			t.Errorf("Text(%q) = %q, want %q", in, got, want)
		}
	}
}

func TestLinesKeepsLayout(t *testing.T) {
	if got, want := Lines("a\r\n\tb\u2028"), "a<U+000D>\n\tb<U+2028>"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func FuzzText(f *testing.F) {
	f.Add("pay \u202e001\xff\n")
	f.Fuzz(func(t *testing.T, in string) {
		got := Text(in)
		if !utf8.ValidString(got) || Text(got) != got || strings.ContainsFunc(got, func(r rune) bool { return unicode.In(r, unicode.C) }) {
			t.Errorf("Text(%q) = %q", in, got)
		}
	})
}
