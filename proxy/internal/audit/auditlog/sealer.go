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
	// These set the wait between rounds of sealing. A seal costs about as much as a call, so the
	// wait grows with the number of busy tenants, and each seal then covers more records.
	shortestRest = time.Second
	longestRest  = 10 * time.Second
	restPerLog   = 10 * time.Millisecond

	finishTimeout = 10 * time.Second
	sealsAtOnce   = 8 // tenants sealed concurrently, so that their commits share an fsync

	// A normal round checks only the logs that grew recently. At the interval fullRounds, a round
	// checks all logs and reloads its cache from the store. That finds records from a replica whose
	// clock is behind, and seals that the store lost in a failover.
	lately     = 10 * time.Second
	fullRounds = 30 * time.Second
)

// Sealer signs new audit records into each tenant's hash chain. It is safe for concurrent use.
type Sealer struct {
	ledger *ledger.Ledger
	ring   *keys.Ring
	log    *slog.Logger

	caughtUp atomic.Int64 // when the last successful round began, in Unix nanoseconds

	mu       sync.Mutex       // one round at a time
	sealed   map[string]int64 // a cache of each tenant's last sealed record
	lastFull time.Time
}

// NewSealer returns a Sealer, which does nothing until Run or Seal is called.
func NewSealer(l *ledger.Ledger, ring *keys.Ring, log *slog.Logger) *Sealer {
	s := &Sealer{ledger: l, ring: ring, log: log}
	s.caughtUp.Store(l.Now().UnixNano())
	return s
}

// Run seals new records periodically, until ctx ends.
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
			s.log.Error("the audit log could not be sealed; sealing will be retried", "error", err)
		}
		failing = err != nil
	}
}

// Finish seals the remaining records at shutdown, even if ctx has already ended. If it fails, the
// next gateway that runs will seal them.
func (s *Sealer) Finish(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), finishTimeout)
	defer cancel()
	if err := s.Seal(ctx); err != nil {
		s.log.Error("the last audit records could not be sealed at shutdown; the next gateway to run will seal them", "error", err)
	}
}

// Lag returns an upper bound on the age of the oldest record that has no seal.
func (s *Sealer) Lag() time.Duration { return s.ledger.Now().Sub(time.Unix(0, s.caughtUp.Load())) }

// Seal seals all logs now. If it returns nil, every record that was stored before the call is
// sealed.
func (s *Sealer) Seal(ctx context.Context) error {
	_, err := s.round(ctx, true)
	return err
}

// round seals the logs that have grown, and returns how many there were.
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
	// A record that someone has deleted from the store gets a digest of zeros. The records after it
	// can then still be sealed, and verification reports the missing one.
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
		s.log.Error("audit records have been removed from the store",
			"tenant", log.Tenant, "first", seal.First, "last", seal.Last, "removed", count-found)
	}
	return nil
}
