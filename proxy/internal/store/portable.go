package store

import (
	"context"
	"errors"
	"iter"
	"time"
)

// Portable is a Store whose whole content can be exported and imported.
type Portable interface {
	Store

	// Export yields everything in the store, while commits continue. The same record or bucket may
	// be yielded more than once, and the later Item replaces the earlier one. The result is each
	// tenant's state at a single instant. A log's Head comes before its entries.
	Export(ctx context.Context, yield func(Item) error) error

	// Import fills an empty store, or returns ErrNotEmpty. If it fails, or items yields an error,
	// no commit can run against the partly imported state, and Import may be called again.
	Import(ctx context.Context, items iter.Seq2[Item, error]) error
}

// ErrNotEmpty means that Import found state which it would have overwritten.
var ErrNotEmpty = errors.New("the state is not empty; import needs one that no gateway has used")

// Item is one piece of a tenant's state. Exactly one of its pointers is set.
type Item struct {
	Tenant string
	Record *Stored
	Bucket *Bucket
	Head   *Head
	Entry  *Entry
}

// Stored is a record together with its version, lists and queue. A nil Value means that the record
// was deleted.
type Stored struct {
	Put
	Version string
}

// Bucket is the sum of a counter's amounts that share one Until.
type Bucket struct {
	Counter string
	Until   time.Time
	Amount  int64
}

// Head describes a log, which contains the entries numbered from Trimmed+1 to Last.
type Head struct {
	Trimmed  int64
	Last     int64
	Appended time.Time
}
