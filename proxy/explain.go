package proxy

import (
	"context"

	"countersign/proxy/internal/admin"
	"countersign/proxy/internal/authoring/explain"
)

// Explanation is a decision, the input of its rules, and what each rule did.
type Explanation = explain.Explanation

// ExplainScenario explains the decisions of a scenario, given by its name or as FILE:LINE. The file
// and dir parameters mean the same as in Check.
func ExplainScenario(ctx context.Context, file, dir, name string) ([]Explanation, error) {
	runner, err := openTests(file, dir)
	if err != nil {
		return nil, err
	}
	return explain.Scenario(ctx, runner, name)
}

// ExplainRecorded explains the audited decisions about a request or an operation.
func ExplainRecorded(ctx context.Context, file, id string) (all []Explanation, err error) {
	err = onLiveState(ctx, file, func(service *admin.Service, _ *admin.Actor) error {
		all, err = explain.Recorded(ctx, service, id)
		return err
	})
	return all, err
}
