package audit

import (
	"cmp"
	"slices"
	"strings"
)

// Describe formats a verdict with its reasons in sorted order, such as "deny (a, b)".
func Describe(verdict string, reasons []string) string {
	verdict = cmp.Or(verdict, "no decision")
	if len(reasons) == 0 {
		return verdict
	}
	return verdict + " (" + strings.Join(slices.Sorted(slices.Values(reasons)), ", ") + ")"
}
