package gate

import (
	"context"
	"sync"
	"time"

	"countersign/proxy/internal/ledger"
	"countersign/proxy/internal/operation"
)

// lockPoll is how often a call checks whether another replica's send has ended.
const lockPoll = 25 * time.Millisecond

// turns puts this process's writes to one resource in a line, so that they do not all load their
// facts and then conflict. It only saves work. Safety comes from comparing the lock's version.
type turns struct {
	mu    sync.Mutex
	lines map[lineKey]*line
}

type lineKey struct {
	tenant   string
	resource operation.Resource
}

type line struct {
	head    chan struct{} // full while someone has the turn
	members int
}

// turn is one call's place in a line. The call keeps it across its attempts.
type turn struct {
	all   *turns
	until time.Time
	key   lineKey
	line  *line
	taken bool
}

type readiness int

const (
	atOnce readiness = iota
	afterWaiting
	notYet
)

func (t *turns) join(patience time.Duration) *turn {
	return &turn{all: t, until: time.Now().Add(patience)}
}

// take waits briefly until no other write to the resource is under way.
func (t *turn) take(ctx context.Context, l *ledger.Ledger, tenant string, resource operation.Resource, lock *ledger.Lock) readiness {
	t.enter(lineKey{tenant, resource})
	if !t.taken {
		select {
		case t.line.head <- struct{}{}:
			t.taken = true
		default:
		}
	}
	if t.taken && lock.Value.Sender == "" {
		return atOnce
	}
	ctx, cancel := context.WithDeadline(ctx, t.until)
	defer cancel()
	if !t.taken {
		select {
		case t.line.head <- struct{}{}:
			t.taken = true
		case <-ctx.Done():
			return notYet
		}
	}
	for ctx.Err() == nil {
		if lock, err := l.Lock(ctx, tenant, resource); err == nil && lock.Value.Sender == "" {
			return afterWaiting
		}
		select {
		case <-time.After(lockPoll):
		case <-ctx.Done():
		}
	}
	return notYet
}

func (t *turn) enter(key lineKey) {
	if t.line != nil && t.key == key {
		return
	}
	t.leave()
	t.all.mu.Lock()
	defer t.all.mu.Unlock()
	if t.all.lines == nil {
		t.all.lines = map[lineKey]*line{}
	}
	if t.all.lines[key] == nil {
		t.all.lines[key] = &line{head: make(chan struct{}, 1)}
	}
	t.key, t.line = key, t.all.lines[key]
	t.line.members++
}

func (t *turn) leave() {
	if t.line == nil {
		return
	}
	if t.taken {
		<-t.line.head
	}
	t.all.mu.Lock()
	defer t.all.mu.Unlock()
	if t.line.members--; t.line.members == 0 {
		delete(t.all.lines, t.key)
	}
	t.line, t.taken = nil, false
}
