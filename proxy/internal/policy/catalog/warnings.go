package catalog

import (
	"path/filepath"
	"slices"
	"strings"

	"countersign/proxy/internal/value/yamlfile"
)

func (c *compiler) warn(at yamlfile.Pos, kind, message string) {
	if warning, stands := c.Warning(at, kind, message); stands && !slices.Contains(c.Warnings, warning) {
		c.Warnings = append(c.Warnings, warning)
	}
}

// Warning words a warning about a place in the folder. It does not stand if that
// line, or a comment just above it, says "accept: KIND".
func (c *Catalog) Warning(at yamlfile.Pos, kind, message string) (warning yamlfile.Finding, stands bool) {
	name, _ := filepath.Rel(c.dir, at.File) // the place was made by joining the two
	lines := strings.Split(c.Files[filepath.ToSlash(name)], "\n")
	for i, line := range slices.Backward(lines[:min(at.Line, len(lines))]) {
		code, comment, isCommented := strings.Cut(line, "#")
		if i < at.Line-1 && (!isCommented || strings.TrimSpace(code) != "") {
			break
		}
		if strings.Contains(comment, "accept: "+kind) {
			return warning, false
		}
	}
	return yamlfile.Finding{Pos: at, Message: message + " [" + kind + "]"}, true
}
