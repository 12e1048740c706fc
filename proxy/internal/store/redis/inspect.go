package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	goredis "github.com/redis/go-redis/v9"
)

// inspect checks that the servers' settings are safe and that this release can read the stored
// format.
func (s *Store) inspect(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 5*s.Timeout)
	defer cancel()
	var err error
	if cluster, ok := s.client.(*goredis.ClusterClient); ok {
		// A Redis replica may become the primary, so it must not evict keys either. Its other
		// errors are ignored, because it may just be down.
		err = errors.Join(cluster.ForEachMaster(ctx, s.inspectServer), evicting(cluster.ForEachSlave(ctx, s.inspectServer)))
	} else {
		err = s.inspectServer(ctx, s.client.(*goredis.Client))
	}
	if err != nil {
		return err
	}
	found, err := s.metas(ctx, "format")
	for _, n := range found {
		if n > format {
			return fmt.Errorf("the state has format %d, and this release reads up to %d; use a newer release", n, format)
		}
	}
	return err
}

var errEvicts = errors.New("this Redis could evict a budget or the record of a sent write; set maxmemory-policy to noeviction")

// evicting returns err if it is about the eviction policy, and nil otherwise.
func evicting(err error) error {
	if errors.Is(err, errEvicts) {
		return err
	}
	return nil
}

func (s *Store) inspectServer(ctx context.Context, server *goredis.Client) error {
	info := server.InfoMap(ctx)
	if err := info.Err(); err != nil {
		return err
	}
	var major, minor int
	version := info.Item("Server", "redis_version")
	mode := cmp.Or(info.Item("Server", "redis_mode"), info.Item("Server", "server_mode")) // Valkey uses the second name
	_, _ = fmt.Sscanf(version, "%d.%d", &major, &minor)                                   // an unreadable version is refused below
	switch policy := info.Item("Memory", "maxmemory_policy"); {
	case mode == "sentinel":
		return errors.New("this server is a Sentinel; name its primary in redis.sentinel.master")
	case mode == "cluster" && !s.Cluster:
		return errors.New("this is a node of a Cluster; set redis.cluster to true")
	case major < 6 || (major == 6 && minor < 2):
		return fmt.Errorf("the server has version %q, and 6.2 or later is needed", version)
	case policy != "noeviction":
		return fmt.Errorf("maxmemory-policy is %q, so %w", policy, errEvicts)
	}

	log := s.Logger.With("server", server.Options().Addr)
	if s.Sentinel.Master != "" {
		log = s.Logger.With("server", s.Sentinel.Master)
	}
	// Hosted services often disable CONFIG. Then only the settings that INFO shows can be checked.
	switch fsync := server.ConfigGet(ctx, "appendfsync").Val()["appendfsync"]; {
	case info.Item("Persistence", "aof_enabled") != "1":
		log.Warn("Redis runs without persistence: a restart loses holds, budgets, the audit log and the record of what was sent, " +
			"so a refund can be sent twice; set appendonly yes and appendfsync always")
	case fsync != "" && !strings.EqualFold(fsync, "always"):
		log.Warn("Redis answers before its writes are on disk: a crash of its host loses the last commits, "+
			"so a refund can be sent twice; set appendfsync always", "appendfsync", fsync)
	}
	return nil
}
