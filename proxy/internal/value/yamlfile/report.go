package yamlfile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Pos is a place in a file. Line is 0 when the whole file is meant.
type Pos struct {
	File string
	Line int
}

func (p Pos) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

// Finding is one thing to tell a file's author.
type Finding struct {
	Pos
	Message string
}

func (f Finding) String() string { return f.Pos.String() + ": " + f.Message }

// Report collects mistakes, so that an author hears of all of them at once.
type Report struct {
	Findings []Finding
	// Doubts are about text that can be read, but perhaps not as its author meant. A
	// file of version 1 loads in spite of them.
	Doubts []Finding
	// Misread means that a key or a value was not understood, and so was left out.
	Misread bool
}

// Doubt records a doubt, once.
func (r *Report) Doubt(at Pos, format string, args ...any) {
	if doubt := (Finding{at, fmt.Sprintf(format, args...)}); !slices.Contains(r.Doubts, doubt) {
		r.Doubts = append(r.Doubts, doubt)
	}
}

// RefuseDoubts makes a mistake of each doubt.
func (r *Report) RefuseDoubts() {
	r.Findings, r.Doubts = append(r.Findings, r.Doubts...), nil
}

// Add records a mistake, once.
func (r *Report) Add(at Pos, format string, args ...any) {
	finding := Finding{at, fmt.Sprintf(format, args...)}
	if !slices.Contains(r.Findings, finding) {
		r.Findings = append(r.Findings, finding)
	}
}

// Err returns the report, in file order, as an error; or nil if it has no mistake.
// The doubts are then listed too, since they may be the mistakes' cause.
func (r *Report) Err() error {
	if len(r.Findings) == 0 {
		return nil
	}
	r.RefuseDoubts()
	slices.SortStableFunc(r.Findings, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line))
	})
	return r
}

func (r *Report) Error() string {
	lines := make([]string, len(r.Findings))
	for i, finding := range r.Findings {
		lines[i] = finding.String()
	}
	return strings.Join(lines, "\n")
}

// Suggest returns the end of a message about a name that is not among the known
// ones: the nearest of them, or a list when none is near.
func Suggest(name string, known []string) string {
	const listed = 20
	if len(known) == 0 {
		return ""
	}
	known = slices.Sorted(slices.Values(known))
	distance := func(k string) int { return levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(k)) }
	nearest := slices.MinFunc(known, func(a, b string) int { return distance(a) - distance(b) })
	if distance(nearest) <= max(2, len(name)/2) || len(known) > listed {
		return fmt.Sprintf("; did you mean %q?", nearest)
	}
	return fmt.Sprintf("; the nearest is %q (known: %s)", nearest, strings.Join(known, ", "))
}
