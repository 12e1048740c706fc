package tour

import (
	"fmt"
	"io"
	"strings"

	"countersign/proxy/internal/demo"
	"countersign/proxy/internal/value/exactjson"
)

// style is an ANSI code for a text color or weight.
type style string

const (
	plain  style = "0"
	bold   style = "1"
	faint  style = "2"
	red    style = "31"
	green  style = "32"
	yellow style = "33"
)

const (
	indent     = "    "
	labelWidth = 9
	textWidth  = 86
)

type printer struct {
	out   io.Writer
	color bool
}

func (p printer) line(text string) { fmt.Fprintln(p.out, text) }

func (p printer) paint(s style, text string) string {
	if !p.color || s == plain {
		return text
	}
	return "\x1b[" + string(s) + "m" + text + "\x1b[0m"
}

// row prints text beside a label. Wrapped lines are indented to the start of the text.
func (p printer) row(label string, s style, text string) {
	for _, line := range wrap(text, textWidth) {
		p.line(indent + p.paint(faint, fmt.Sprintf("%-*s", labelWidth, label)) + p.paint(s, line))
		label = ""
	}
}

func (p printer) prose(text string) {
	for _, line := range wrap(text, labelWidth+textWidth) {
		p.line(indent + line)
	}
}

// received prints a request that reached the shop. Writes are bold, because they are what the
// gateway guards.
func (p printer) received(r demo.Request) {
	if !r.IsWrite() {
		p.row("shop", plain, r.Method+" "+r.Path)
		return
	}
	p.row("shop", bold, r.Method+" "+r.Path)
	p.row("", bold, spaced(r.JSON()))
}

// spaced writes JSON with spaces at which a line can break.
func spaced(value any) string {
	var out strings.Builder
	quoted, escaped := false, false
	for _, c := range string(exactjson.Encode(value)) {
		out.WriteRune(c)
		switch {
		case escaped:
			escaped = false
		case c == '\\':
			escaped = true
		case c == '"':
			quoted = !quoted
		case !quoted && (c == ',' || c == ':'):
			out.WriteByte(' ')
		}
	}
	return out.String()
}

// wrap breaks text into lines at spaces. It keeps a JSON key on the same line as its value.
func wrap(text string, width int) (lines []string) {
	line, word := "", ""
	for part := range strings.FieldsSeq(text) {
		if word += part; strings.HasSuffix(part, `":`) {
			word += " "
			continue
		}
		if line != "" && len(line)+1+len(word) > width {
			lines, line = append(lines, line), ""
		}
		line, word = strings.TrimSpace(line+" "+word), ""
	}
	return append(lines, strings.TrimSpace(line+" "+word))
}
