package scenario

import (
	"context"
	"os"
	"path/filepath"

	"github.com/open-policy-agent/opa/v1/cover"

	"countersign/proxy/internal/config"
	"countersign/proxy/internal/policy/catalog"
	"countersign/proxy/internal/policy/engine"
	"countersign/proxy/internal/store"
	"countersign/proxy/internal/value/exactjson"
)

// Runner runs the tests of one policy folder, one test at a time.
type Runner struct {
	Scenarios []*Scenario

	catalog   *catalog.Catalog
	cfg       *config.Config // nil if there is no config file
	openStore func(dir string) (store.Store, error)
	regoTests map[string]string
	covered   *cover.Cover
	input     exactjson.Object // the rules' input for the current decision
}

// Open reads the policy folder at dir, and its tests. If there is no config file, cfg is nil.
func Open(cfg *config.Config, dir string, openStore func(dir string) (store.Store, error)) (*Runner, error) {
	r := &Runner{cfg: cfg, openStore: openStore, regoTests: map[string]string{}, covered: cover.New()}
	options := catalog.Under(cfg, dir)
	options.Observer = engine.Observer{Tracer: r.covered, Input: func(_ string, input exactjson.Object) { r.input = input }}
	var err error
	if r.catalog, err = catalog.Open(options); err != nil {
		return nil, err
	}
	files, err := catalog.ReadMatching(os.DirFS(dir), func(name string) bool { return IsFile(name) || engine.IsTest(name) })
	if err != nil {
		return nil, err
	}
	for name, text := range files {
		if engine.IsTest(name) {
			r.regoTests[filepath.Join(dir, name)] = text
		}
	}
	r.Scenarios, err = Read(dir, files, r.catalog, cfg)
	return r, err
}

// Catalog returns the folder under test.
func (r *Runner) Catalog() *catalog.Catalog { return r.catalog }

// Report is the result of a folder's tests.
type Report struct {
	Rego      []engine.TestResult
	Scenarios []engine.TestResult
	Coverage  []engine.Coverage // of the Rego tests and the scenarios together
}

// Test runs the Rego tests and the scenarios whose names are wanted.
func (r *Runner) Test(ctx context.Context, wanted func(name string) bool) (*Report, error) {
	report := &Report{}
	var err error
	if report.Rego, err = r.catalog.Policy.Test(ctx, r.regoTests, wanted); err != nil {
		return nil, err
	}
	for _, s := range r.Scenarios {
		if !wanted(s.Name) {
			continue
		}
		_, failures, err := r.Run(ctx, s)
		if err != nil {
			return nil, err
		}
		report.Scenarios = append(report.Scenarios, engine.TestResult{Pos: s.At.Pos, Name: s.Name, Failures: failures})
	}
	report.Coverage = r.catalog.Policy.Coverage(r.covered)
	return report, nil
}
