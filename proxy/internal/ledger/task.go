package ledger

import (
	"context"
	"maps"
	"slices"
	"time"

	"countersign/proxy/internal/identity"
	"countersign/proxy/internal/store"
)

// Task records which tools a task has used. Each tool maps to the id of the one call that used it,
// or to "" if several did.
type Task struct {
	Called map[string]string `json:"called"`
}

// Task reads the record of a caller's task.
func (l *Ledger) Task(ctx context.Context, caller *identity.Principal) (*Doc[Task], error) {
	return Get[Task](ctx, l, caller.Tenant, "task/"+caller.TaskKey())
}

// Before returns the tools that the task has used in calls other than this one.
func (t Task) Before(call string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(t.Called)), func(tool string) bool { return t.Called[tool] == call })
}

// Call records that a task has used a tool. The commit depends on the task's version. So when two
// calls race, the second is decided again and sees the first.
func (tx *Tx) Call(task *Doc[Task], tool, call string) {
	called := maps.Clone(task.Value.Called)
	switch first, used := called[tool]; {
	case !used && called == nil:
		called = map[string]string{tool: call}
	case !used:
		called[tool] = call
	case first != call && first != "":
		called[tool] = "" // several calls have used it, so it also counts when the first one is decided again
	default:
		task.Unchanged(tx)
		return
	}
	(&Doc[Task]{task.Key, task.Version, Task{called}}).Put(tx, store.Put{Expires: time.Now().Add(tx.ledger.Retention())})
}
