package ledger

import (
	"context"
	"maps"
	"slices"
	"time"

	"countersign/proxy/internal/identity"
	"countersign/proxy/internal/operation"
	"countersign/proxy/internal/store"
	"countersign/proxy/internal/value/exactjson"
)

// DedupeEntry leads from an idempotency key, or from `unique_by` values, to the
// operation that took them.
type DedupeEntry struct {
	Operation string `json:"operation"`
	Caller    string `json:"caller"`
	Args      string `json:"args"` // a hash
}

func latestKey(r operation.Resource) string { return "latest/" + exactjson.Key(r.Kind, r.ID) }

// NoteLatest records that an operation is the latest write to the resource that it locks.
func (tx *Tx) NoteLatest(op *operation.Operation) {
	tx.Put(store.Put{Key: latestKey(op.Lock), Expires: time.Now().Add(idleLockLife)}, op.ID)
}

// Followed reports whether another write to an operation's resource has been noted since.
func (l *Ledger) Followed(ctx context.Context, op *operation.Operation) (bool, error) {
	latest, err := Get[string](ctx, l, op.Caller.Tenant, latestKey(op.Lock))
	return err == nil && latest.Version != "" && latest.Value != op.ID, err
}

// Task remembers which tools a task has used, and in which call first.
type Task struct {
	Called map[string]string `json:"called"`
}

// Task reads the record of a caller's task.
func (l *Ledger) Task(ctx context.Context, caller *identity.Principal) (*Doc[Task], error) {
	return Get[Task](ctx, l, caller.Tenant, "task/"+caller.TaskKey())
}

// Before returns the tools that calls other than this one have used.
func (t Task) Before(call string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(t.Called)), func(tool string) bool { return t.Called[tool] == call })
}

// Call adds a tool to a task. The commit depends on the task's version, so of two
// calls that race, the second is decided again knowing of the first.
func (tx *Tx) Call(task *Doc[Task], tool, call string) {
	called := maps.Clone(task.Value.Called)
	switch first, used := called[tool]; {
	case !used && called == nil:
		called = map[string]string{tool: call}
	case !used:
		called[tool] = call
	case first != call && first != "":
		called[tool] = "" // more than one, so it counts for the first call too
	default:
		task.Unchanged(tx)
		return
	}
	(&Doc[Task]{task.Key, task.Version, Task{called}}).Put(tx, store.Put{Expires: time.Now().Add(tx.ledger.Retention())})
}
