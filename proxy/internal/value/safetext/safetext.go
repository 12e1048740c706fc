// Package safetext makes untrusted text safe to show to a person. A character that is invisible,
// moves the cursor or changes the writing direction can make the screen show something other than
// what is sent. Each such character is replaced by its code point, such as <U+202E>.
package safetext

import (
	"fmt"
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Text returns s on one line, with every hidden character spelt out.
func Text(s string) string { return join(parts(s, "")) }

// Lines is like Text, but keeps line feeds and tabs.
func Lines(s string) string { return join(Parts(s)) }

// Parts yields the result of Lines in pieces. The boolean is true for a piece that stands for a
// hidden character, so that a web page can highlight it.
func Parts(s string) iter.Seq2[string, bool] { return parts(s, "\n\t") }

func parts(s, kept string) iter.Seq2[string, bool] {
	return func(yield func(string, bool) bool) {
		start := 0
		for i := 0; i < len(s); {
			r, size := utf8.DecodeRuneInString(s[i:])
			var spelt string
			if r == utf8.RuneError && size == 1 {
				spelt = fmt.Sprintf("<0x%02X>", s[i])
			} else if hidden(r) && !strings.ContainsRune(kept, r) {
				spelt = fmt.Sprintf("<%U>", r)
			}
			if spelt != "" {
				if (start < i && !yield(s[start:i], false)) || !yield(spelt, true) {
					return
				}
				start = i + size
			}
			i += size
		}
		if start < len(s) {
			yield(s[start:], false)
		}
	}
}

// hidden reports whether a character is not printable, or is printable according to Unicode but is
// drawn as nothing: fillers, variation selectors and blank symbols.
func hidden(r rune) bool {
	const brailleBlank, objectReplacement, nullNotehead = 0x2800, 0xFFFC, 0x1D159
	return !unicode.IsPrint(r) || r == brailleBlank || r == objectReplacement || r == nullNotehead ||
		unicode.In(r, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector)
}

func join(parts iter.Seq2[string, bool]) string {
	var text strings.Builder
	for part := range parts {
		text.WriteString(part)
	}
	return text.String()
}
