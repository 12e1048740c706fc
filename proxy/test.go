package proxy

import (
	"cmp"
	"context"
	"regexp"

	"countersign/proxy/internal/authoring/scenario"
	"countersign/proxy/internal/config"
	"countersign/proxy/internal/store"
	"countersign/proxy/internal/store/sqlite"
)

// TestReport holds the results of a folder's tests, and what they covered.
type TestReport = scenario.Report

// Test runs a policy folder's Rego tests and scenarios: those whose names match
// only, or all if it is nil. File and dir are as for Check.
func Test(ctx context.Context, file, dir string, only *regexp.Regexp) (*TestReport, error) {
	runner, err := openTests(file, dir)
	if err != nil {
		return nil, err
	}
	return runner.Test(ctx, func(name string) bool { return only == nil || only.MatchString(name) })
}

func openTests(file, dir string) (*scenario.Runner, error) {
	var operator *config.Config
	if file != "" {
		var err error
		if operator, err = config.Load(file); err != nil {
			return nil, err
		}
		dir = cmp.Or(dir, operator.Policy)
	}
	return scenario.Open(operator, dir, func(dir string) (store.Store, error) { return sqlite.Open(dir) })
}
