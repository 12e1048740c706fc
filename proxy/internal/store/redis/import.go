package redis

import (
	"context"
	"crypto/rand"
	"iter"
	"slices"

	"countersign/proxy/internal/store"
)

// Import implements store.Portable. It first marks every shard, and a marked shard refuses commits
// until all items are written. A later Import deletes what a failed one left behind.
func (s *Store) Import(ctx context.Context, items iter.Seq2[store.Item, error]) error {
	token := rand.Text()
	if err := s.reserveImport(ctx, token); err != nil {
		return err
	}
	loads := map[*shard]*load{}
	for _, sh := range s.shards {
		loads[sh] = &load{shard: sh}
	}
	flush := func(l *load, last ...any) error {
		defer func() { *l = load{shard: l.shard} }()
		return s.runConfirmed(ctx, s.scripts.restore, l.with(l.logs...), slices.Concat([]any{token}, l.args, last)...).Err()
	}
	for item, err := range items {
		if err != nil {
			return err
		}
		if l := loads[s.shardOf(item.Tenant)]; l.add(item) {
			if err := flush(l); err != nil {
				return err
			}
		}
	}
	if err := s.eachShard(func(_ int, sh *shard) error { return flush(loads[sh]) }); err != nil {
		return err
	}
	if err := s.mirror(ctx); err != nil {
		return err
	}
	return s.eachShard(func(_ int, sh *shard) error { return flush(loads[sh], "done") })
}

// reserveImport marks and empties all shards. It checks all of them before it marks any, so that an
// import into a store that is in use does not block any shard.
func (s *Store) reserveImport(ctx context.Context, token string) error {
	err := s.eachShard(func(_ int, sh *shard) error {
		pipe := s.client.Pipeline()
		size, marked := pipe.HLen(ctx, sh.keys[keyItems]), pipe.HExists(ctx, sh.keys[keyMeta], "import")
		if _, err := pipe.Exec(ctx); err != nil || size.Val() == 0 || marked.Val() {
			return err
		}
		return store.ErrNotEmpty
	})
	if err != nil {
		return err
	}
	// The platform's shard is emptied first. Otherwise its old shared records could be mirrored
	// into a shard that was just emptied.
	for _, sh := range append(s.shardsOf(store.Platform), s.shards...) {
		logs, err := s.client.ZRange(ctx, sh.keys[keyLogs], 0, -1).Result()
		if err != nil {
			return err
		}
		for i, tenant := range logs {
			logs[i] = sh.log(split(tenant)[0])
		}
		switch reserved, err := s.run(ctx, s.scripts.reserve, sh.with(logs...), token).Bool(); {
		case err != nil:
			return err
		case !reserved:
			return store.ErrNotEmpty
		}
	}
	return nil
}

// load is a batch of one shard's items, which one run of restore.lua will write.
type load struct {
	*shard
	args         []any
	logs         []string
	items, bytes int
}

func (l *load) add(item store.Item) (full bool) {
	switch {
	case item.Record != nil:
		l.args = append(l.args, "record", words("r", item.Tenant, item.Record.Key), encode(item.Record.Version, item.Record.Put))
		l.bytes += len(item.Record.Value)
	case item.Bucket != nil:
		b := item.Bucket
		l.args = append(l.args, "bucket", words("c", item.Tenant, b.Counter, sortable(b.Until.Unix())), b.Amount, bucketExpiry(b.Until))
	case item.Head != nil:
		l.args = append(l.args, "head", words(item.Tenant), item.Head.Last, item.Head.Appended.UnixMilli(), item.Head.Trimmed)
	default:
		l.args, l.logs = append(l.args, "entry", item.Entry.Seq, item.Entry.Line), append(l.logs, l.log(item.Tenant))
		l.bytes += len(item.Entry.Line)
	}
	l.items++
	return l.items >= batchSize || l.bytes >= 1<<20
}
