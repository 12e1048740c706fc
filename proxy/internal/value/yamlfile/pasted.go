package yamlfile

import (
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"
)

// Text that is copied from a web page or a chat brings along characters that look
// like spaces, and the fence that marked it as code.

// falseSpace matches what looks like a space, or like nothing, and is not white
// space to a parser.
const falseSpace = `([\x{a0}\x{2000}-\x{200b}\x{202f}\x{2060}\x{3000}\x{feff}])`

var (
	anyFalseSpace = regexp.MustCompile(falseSpace)
	// In these places it stands for a separator. Between two words it is only text.
	misplacedSpace = regexp.MustCompile(`(?:^|:)` + falseSpace + `|` + falseSpace + `(?:$|#)`)
)

func describeSpace(space string) string {
	r, _ := utf8.DecodeRuneInString(space)
	name := "an unusual or invisible space"
	if r == '\u00a0' || r == '\u202f' {
		name = "a non-breaking space"
	}
	return fmt.Sprintf("this line has %s (%U), which is read as part of a word; replace it with a plain space", name, r)
}

// Pasted looks through a file that could not be parsed for the marks of pasting,
// of which a parser's own message says nothing useful.
func Pasted(name, text string) (finding Finding, found bool) {
	for i, line := range strings.Split(text, "\n") {
		at := Pos{name, i + 1}
		if strings.HasPrefix(line, "```") || strings.HasPrefix(line, "~~~") {
			return Finding{at, "this line is a Markdown code fence, which is not part of the file; delete it and its partner"}, true
		}
		// What follows a quote or a "#" may be a string or a comment, where anything goes.
		code := line[:strings.IndexAny(line+"#", "#\"'`")]
		if space := anyFalseSpace.FindString(code); space != "" && !found {
			finding, found = Finding{at, describeSpace(space)}, true
		}
	}
	return finding, found
}

// doubtSpaces looks at an unquoted key or value.
func (n *Node) doubtSpaces(text string) {
	if match := misplacedSpace.FindStringSubmatch(text); match != nil {
		n.report.Doubt(n.Pos, "%s", describeSpace(match[1]+match[2]))
	}
}
