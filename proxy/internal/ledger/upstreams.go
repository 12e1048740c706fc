package ledger

import (
	"context"
	"time"

	"countersign/proxy/internal/operation"
	"countersign/proxy/internal/store"
	"countersign/proxy/internal/value/exactjson"
)

// The records in this file describe the upstreams. Tenants can share an account, so the records
// belong to the platform. They only advise: no promise about money depends on them.

const (
	openBreakerList = "open-breakers"
	troubleList     = "troubles"
	maxListed       = 1000

	// breakerLife ends the record of an account that nobody writes to any more.
	breakerLife = 24 * time.Hour
	// TroubleLife is how long a replica's report counts. A replica repeats it while the trouble lasts.
	TroubleLife = time.Minute
)

// Account identifies an account at an upstream.
type Account struct {
	Upstream string `json:"upstream"`
	Tenant   string `json:"tenant,omitempty"` // "" if all tenants share it
}

// AccountBreaker is an account's breaker as it is stored.
type AccountBreaker struct {
	Account
	operation.Breaker
}

// Breaker reads an account's breaker. One that has no record is closed.
func (l *Ledger) Breaker(ctx context.Context, account Account) (*Doc[AccountBreaker], error) {
	doc, err := Get[AccountBreaker](ctx, l, store.Platform, "breaker/"+exactjson.Key(account.Upstream, account.Tenant))
	if err == nil {
		doc.Value.Account = account
	}
	return doc, err
}

// SaveBreaker stores a breaker, on condition that it is unchanged since it was read.
func (l *Ledger) SaveBreaker(ctx context.Context, doc *Doc[AccountBreaker]) error {
	tx, place := l.Begin(store.Platform), store.Put{Expires: time.Now().Add(breakerLife)} // by the store's clock
	if doc.Value.IsOpen() {
		place.Lists = []string{openBreakerList}
	}
	if doc.Value.Unknowns == 0 {
		doc.Delete(tx)
	} else {
		doc.Put(tx, place)
	}
	return tx.Commit(ctx)
}

// OpenBreakers returns the breakers that are open.
func (l *Ledger) OpenBreakers(ctx context.Context) ([]AccountBreaker, error) {
	docs, err := List[AccountBreaker](ctx, l, store.Query{Tenant: store.Platform, List: openBreakerList, Limit: maxListed})
	if err != nil {
		return nil, err
	}
	open := make([]AccountBreaker, len(docs))
	for i, doc := range docs {
		open[i] = doc.Value
	}
	return open, nil
}

// Trouble is something that is wrong with an account.
type Trouble struct {
	Account
	Kind   string    `json:"kind"` // the key in the config file that it is about
	Detail string    `json:"detail"`
	Since  time.Time `json:"since"`
}

type troubleReport struct {
	At       time.Time `json:"reported_at"`
	Troubles []Trouble `json:"troubles"`
}

// ReportTroubles replaces what one replica has reported, so that the console of every replica shows it.
func (l *Ledger) ReportTroubles(ctx context.Context, replica string, troubles []Trouble) error {
	tx := l.Begin(store.Platform)
	tx.Put(store.Put{Key: "troubles/" + replica, Lists: []string{troubleList}, Expires: time.Now().Add(TroubleLife)},
		troubleReport{tx.Now(), troubles})
	return tx.Commit(ctx)
}

// Troubles returns what the running replicas report. Several may report the same trouble.
func (l *Ledger) Troubles(ctx context.Context) ([]Trouble, error) {
	docs, err := List[troubleReport](ctx, l, store.Query{Tenant: store.Platform, List: troubleList, Limit: maxListed})
	if err != nil {
		return nil, err
	}
	var troubles []Trouble
	for _, doc := range docs {
		if l.Now().Sub(doc.Value.At) < TroubleLife {
			troubles = append(troubles, doc.Value.Troubles...)
		}
	}
	return troubles, nil
}
