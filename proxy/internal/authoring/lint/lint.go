// Package lint reviews an operator's file and a policy folder together, with no
// network and no secrets.
//
// A mistake is something that cannot work. A warning is a shape that works and is
// dangerous; an author who has weighed one accepts it with a comment. Exposure is
// what the budgets leave to an agent that has been hijacked.
package lint

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"countersign/proxy/internal/config"
	"countersign/proxy/internal/policy/catalog"
	"countersign/proxy/internal/value/yamlfile"
)

// Report is the review of one policy folder, and of the operator's file if there is one.
type Report struct {
	Mistakes []yamlfile.Finding
	Warnings []yamlfile.Finding
	Folders  []Folder // those without mistakes
}

// Folder is a policy folder that compiles.
type Folder struct {
	Dir      string
	Version  string
	Reads    []string   // the tools that move nothing
	Exposure []Exposure // of each other tool
}

// review is a Report in the making.
type review struct {
	operator *config.Config // nil for a folder alone
	mistakes yamlfile.Report
	warnings yamlfile.Report
	folders  []Folder
}

// Check reviews the operator's file and the folders that it names. A dir takes
// their place, and then file may be "". Its error is for what cannot be read at all.
//
// If against is not "", it is a folder whose guards the main folder must keep.
func Check(file, dir, against string) (*Report, error) {
	r := &review{}
	if file != "" {
		var err error
		if r.operator, err = config.Load(file); !r.collect(err) {
			return nil, err
		}
	}
	if r.operator != nil {
		r.warnings.Findings = r.operator.Doubts
	}
	var before *catalog.Catalog
	if against != "" {
		var err error
		if before, err = catalog.Open(catalog.Options{Dir: against}); err != nil {
			return nil, fmt.Errorf("the folder to compare with cannot be read:\n%w", err)
		}
	}
	switch {
	case dir != "":
		r.folder(dir, before)
	case r.operator != nil:
		main := r.folder(r.operator.Policy, before)
		r.checkAgents(main)
		if candidate := r.operator.Candidate; candidate != nil && candidate.Policy != "" {
			if len(r.folders) == 0 || len(candidate.Enforce.Tenants)+len(candidate.Enforce.Tools) == 0 {
				main = nil // it has mistakes, or the candidate takes its place nowhere
			}
			r.checkEnforce(r.folder(candidate.Policy, main, candidate.Enforce.Tools...))
		}
	}
	_, _ = r.mistakes.Err(), r.warnings.Err() // puts them in file order
	return &Report{r.mistakes.Findings, r.warnings.Findings, r.folders}, nil
}

// collect keeps the findings in err. It is false for any other kind of error.
func (r *review) collect(err error) bool {
	report, ok := errors.AsType[*yamlfile.Report](err)
	if ok {
		r.mistakes.Findings = append(r.mistakes.Findings, report.Findings...)
	}
	return ok || err == nil
}

// folder returns nil if not even the tools could be read. Before, if not nil, is
// the folder whose place it takes: for the named tools, or for all.
func (r *review) folder(dir string, before *catalog.Catalog, tools ...string) *catalog.Catalog {
	c, err := catalog.Open(catalog.Under(r.operator, dir))
	if !r.collect(err) {
		r.mistakes.Add(yamlfile.Pos{File: dir}, "%v", errors.Unwrap(err))
	}
	if c == nil {
		return nil
	}
	// A gateway loads a tool without a grant, since taking a grant away must always work.
	for _, tool := range c.Sorted() {
		if c.Policy.Complete() && !c.Policy.Defines(tool.Name, "grant") {
			r.mistakes.Add(tool.At.Pos, `%s: no rule grants this tool, so every call is refused; in package tools.%s, write: grant contains "a_reason" if …`, tool.At.Path(), tool.Name)
		}
	}
	if err == nil {
		r.warnings.Findings = append(r.warnings.Findings, c.Warnings...)
		f := &folderReview{r, c}
		f.warnOfDesign()
		f.checkGuards(before, tools)
		r.folders = append(r.folders, r.describe(dir, c))
	}
	return c
}

func (r *review) describe(dir string, c *catalog.Catalog) Folder {
	folder := Folder{Dir: dir, Version: c.Version}
	for _, tool := range c.Sorted() {
		if tool.Risk == catalog.Read {
			folder.Reads = append(folder.Reads, tool.Name)
		} else {
			folder.Exposure = append(folder.Exposure, exposureOf(c, tool, r.operator))
		}
	}
	return folder
}

func (r *review) checkAgents(c *catalog.Catalog) {
	if c == nil {
		return
	}
	for _, agent := range r.operator.Agents {
		for _, scope := range agent.Scopes {
			if _, listed := c.Scopes[scope]; !listed {
				at := agent.At.Key("scopes")
				r.warnings.Add(at.Pos, "%s: tools.yaml has no scope %q, so no token carries it%s", at.Path(), scope, yamlfile.Suggest(scope, slices.Collect(maps.Keys(c.Scopes))))
			}
		}
	}
}

func (r *review) checkEnforce(candidate *catalog.Catalog) {
	at := r.operator.At.Key("candidate").Key("enforce").Key("tools")
	for _, tool := range r.operator.Candidate.Enforce.Tools {
		if candidate != nil && candidate.Tools[tool] == nil {
			r.warnings.Add(at.Pos, "%s: the candidate has no tool %q%s", at.Path(), tool, yamlfile.Suggest(tool, slices.Collect(maps.Keys(candidate.Tools))))
		}
	}
}

// folderReview is the review of a folder that has no mistakes.
type folderReview struct {
	*review
	*catalog.Catalog
}

// checkGuards finds what a gateway would say about the change from one folder to the next.
func (f *folderReview) checkGuards(before *catalog.Catalog, tools []string) {
	for _, at := range f.IdleRemovals(before) {
		f.warn(at, idleRemoval, "this is still in the folder, so a later edit could drop it unnoticed; take the entry out once the change is released")
	}
	if before == nil {
		return
	}
	report := &f.warnings
	if f.Version2() {
		report = &f.mistakes
	}
	report.Findings = append(report.Findings, f.Drops(before, tools...)...)
}

// warn reports a dangerous shape, unless its author has accepted it.
func (f *folderReview) warn(at *yamlfile.Node, kind, message string) {
	if warning, stands := f.Warning(at.Pos, kind, at.Path()+": "+message); stands {
		f.warnings.Add(warning.Pos, "%s", warning.Message)
	}
}
