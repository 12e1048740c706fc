package gate

import (
	"slices"

	"countersign/proxy/internal/ledger"
	"countersign/proxy/internal/operation"
	"countersign/proxy/internal/policy/catalog"
)

// A task names tools and kinds of resource as they were called when its token was issued. After a
// rename, it still applies to them under their new names.

func (s *Session) taskAllowsTool(tool *catalog.Tool) bool {
	return slices.ContainsFunc(tool.AllNames(), s.Caller.Task.AllowsTool)
}

func (s *Session) taskAllowsResource(kind, id string) bool {
	if s.Caller.Task == nil {
		return true
	}
	names := []string{kind}
	if resource := s.Catalog.ResourceCalled(kind); resource != nil {
		names = resource.AllNames()
	}
	return !slices.ContainsFunc(names, func(name string) bool { return !s.Caller.Task.AllowsResource(name, id) })
}

func (s *Session) withinTask(op *operation.Operation) bool {
	for kind, ids := range op.Resources {
		if slices.ContainsFunc(ids, func(id string) bool { return !s.taskAllowsResource(kind, id) }) {
			return false
		}
	}
	if s.Caller.Task.AllowsTool(op.Tool) {
		return true
	}
	tool := s.Catalog.ToolCalled(op.ToolKey(), op.Tool)
	return tool != nil && s.taskAllowsTool(tool)
}

// calledBefore returns the tools that the task has used before this call, by their present names.
func (s *Session) calledBefore(task *ledger.Doc[ledger.Task]) []string {
	if task == nil {
		return nil
	}
	called := task.Value.Before(s.RequestID)
	for i, name := range called {
		if tool := s.Catalog.ToolCalled(name); tool != nil {
			called[i] = tool.Name
		}
	}
	slices.Sort(called)
	return slices.Compact(called)
}
