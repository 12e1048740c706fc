package sqlite

import (
	"cmp"
	"context"
	"math"
	"time"

	"countersign/proxy/internal/store"
)

// Get implements store.Store.
func (s *Store) Get(_ context.Context, tenant string, keys ...string) ([]store.Record, error) {
	records := make([]store.Record, len(keys))
	for i, key := range keys {
		r := &records[i]
		r.Ref = store.Ref{Tenant: tenant, Key: key}
		err := s.reads.scan(`SELECT version, value FROM records WHERE tenant = ? AND key = ?`,
			[]any{store.Owner(tenant, key), key}, &r.Version, &r.Value)
		if err != nil {
			return nil, err
		}
		if r.Version != "" {
			r.Value = present(r.Value)
		}
	}
	return records, nil
}

// Sums implements store.Store.
func (s *Store) Sums(_ context.Context, tenant string, now time.Time, counters ...string) ([]int64, error) {
	sums := make([]int64, len(counters))
	for i, counter := range counters {
		err := s.reads.scan(`SELECT coalesce(sum(amount), 0) FROM counters WHERE tenant = ? AND counter = ? AND until > ?`,
			[]any{tenant, counter, now.Unix()}, &sums[i])
		if err != nil {
			return nil, err
		}
	}
	return sums, nil
}

// List implements store.Store.
func (s *Store) List(_ context.Context, q store.Query) ([]store.Record, error) {
	const (
		head = `SELECT r.tenant, r.key, r.version, r.value
			FROM lists l CROSS JOIN records r ON r.tenant = l.tenant AND r.key = l.key
			WHERE l.list = ? AND l.key <= ? `
		tail = ` ORDER BY l.key DESC, l.tenant DESC LIMIT ?`
	)
	columns := func(r *store.Record) []any { return []any{&r.Tenant, &r.Key, &r.Version, &r.Value} }
	query, args := head, []any{q.List, q.From}
	if q.From == "" {
		args[1] = []byte{0} // a BLOB sorts after all text
	}
	if q.Tenant != store.AnyTenant {
		query, args = head+`AND l.tenant = ?`, append(args, q.Tenant)
	}
	records, err := collect(s.reads, columns, query+tail, append(args, q.Limit)...)
	for i := range records {
		records[i].Value = present(records[i].Value)
	}
	return records, err
}

// Count implements store.Store.
func (s *Store) Count(_ context.Context, tenant, list string) (n int64, err error) {
	if tenant == store.AnyTenant {
		err = s.reads.scan(`SELECT count(*) FROM lists WHERE list = ?`, []any{list}, &n)
	} else {
		err = s.reads.scan(`SELECT count(*) FROM lists WHERE list = ? AND tenant = ?`, []any{list, tenant}, &n)
	}
	return n, err
}

// Due implements store.Store.
func (s *Store) Due(_ context.Context, queue string, now time.Time, after *store.Overdue, limit int) ([]store.Overdue, error) {
	const query = `SELECT tenant, key, due FROM records
		WHERE queue = ?1 AND due BETWEEN ?2 AND ?3 AND (due, tenant, key) > (?2, ?4, ?5) ORDER BY due, tenant, key LIMIT ?6`
	after = cmp.Or(after, &store.Overdue{Since: math.MinInt64})
	columns := func(r *store.Overdue) []any { return []any{&r.Tenant, &r.Key, &r.Since} }
	return collect(s.reads, columns, query, queue, after.Since, now.UnixMilli(), after.Tenant, after.Key, limit)
}
