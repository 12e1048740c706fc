package redis

import (
	"context"
	"slices"
	"strings"

	goredis "github.com/redis/go-redis/v9"

	"countersign/proxy/internal/store"
)

func isShared(key string) bool { return strings.HasPrefix(key, store.Shared) }

// mirror copies the shared records into every shard, because a commit can only check keys in its
// own hash slot. When it returns, every copy is at least as new as the original was at the call.
//
// The originals are in the platform's shard. Each change to one gets an increasing number, its
// stamp, and the latest stamp is the head. A shard's position is the head at the time when its
// copies were made. A position only moves forward, and brings along every change up to it. So
// concurrent writers cannot undo each other, and any gateway can finish the work of one that
// crashed. spread is a head that all shards, and their Redis replicas, are known to have reached.
func (s *Store) mirror(ctx context.Context) error {
	home := s.shardOf(store.Platform)
	metas, err := askShards(ctx, s, s.shards, func(p goredis.Pipeliner, sh *shard) *goredis.SliceCmd {
		return p.HMGet(ctx, sh.keys[keyMeta], "position", "head", "spread")
	})
	if err != nil {
		return err
	}
	var positions []int64
	for _, meta := range metas {
		positions = append(positions, number(text(meta.Val()[0])))
	}
	lowest, highest := slices.Min(positions), slices.Max(positions)
	known := metas[slices.Index(s.shards, home)].Val()
	if head := number(text(known[1])); lowest == head && highest == head && number(text(known[2])) == head {
		return nil
	}

	// A shard that once had copies and now has position 0 has lost its data. The positions are read
	// again to be sure, because they may have been read before spread was.
	emptied := lowest == 0 && number(text(known[2])) > 0
	if emptied {
		if positions, err = s.metas(ctx, "position"); err != nil {
			return err
		}
		emptied = slices.Min(positions) == 0
	}
	identity := words("r", store.Platform, store.Identity)
	changes, err := s.runConfirmed(ctx, s.scripts.changes, home.keys, lowest, highest, emptied, identity).Slice()
	if err != nil {
		return err
	}
	head, copies := changes[0], changes[1:]
	args := append([]any{lowest, head, len(copies) / 2}, copies...)
	err = s.eachShard(func(_ int, sh *shard) error { return s.runConfirmed(ctx, s.scripts.mirror, sh.keys, args...).Err() })
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	return s.client.HSet(ctx, home.keys[keyMeta], "spread", head).Err()
}
