package sqlite

import (
	"context"
	"encoding/binary"
	"errors"
	"sync"
	"time"

	"countersign/proxy/internal/store"
)

// run is a sequence of consecutive entries of one log, stored as one row. Each entry is preceded by
// its length as a varint. All that one transaction appends to a log is one run.
type run struct {
	last  int64
	count int64
	lines []byte
}

func (r *run) columns() []any { return []any{&r.last, &r.count, &r.lines} }

func (r *run) push(line []byte) {
	r.last, r.count = r.last+1, r.count+1
	r.lines = append(binary.AppendUvarint(r.lines, uint64(len(line))), line...)
}

// after returns the run's entries whose numbers are greater than seq.
func (r *run) after(seq int64) ([]store.Entry, error) {
	var entries []store.Entry
	for next, rest := r.last-r.count+1, r.lines; next <= r.last; next++ {
		length, n := binary.Uvarint(rest)
		if n <= 0 || length > uint64(len(rest)-n) {
			return nil, errors.New("sqlite: a row of the log is damaged")
		}
		end := n + int(length)
		if next > seq {
			entries = append(entries, store.Entry{Seq: next, Line: rest[n:end:end]})
		}
		rest = rest[end:]
	}
	return entries, nil
}

// tail is what a transaction has appended to a log.
type tail struct {
	run
	appended int64
}

// spareLines is a pool of buffers for run.lines, reused from earlier transactions.
var spareLines = sync.Pool{New: func() any { return new([]byte) }}

func (b *batch) append(tenant string, now time.Time, line []byte) error {
	t := b.tails[tenant]
	if t == nil {
		t = &tail{run: run{lines: *spareLines.Get().(*[]byte)}}
		if err := b.scan(`SELECT last, appended FROM logs WHERE tenant = ?`, []any{tenant}, &t.last, &t.appended); err != nil {
			return err
		}
		b.tails[tenant] = t
	}
	t.push(line)
	t.appended = max(t.appended, now.UnixMilli())
	return nil
}

func (b *batch) flushLogs() error {
	for tenant, t := range b.tails {
		if err := b.exec(`INSERT OR REPLACE INTO logs VALUES (?, ?, ?)`, tenant, t.last, t.appended); err != nil {
			return err
		}
		if err := b.insertRun(tenant, &t.run); err != nil {
			return err
		}
		spareLines.Put(new(t.lines[:0]))
	}
	return nil
}

func (b *batch) insertRun(tenant string, r *run) error {
	if r.count == 0 {
		return nil
	}
	return b.exec(`INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?)`, tenant, r.last, r.count, r.lines)
}

const runsAfter = `SELECT last, count, lines FROM entries WHERE tenant = ? AND last > ? ORDER BY last LIMIT ?`

// ReadLog implements store.Store.
func (s *Store) ReadLog(_ context.Context, tenant string, after int64, limit int) ([]store.Entry, error) {
	stmt, err := s.reads.prepare(runsAfter)
	if err != nil {
		return nil, err
	}
	rows, err := stmt.Query(tenant, after, limit)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var entries []store.Entry
	for len(entries) < limit && rows.Next() {
		var r run
		if err := rows.Scan(r.columns()...); err != nil {
			return nil, err
		}
		more, err := r.after(after)
		if err != nil {
			return nil, err
		}
		entries = append(entries, more...)
	}
	return entries[:min(len(entries), limit)], rows.Err()
}

// TrimLog implements store.Store.
func (s *Store) TrimLog(ctx context.Context, tenant string, through int64) error {
	return s.writer.submit(ctx, "", func(b *batch) error {
		var first run
		err := errors.Join(
			b.exec(`DELETE FROM entries WHERE tenant = ? AND last <= ?`, tenant, through),
			b.scan(runsAfter, []any{tenant, through, 1}, first.columns()...))
		kept, readErr := first.after(through)
		if err := errors.Join(err, readErr); err != nil || int64(len(kept)) == first.count {
			return err
		}
		rest := run{last: through}
		for _, entry := range kept {
			rest.push(entry.Line)
		}
		return b.insertRun(tenant, &rest)
	})
}

// Logs implements store.Store.
func (s *Store) Logs(_ context.Context, since time.Time) ([]store.Log, error) {
	return collect(s.reads, func(l *store.Log) []any { return []any{&l.Tenant, &l.Last} },
		`SELECT tenant, last FROM logs WHERE appended >= ? ORDER BY tenant`, since.UnixMilli())
}
