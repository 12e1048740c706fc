package auditlog

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"countersign/proxy/internal/audit"
	"countersign/proxy/internal/audit/verify"
	"countersign/proxy/internal/ledger"
	"countersign/proxy/internal/store"
)

// fileRecords is where an archive's file ends, at the next seal.
const fileRecords = 100_000

// Archive moves sealed records from the store to files, each of them an export.
//
// A record leaves the store only after its file has been synced, read back and
// verified. A file is named for its first record and is never replaced, so a run
// that crashed, or another that runs at once, can only find the work done.
type Archive struct {
	Ledger *ledger.Ledger
	Keys   verify.Keys
	Dir    string
	Before time.Time // only what was sealed before this
	// Filed is told of each file once its records have left the store.
	Filed func(path string, records int64)
}

// Run archives one tenant's log, or with store.AnyTenant all. A log that cannot
// be archived does not stop the others.
func (a *Archive) Run(ctx context.Context, tenant string) error {
	checkpoints, err := Checkpoints(ctx, a.Ledger, tenant)
	for _, checkpoint := range checkpoints {
		if err = errors.Join(err, a.log(ctx, checkpoint.Tenant, checkpoint.Last)); ctx.Err() != nil {
			break
		}
	}
	return err
}

func (a *Archive) log(ctx context.Context, tenant string, last int64) error {
	archived, err := ledger.Get[int64](ctx, a.Ledger, tenant, archivedKey)
	if err != nil {
		return err
	}
	if err := a.drop(ctx, tenant, archived.Value); err != nil { // what a crash left behind
		return err
	}
	for after := archived.Value; after < last; after = archived.Value {
		path := filepath.Join(a.Dir, folderOf(tenant), fmt.Sprintf("%016d.jsonl", after+1))
		if written, err := a.write(ctx, path, store.Log{Tenant: tenant, Last: min(last, after+fileRecords)}, after); err != nil || !written {
			return err
		}
		if archived.Value, err = a.readBack(ctx, path, tenant, after); err != nil {
			return fmt.Errorf("the records stay in the store, because their file does not verify: %w", err)
		}
		tx := a.Ledger.Begin(tenant)
		archived.Put(tx, store.Put{})
		if err := tx.Commit(ctx); errors.Is(err, store.ErrConflict) {
			return fmt.Errorf("another run is archiving the log of %s", verify.Name(tenant))
		} else if err != nil {
			return err
		}
		if err := a.drop(ctx, tenant, archived.Value); err != nil {
			return err
		}
		a.Filed(path, archived.Value-after)
	}
	return nil
}

// folderOf is one safe name for each tenant, also where names ignore case.
func folderOf(tenant string) string {
	if tenant == store.Platform {
		return "platform"
	}
	name := "tenant-" + url.QueryEscape(tenant)
	if name != strings.ToLower(name) {
		digest := audit.Digest([]byte(tenant))
		name = fmt.Sprintf("%.100s+%X", name, digest[:8])
	}
	return name
}

// write reports false if no seal is old enough.
func (a *Archive) write(ctx context.Context, path string, log store.Log, after int64) (bool, error) {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return false, err
	}
	temp, err := os.CreateTemp(dir, ".writing-*")
	if err != nil {
		return false, err
	}
	defer os.Remove(temp.Name())
	e := &Export{Ledger: a.Ledger, After: Positions{log.Tenant: after}, out: buffered(temp)}
	if err := errors.Join(e.sealed(ctx, log, a.Before), e.out.Flush(), temp.Sync(), temp.Close()); err != nil || e.After[log.Tenant] == after {
		return false, err
	}
	if err := os.Link(temp.Name(), path); err != nil && !errors.Is(err, fs.ErrExist) {
		return false, err
	}
	return true, errors.Join(syncDir(dir), syncDir(a.Dir), syncDir(filepath.Join(a.Dir, "..")))
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// readBack returns the last record of a file that holds, whole, this store's
// records after one.
func (a *Archive) readBack(ctx context.Context, path, tenant string, after int64) (int64, error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	v := verify.New(a.Keys)
	if err := v.Read(ctx, path, file); err != nil {
		return 0, err
	}
	report, err := v.Finish()
	if err != nil {
		return 0, err
	}
	if len(report.Logs) == 1 && !report.Filtered {
		log := report.Logs[0]
		seal, err := ledger.Get[audit.Seal](ctx, a.Ledger, tenant, sealKey(log.Last))
		if err != nil {
			return 0, err
		}
		if log.Tenant == tenant && log.First == after+1 && log.Unsealed == 0 && seal.Value.Hash == log.Hash {
			return log.Last, nil
		}
	}
	return 0, fmt.Errorf("%s holds other records than this gateway's", path)
}

// drop takes archived records and their seals out of the store.
func (a *Archive) drop(ctx context.Context, tenant string, through int64) error {
	for {
		seals, err := sealsAfter(ctx, a.Ledger, tenant, 0)
		if err != nil || len(seals) == 0 || seals[0].Value.Last > through {
			return err
		}
		tx, last := a.Ledger.Begin(tenant), int64(0)
		for _, seal := range seals {
			if seal.Value.Last <= through {
				seal.Delete(tx)
				last = seal.Value.Last
			}
		}
		// In steps, because the gateway's commits wait behind each.
		for step := seals[0].Value.First - 1; step < last; {
			step = min(last, step+2*audit.MaxSealed)
			if err := a.Ledger.TrimAudit(ctx, tenant, step); err != nil {
				return err
			}
		}
		if err := tx.Commit(ctx); err != nil {
			return err
		}
	}
}
