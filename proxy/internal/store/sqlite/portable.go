package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"iter"
	"time"

	"countersign/proxy/internal/store"
)

// Export implements store.Portable. It uses one read transaction, which sees a consistent snapshot
// and does not block the writer.
func (s *Store) Export(ctx context.Context, yield func(store.Item) error) error {
	tx, err := s.readers.BeginTx(ctx, &sql.TxOptions{ReadOnly: true})
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // it wrote nothing
	for _, table := range []struct {
		query string
		read  func(*sql.Rows, func(store.Item) error) error
	}{
		{`SELECT tenant, key, version, lists, queue, due, expires, value FROM records`, one(readRecord)},
		{`SELECT tenant, counter, until, amount FROM counters`, one(readBucket)},
		{
			`SELECT tenant, coalesce((SELECT min(e.last - count) FROM entries e WHERE e.tenant = l.tenant), last), last, appended FROM logs l`,
			one(readHead),
		},
		{`SELECT tenant, last, count, lines FROM entries ORDER BY tenant, last`, readEntries},
	} {
		rows, err := tx.QueryContext(ctx, table.query)
		if err != nil {
			return err
		}
		for err == nil && rows.Next() {
			err = table.read(rows, yield)
		}
		if err := errors.Join(err, rows.Err(), rows.Close()); err != nil {
			return err
		}
	}
	return nil
}

func readRecord(rows *sql.Rows) (item store.Item, err error) {
	var (
		r            store.Stored
		lists        string
		queue        sql.NullString
		due, expires sql.NullInt64
	)
	err = rows.Scan(&item.Tenant, &r.Key, &r.Version, &lists, &queue, &due, &expires, &r.Value)
	r.Lists, r.Queue, r.Value = splitLists(lists), queue.String, present(r.Value)
	if due.Valid {
		r.Due = time.UnixMilli(due.Int64)
	}
	if expires.Valid {
		r.Expires = time.Unix(expires.Int64, 0)
	}
	item.Record = &r
	return item, err
}

func readBucket(rows *sql.Rows) (item store.Item, err error) {
	var until int64
	item.Bucket = &store.Bucket{}
	err = rows.Scan(&item.Tenant, &item.Bucket.Counter, &until, &item.Bucket.Amount)
	item.Bucket.Until = time.Unix(until, 0)
	return item, err
}

func readHead(rows *sql.Rows) (item store.Item, err error) {
	var appended int64
	item.Head = &store.Head{}
	err = rows.Scan(&item.Tenant, &item.Head.Trimmed, &item.Head.Last, &appended)
	item.Head.Appended = time.UnixMilli(appended)
	return item, err
}

func readEntries(rows *sql.Rows, yield func(store.Item) error) error {
	var tenant string
	var r run
	if err := rows.Scan(append([]any{&tenant}, r.columns()...)...); err != nil {
		return err
	}
	entries, err := r.after(0)
	for i := 0; i < len(entries) && err == nil; i++ {
		err = yield(store.Item{Tenant: tenant, Entry: &entries[i]})
	}
	return err
}

// one adapts a function that reads one item from each row to the form that Export needs.
func one(read func(*sql.Rows) (store.Item, error)) func(*sql.Rows, func(store.Item) error) error {
	return func(rows *sql.Rows, yield func(store.Item) error) error {
		item, err := read(rows)
		if err != nil {
			return err
		}
		return yield(item)
	}
}

// Import implements store.Portable, in one transaction.
func (s *Store) Import(ctx context.Context, items iter.Seq2[store.Item, error]) error {
	return s.writer.submit(ctx, "", func(b *batch) error {
		var used bool
		const query = `SELECT EXISTS (SELECT 1 FROM records) OR EXISTS (SELECT 1 FROM counters) OR EXISTS (SELECT 1 FROM logs)`
		if err := b.scan(query, nil, &used); err != nil {
			return err
		}
		if used {
			return store.ErrNotEmpty
		}
		for item, err := range items {
			if err := errors.Join(err, ctx.Err()); err != nil {
				return err
			}
			if err := b.restore(item); err != nil {
				return err
			}
		}
		return nil
	})
}

func (b *batch) restore(item store.Item) error {
	switch {
	case item.Record != nil:
		defer clear(b.heads) // otherwise the cache would grow with the backup
		return b.put(store.Ref{Tenant: item.Tenant, Key: item.Record.Key}, item.Record.Version, item.Record.Put)
	case item.Bucket != nil:
		clear(b.counters)
		return b.setBucket(store.Ref{Tenant: item.Tenant, Key: item.Bucket.Counter}, item.Bucket.Until.Unix(), item.Bucket.Amount)
	case item.Head != nil:
		b.tails[item.Tenant] = &tail{run{last: item.Head.Last}, item.Head.Appended.UnixMilli()}
		return nil
	default:
		r := run{last: item.Entry.Seq - 1}
		r.push(item.Entry.Line)
		return b.insertRun(item.Tenant, &r)
	}
}

// present turns nil into an empty slice. The driver reads an empty BLOB as nil, but a nil Value
// means an absent record.
func present(blob []byte) []byte {
	if blob == nil {
		return []byte{}
	}
	return blob
}
