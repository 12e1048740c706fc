// Package store is the contract between the gateway and its durable state.
//
// A store knows no rule of the gateway. For each tenant it keeps opaque
// versioned records, counters and an append-only log, and it changes them in one
// way only: a conditional, atomic Commit. storetest holds every implementation
// to this contract.
package store

import (
	"context"
	"errors"
	"strings"
	"time"
)

const (
	// Platform is the tenant that holds what belongs to no tenant.
	Platform = ""
	// AnyTenant makes a Query span all tenants. No tenant has this name.
	AnyTenant = "*"
	// Shared prefixes the keys that every tenant can read and check, and only
	// Platform writes. Such a commit returns once no tenant's commit can still
	// pass a Check against the old version. Shared records are in no list or queue.
	Shared = "shared/"
	// Identity is the shared record whose version tells one store from another. A
	// store that finds that it has lost a part of its data deletes this record.
	Identity = Shared + "identity"
	// Unbounded is the Max of an Add that always fits.
	Unbounded = -1
)

// Forever is the Until of an amount that counts until it is taken back.
var Forever = time.Unix(1<<40, 0)

// Store is safe for concurrent use, by several processes at once. A read sees
// every commit that returned before it began.
type Store interface {
	// Get returns one Record for each key, in order.
	Get(ctx context.Context, tenant string, keys ...string) ([]Record, error)

	// Commit applies all of c durably, or none of it. ErrConflict and *FullError
	// mean none. After any other error either may be true, and the caller may
	// at once repeat the same Commit on the same Store: one that was applied
	// then returns nil and changes nothing.
	Commit(ctx context.Context, c *Commit) error

	// Sums returns what each counter holds at now.
	Sums(ctx context.Context, tenant string, now time.Time, counters ...string) ([]int64, error)

	// List returns the records in a list, by descending key, then tenant.
	List(ctx context.Context, q Query) ([]Record, error)

	// Count returns the length of a list, in one tenant or in AnyTenant.
	Count(ctx context.Context, tenant, list string) (int64, error)

	// Due returns up to limit records of any tenant that are in the queue and due at
	// now, in order of due time, tenant and key. Given an earlier result as after, it
	// goes on from there. It claims nothing.
	Due(ctx context.Context, queue string, now time.Time, after *Overdue, limit int) ([]Overdue, error)

	// Logs describes the logs that were appended to by a commit whose Now is at
	// or after since. The zero time gives all logs.
	Logs(ctx context.Context, since time.Time) ([]Log, error)

	// ReadLog returns up to limit entries that follow the one numbered after.
	ReadLog(ctx context.Context, tenant string, after int64, limit int) ([]Entry, error)

	// TrimLog drops the entries numbered up to through. Numbers are never reused.
	TrimLog(ctx context.Context, tenant string, through int64) error

	// Ping fails if the store could not commit now.
	Ping(ctx context.Context) error

	Close() error
}

// Ref names a record.
type Ref struct {
	Tenant string
	Key    string
}

// Overdue is a record's place in a queue.
type Overdue struct {
	Ref
	Since int64 // Unix milliseconds
}

// Record is a stored value. Version is the ID of the commit that last wrote
// it; an absent record has neither Version nor Value.
type Record struct {
	Ref
	Version string
	Value   []byte
}

// Commit is one atomic change within one tenant. It names each key in at most
// one Put. Checks are judged first, then Adds, in order.
type Commit struct {
	ID     string // unique to this change
	Tenant string
	Now    time.Time
	Checks []Check
	Adds   []Add
	Puts   []Put
	Log    [][]byte // entries to append, each one line of text
}

// Validate reports a commit that breaks the contract. Stores refuse it whole.
func (c *Commit) Validate() error {
	if c.ID == "" || c.Tenant == AnyTenant {
		return errors.New("store: a commit needs an ID and one tenant")
	}
	for _, put := range c.Puts {
		if Owner(c.Tenant, put.Key) != c.Tenant {
			return errors.New("store: only the platform writes " + put.Key)
		}
	}
	return nil
}

// Check requires a record to be at a version; "" requires it to be absent.
type Check struct {
	Key     string
	Version string
}

// Add changes a counter. A counter's sum is that of its amounts whose Until,
// in whole seconds, is after now; so a rolling window needs no upkeep, and a
// negative Add with the same Until takes an amount back, down to zero at most.
// Sums are exact below 2^53.
type Add struct {
	Counter string
	Amount  int64
	Until   time.Time
	Max     int64 // the most that the sum may be afterwards, below 2^53; or Unbounded
}

// Put replaces a record, together with its places in lists and in a queue.
// A nil Value deletes it.
type Put struct {
	Key     string
	Value   []byte
	Lists   []string
	Queue   string    // "" for none
	Due     time.Time // kept to the millisecond
	Expires time.Time // if set, the store drops the record at some time after this, by its own clock
}

// Query selects a page of a list.
type Query struct {
	Tenant string
	List   string
	From   string // the greatest key to return; "" for no bound
	Limit  int
}

// Log describes one tenant's log. Entries are numbered from 1, without gaps.
type Log struct {
	Tenant string
	Last   int64
}

// Entry is one line of a log.
type Entry struct {
	Seq  int64
	Line []byte
}

// ErrConflict means that a Check did not hold.
var ErrConflict = errors.New("store: a record has changed")

// FullError means that an Add would have passed its Max.
type FullError struct {
	Counter string
}

func (e *FullError) Error() string { return "store: the counter " + e.Counter + " is full" }

// Refused reports whether err says for certain that a commit was not applied.
func Refused(err error) bool {
	_, full := errors.AsType[*FullError](err)
	return full || errors.Is(err, ErrConflict)
}

// Owner returns the tenant that holds the record which a tenant knows by key.
func Owner(tenant, key string) string {
	if strings.HasPrefix(key, Shared) {
		return Platform
	}
	return tenant
}
