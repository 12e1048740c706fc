package sqlite

import "time"

// A checkpoint copies the WAL's pages into the database and syncs it, and the
// commit that sets one off waits for it, as do all behind it. So most of the work
// is done ahead, beside the writer, whose own checkpoint finds little left.
const (
	checkpointAt    = 4000 // pages in the WAL
	checkpointAhead = 3600

	// SQLite syncs the database only after a pass that no commit overtook, which the
	// first, being long, never is.
	checkpointPasses = 3

	// Between looks at the WAL. On a full disk, each pass would copy it all again.
	checkpointRest = 10 * time.Millisecond
	failedRest     = time.Minute
)

// checkpointer only saves time: if it fails or falls behind, the writer does it all.
type checkpointer struct {
	db      *statements
	grown   chan struct{}
	closing chan struct{}
	closed  chan struct{}
}

func startCheckpointer(path string) (*checkpointer, error) {
	pool, err := connect(path, 1, "synchronous(FULL)")
	if err != nil {
		return nil, err
	}
	c := &checkpointer{db: &statements{on: pool}, grown: make(chan struct{}, 1), closing: make(chan struct{}), closed: make(chan struct{})}
	go c.loop()
	return c, nil
}

// poke says that the WAL has grown.
func (c *checkpointer) poke() {
	select {
	case c.grown <- struct{}{}:
	default:
	}
}

func (c *checkpointer) loop() {
	defer close(c.closed)
	for {
		rest := checkpointRest
		select {
		case <-c.grown:
			if c.look() != nil {
				rest = failedRest
			}
		case <-c.closing:
			return
		}
		select {
		case <-time.After(rest):
		case <-c.closing:
			return
		}
	}
}

func (c *checkpointer) look() error {
	var busy, pages, copied int
	err := c.db.scan(`PRAGMA wal_checkpoint(NOOP)`, nil, &busy, &pages, &copied)
	for pass := 0; err == nil && pages-copied >= checkpointAhead && pass < checkpointPasses; pass++ {
		err = c.db.exec(`PRAGMA wal_checkpoint(PASSIVE)`)
	}
	return err
}

func (c *checkpointer) stop() error {
	close(c.closing)
	<-c.closed
	return c.db.close()
}
