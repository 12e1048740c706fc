package redis

import (
	"context"
	"slices"
	"strings"

	goredis "github.com/redis/go-redis/v9"

	"countersign/proxy/internal/store"
)

func isShared(key string) bool { return strings.HasPrefix(key, store.Shared) }

// mirror returns once every shard holds the shared records as they were when it
// was called, or later. A commit can only check what is in its own slot.
//
// The originals are the platform's records. Each change gets a rising stamp, and
// the latest is the head. A shard's position is the head as of its copy; it moves
// only forward, with all the changes on the way, so racing writers cannot undo
// each other, and anyone can finish for one that died. spread is a head that all
// shards, and their replicas, were seen to hold.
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

	// A shard that once had a copy and now has none has come back empty. Its position
	// is read again, because the first reading may be older than that of spread.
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
