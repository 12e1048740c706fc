package redis

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"countersign/proxy/internal/store"
)

// watchSeconds is how long commits keep adding to the dirty list after an export last renewed it.
const watchSeconds = 120

// Export implements store.Portable. Redis offers clients no snapshot, so each shard is copied as in
// the live migration of a virtual machine. The export scans the whole shard, while commits add the
// names of the items they write to a dirty list. It then copies those items, until one read reaches
// the end of the list. The result is the shard's state at the instant of that read.
func (s *Store) Export(ctx context.Context, yield func(store.Item) error) error {
	importing, err := askShards(ctx, s, s.shards, func(p goredis.Pipeliner, sh *shard) *goredis.BoolCmd {
		return p.HExists(ctx, sh.keys[keyMeta], "import")
	})
	if err != nil {
		return err
	}
	if slices.ContainsFunc(importing, (*goredis.BoolCmd).Val) {
		return errors.New("an import has not finished, so there is no complete state to export")
	}
	for _, sh := range s.shards {
		e := &export{Store: s, shard: sh, yield: yield, heads: map[string]*store.Head{}}
		if err := e.copy(ctx); err != nil {
			return err
		}
	}
	return nil
}

type export struct {
	*Store
	shard *shard
	yield func(store.Item) error
	token string
	heads map[string]*store.Head
}

var errInterrupted = errors.New("the export was interrupted by a pause, a restart or a failover; run it again")

func (e *export) copy(ctx context.Context) error {
	before, err := e.runID(ctx)
	if err != nil {
		return err
	}
	noted, err := e.watch(ctx)
	if err != nil {
		return err
	}
	if err := e.scan(ctx); err != nil {
		return err
	}
	for caughtUp := false; !caughtUp; noted += batchSize {
		page, err := e.run(ctx, e.scripts.dirty, e.shard.keys, noted, batchSize).StringSlice()
		if err != nil {
			return err
		}
		if err := e.emit(ctx, page); err != nil {
			return err
		}
		caughtUp = len(page) < 2*batchSize
	}
	for tenant, head := range e.heads {
		if err := e.copyLog(ctx, tenant, head); err != nil {
			return err
		}
	}
	// A scan cursor is valid only in the Redis process that issued it, so the scan may have missed
	// items if there was a restart or a failover.
	if after, err := e.runID(ctx); err != nil || after == before {
		return err
	}
	return errInterrupted
}

// runID identifies the Redis process that now serves the shard.
func (e *export) runID(ctx context.Context) (string, error) {
	primary, err := e.primary(ctx, e.shard.keys[keyMeta])
	if err != nil {
		return "", err
	}
	info := primary.InfoMap(ctx, "server")
	return info.Item("Server", "run_id"), info.Err()
}

// watch starts or renews the dirty list, and returns its length. It fails if the list has expired
// since the last call, because writes may then have been missed.
func (e *export) watch(ctx context.Context) (int64, error) {
	reply, err := e.run(ctx, e.scripts.watch, e.shard.keys, rand.Text(), watchSeconds).StringSlice()
	if err != nil {
		return 0, err
	}
	if e.token != "" && e.token != reply[0] {
		return 0, errInterrupted
	}
	e.token = reply[0]
	return number(reply[1]), nil
}

func (e *export) scan(ctx context.Context) error {
	for cursor := uint64(0); ; {
		page, next, err := e.client.HScan(ctx, e.shard.keys[keyItems], cursor, "", batchSize).Result()
		if err != nil {
			return err
		}
		if err := e.emit(ctx, page); err != nil || next == 0 {
			return err
		}
		cursor = next
	}
}

// emit yields a page of item names and values. It first checks that the dirty list has not expired.
func (e *export) emit(ctx context.Context, page []string) error {
	if _, err := e.watch(ctx); err != nil {
		return err
	}
	for pair := range slices.Chunk(page, 2) {
		name, value := split(pair[0]), pair[1]
		item := store.Item{Tenant: name[1]}
		switch name[0] {
		case "r":
			item.Record = decode(name[2], value)
		case "c":
			item.Bucket = &store.Bucket{Counter: name[2], Until: time.Unix(unsortable(name[3]), 0), Amount: number(value)}
		case "l":
			h := split(value)
			e.heads[item.Tenant] = &store.Head{Last: number(h[0]), Appended: time.UnixMilli(number(h[1])), Trimmed: number(h[2])}
			continue
		default:
			continue // a mirrored copy of a shared record
		}
		if err := e.yield(item); err != nil {
			return err
		}
	}
	return nil
}

// copyLog yields a log's head and entries. It needs no dirty list, because entries never change.
func (e *export) copyLog(ctx context.Context, tenant string, head *store.Head) error {
	if err := e.yield(store.Item{Tenant: tenant, Head: head}); err != nil {
		return err
	}
	for after := head.Trimmed; after < head.Last; {
		entries, err := e.ReadLog(ctx, tenant, after, int(min(batchSize, head.Last-after)))
		if err != nil {
			return err
		}
		if len(entries) == 0 || entries[0].Seq != after+1 {
			return fmt.Errorf("the log of %q was trimmed during the export; run it again", tenant)
		}
		for _, entry := range entries {
			if err := e.yield(store.Item{Tenant: tenant, Entry: &entry}); err != nil {
				return err
			}
		}
		after += int64(len(entries))
	}
	return nil
}
