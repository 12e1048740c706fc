package auditlog

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"countersign/proxy/internal/audit"
	"countersign/proxy/internal/keys"
	"countersign/proxy/internal/ledger"
	"countersign/proxy/internal/store"
	"countersign/proxy/internal/value/panics"
)

const (
	// A seal costs about as much as a call, so rounds come further apart when many
	// tenants are busy, and each seal covers more.
	shortestRest = time.Second
	longestRest  = 10 * time.Second
	restPerLog   = 10 * time.Millisecond

	finishTimeout = 10 * time.Second
	sealsAtOnce   = 8 // tenants, so that their commits share an fsync

	// A round looks at the logs that grew lately. Now and then one looks at all and
	// trusts nothing that it remembers, which catches up with a replica whose clock
	// is behind and with a store that has failed over.
	lately     = 10 * time.Second
	fullRounds = 30 * time.Second
)

// Sealer is safe for concurrent use.
type Sealer struct {
	ledger *ledger.Ledger
	ring   *keys.Ring
	log    *slog.Logger

	caughtUp atomic.Int64 // when the last round that left nothing out began, in Unix nanoseconds

	mu       sync.Mutex // one round at a time
	sealed   map[string]int64
	lastFull time.Time
}

// NewSealer starts no work.
func NewSealer(l *ledger.Ledger, ring *keys.Ring, log *slog.Logger) *Sealer {
	s := &Sealer{ledger: l, ring: ring, log: log}
	s.caughtUp.Store(l.Now().UnixNano())
	return s
}

// Run seals until ctx ends.
func (s *Sealer) Run(ctx context.Context) {
	for failing, rest := false, shortestRest; ; {
		select {
		case <-time.After(rest):
		case <-ctx.Done():
			return
		}
		busy, err := s.round(ctx, false)
		rest = min(max(time.Duration(busy)*restPerLog, shortestRest), longestRest)
		if err != nil && !failing && ctx.Err() == nil {
			s.log.Error("the audit could not be sealed, and will be tried again", "error", err)
		}
		failing = err != nil
	}
}

// Finish seals what a gateway that has stopped serving leaves behind, even
// though ctx has ended. If it cannot, the next gateway to run will.
func (s *Sealer) Finish(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), finishTimeout)
	defer cancel()
	if err := s.Seal(ctx); err != nil {
		s.log.Error("the end of the audit could not be sealed", "error", err)
	}
}

// Lag bounds the age of the oldest record that has no seal.
func (s *Sealer) Lag() time.Duration { return s.ledger.Now().Sub(time.Unix(0, s.caughtUp.Load())) }

// Seal returns nil once every record that was stored before it began is sealed.
func (s *Sealer) Seal(ctx context.Context) error {
	_, err := s.round(ctx, true)
	return err
}

// round returns how many logs had grown.
func (s *Sealer) round(ctx context.Context, full bool) (busy int, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	began := s.ledger.Now()
	since := time.Unix(0, s.caughtUp.Load()).Add(-lately)
	if full || began.Sub(s.lastFull).Abs() >= fullRounds {
		checkpoints, err := Checkpoints(ctx, s.ledger, store.AnyTenant)
		if err != nil {
			return 0, err
		}
		s.sealed, s.lastFull, since = map[string]int64{}, began, time.Time{}
		for _, checkpoint := range checkpoints {
			s.sealed[checkpoint.Tenant] = checkpoint.Last
		}
	}
	logs, err := s.ledger.AuditLogs(ctx, since)
	if err != nil {
		return 0, err
	}
	var group errgroup.Group
	group.SetLimit(sealsAtOnce)
	for _, log := range logs {
		if s.sealed[log.Tenant] != log.Last {
			busy++
			group.Go(func() error { return panics.Catch(func() error { return s.sealLog(ctx, log) }) })
		}
	}
	if err := group.Wait(); err != nil {
		s.lastFull = time.Time{}
		return 0, err
	}
	for _, log := range logs {
		s.sealed[log.Tenant] = log.Last
	}
	s.caughtUp.Store(began.UnixNano())
	return busy, nil
}

func (s *Sealer) sealLog(ctx context.Context, log store.Log) error {
	for {
		h, err := ledger.Get[head](ctx, s.ledger, log.Tenant, headKey)
		if err == nil && h.Value.Seal.Last >= log.Last {
			return nil
		}
		if err == nil {
			err = errors.Join(ctx.Err(), s.sealNext(ctx, log, h))
		}
		if err != nil {
			return fmt.Errorf("the tenant %q: %w", log.Tenant, err)
		}
	}
}

// sealNext stores one seal, unless another replica stores it first.
func (s *Sealer) sealNext(ctx context.Context, log store.Log, h *ledger.Doc[head]) error {
	before := h.Value.Seal
	count := min(log.Last-before.Last, audit.MaxSealed)
	entries, err := s.ledger.ReadAudit(ctx, log.Tenant, before.Last, int(count))
	if err != nil {
		return err
	}
	// A record that someone has taken out of the store keeps a digest of zeros. The
	// records after it are then still sealed, and verifying names it.
	digests, found := make([]byte, count*sha256.Size), int64(0)
	for _, entry := range entries {
		if i := entry.Seq - before.Last - 1; i < count {
			digest := audit.Digest(entry.Line)
			copy(digests[i*sha256.Size:], digest[:])
			h.Value.Hours, found = tally(h.Value.Hours, entry.Line), found+1
		}
	}
	tx := s.ledger.Begin(log.Tenant)
	seal, key := before.Next(log.Tenant, digests, tx.Now()), s.ring.Signer(keys.Audit, tx.Now())
	seal.Sign(key.ID, key.Private())
	h.Value.Seal, h.Value.Hours = seal.Checkpoint(), recent(h.Value.Hours, tx.Now())
	h.Put(tx, store.Put{Lists: []string{headList}})
	tx.Put(store.Put{Key: sealKey(seal.Last), Lists: []string{sealList}}, seal)
	switch err := tx.Commit(ctx); {
	case errors.Is(err, store.ErrConflict):
	case err != nil:
		return err
	case found < count:
		s.log.Error("audit records have been removed from the store", "tenant", log.Tenant, "first", seal.First, "last", seal.Last, "removed", count-found)
	}
	return nil
}
