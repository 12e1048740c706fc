package ledger

import (
	"context"
	"time"

	"countersign/proxy/internal/operation"
	"countersign/proxy/internal/store"
	"countersign/proxy/internal/value/exactjson"
)

// DedupeEntry is stored under a dedupe key, such as an idempotency key or `unique_by` values. It
// names the operation that took the key.
type DedupeEntry struct {
	Operation string `json:"operation"`
	Caller    string `json:"caller"`
	Args      string `json:"args"` // a hash of the arguments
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
