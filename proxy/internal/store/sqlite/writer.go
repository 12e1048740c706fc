package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	driver "modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"

	"countersign/proxy/internal/store"
)

const (
	maxBatch      = 256
	goodBatch     = 16
	maxLinger     = 3 * time.Millisecond
	maxKnown      = 8192
	sweepInterval = 5 * time.Second
	receiptLife   = 10 * time.Second
)

var errClosed = errors.New("sqlite: the store is closed")

type job struct {
	id   string // a commit's ID, or ""
	run  func(*batch) error
	done chan error
}

// writer owns the connection that writes.
type writer struct {
	path    string
	file    os.FileInfo // as it was opened
	pool    *sql.DB
	db      *statements
	jobs    chan *job
	closing chan struct{}
	closed  chan struct{}
	close   func() error
	crowded bool // the last transaction had several callers

	checkpointer *checkpointer

	known       *known
	dataVersion int64 // changes when another connection commits

	// The IDs of applied commits, in two generations. Only this process can
	// repeat its own commit, so they need not be on disk.
	receipts, older map[string]bool
	rotated         time.Time
}

// dial takes the writer's connection. When two processes turn a new file to WAL
// at once, SQLite refuses one of them without waiting for its busy_timeout.
func dial(pool *sql.DB) (*sql.Conn, error) {
	for deadline := time.Now().Add(5 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		conn, err := pool.Conn(context.Background())
		cause, ok := errors.AsType[*driver.Error](err)
		if !ok || cause.Code()&0xff != codes.SQLITE_BUSY || time.Now().After(deadline) {
			return conn, err
		}
	}
}

func startWriter(path string) (*writer, error) {
	// A larger cache is no faster: SQLite walks all of it at most commits.
	pool, err := connect(path, 1, "journal_mode(WAL)", "synchronous(FULL)", "cache_size(-4000)", fmt.Sprintf("wal_autocheckpoint(%d)", checkpointAt))
	if err != nil {
		return nil, err
	}
	conn, err := dial(pool)
	if err != nil {
		return nil, errors.Join(err, pool.Close())
	}
	file, err := os.Stat(path)
	if err != nil {
		return nil, errors.Join(err, conn.Close(), pool.Close())
	}
	w := &writer{
		path: path, file: file, pool: pool, db: &statements{on: conn},
		jobs: make(chan *job), closing: make(chan struct{}), closed: make(chan struct{}),
		receipts: map[string]bool{}, rotated: time.Now(),
	}
	if err = w.transact(func(b *batch) error { return migrate(b.statements) }); err == nil {
		w.checkpointer, err = startCheckpointer(path)
	}
	if err != nil {
		return nil, errors.Join(err, w.db.close(), pool.Close())
	}
	w.close = sync.OnceValue(w.stop)
	go w.loop()
	return w, nil
}

// submit waits for a job's outcome. Once the writer has taken the job, a
// cancelled context no longer matters: the answer is a few milliseconds away.
func (w *writer) submit(ctx context.Context, id string, run func(*batch) error) error {
	j := &job{id: id, run: run, done: make(chan error, 1)}
	select {
	case w.jobs <- j:
		return <-j.done
	case <-w.closing:
		return errClosed
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (w *writer) loop() {
	defer close(w.closed)
	sweep := time.NewTicker(sweepInterval)
	defer sweep.Stop()
	for {
		select {
		case first := <-w.jobs:
			w.commit(w.gather(first))
			w.checkpointer.poke()
		case now := <-sweep.C:
			_ = w.transact(func(b *batch) error { return b.sweep(now) }) // the next sweep tries again
			if now.Sub(w.rotated) > receiptLife {
				w.older, w.receipts, w.rotated = w.receipts, map[string]bool{}, now
			}
		case <-w.closing:
			return
		}
	}
}

// gather takes the jobs that are waiting. A transaction costs far more than a
// commit in it, so while callers are many it lingers for more of them; a lone
// caller never waits.
func (w *writer) gather(first *job) []*job {
	jobs := []*job{first}
	var linger <-chan time.Time
	if w.crowded {
		linger = time.After(maxLinger)
	}
	defer func() { w.crowded = len(jobs) > 1 }()
	for len(jobs) < maxBatch {
		select {
		case j := <-w.jobs:
			jobs = append(jobs, j)
			continue
		default:
		}
		if linger == nil || len(jobs) >= goodBatch {
			break
		}
		select {
		case j := <-w.jobs:
			jobs = append(jobs, j)
		case <-linger:
			linger = nil
		}
	}
	return jobs
}

// commit runs jobs in one transaction. A job that is refused has written
// nothing, so the others go on; any other error undoes them all.
func (w *writer) commit(jobs []*job) {
	results := make([]error, len(jobs))
	var applied []string
	err := w.transact(func(b *batch) error {
		for i, j := range jobs {
			if w.receipts[j.id] || w.older[j.id] {
				continue
			}
			switch results[i] = j.run(b); {
			case results[i] == nil && j.id != "":
				w.receipts[j.id], applied = true, append(applied, j.id)
			case results[i] != nil && !store.Refused(results[i]):
				return results[i]
			}
		}
		return nil
	})
	if err != nil {
		for _, id := range applied {
			delete(w.receipts, id)
		}
	}
	for i, j := range jobs {
		if err != nil {
			results[i] = err
		}
		j.done <- results[i]
	}
}

func (w *writer) transact(fill func(*batch) error) error {
	// SQLite would go on writing to the file that it has open, which no restart would find.
	if file, err := os.Stat(w.path); err != nil || !os.SameFile(file, w.file) {
		return fmt.Errorf("%s has been removed or replaced; put the right state there, and restart the gateway", w.path)
	}
	if err := w.db.exec(`BEGIN IMMEDIATE`); err != nil {
		return err
	}
	b, err := w.newBatch()
	if err == nil {
		err = fill(b)
	}
	if err == nil {
		err = errors.Join(b.flushCounters(), b.flushLogs())
	}
	if err == nil {
		err = w.db.exec(`COMMIT`)
	}
	if err != nil {
		w.known = nil
		_ = w.db.exec(`ROLLBACK`) // fails only if SQLite has already rolled back
	}
	return err
}

func (w *writer) newBatch() (*batch, error) {
	was := w.dataVersion
	err := w.db.scan(`PRAGMA data_version`, nil, &w.dataVersion)
	if w.known == nil || w.dataVersion != was || len(w.known.heads)+len(w.known.counters) > maxKnown {
		w.known = &known{map[store.Ref]head{}, map[store.Ref]buckets{}}
	}
	return &batch{w.db, w.known, map[bucketRef]int64{}, map[string]*tail{}}, err
}

func (w *writer) stop() error {
	close(w.closing)
	<-w.closed
	return errors.Join(w.checkpointer.stop(), w.db.close(), w.pool.Close())
}
