package redis

import (
	"context"
	"embed"
	"fmt"

	goredis "github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"
)

//go:embed lua
var lua embed.FS

type scripts struct {
	commit, ping, sums, list, trim, sweep, changes, mirror, watch, dirty, reserve, restore *goredis.Script
}

func loadScripts() scripts {
	read := func(name string) string {
		text, err := lua.ReadFile("lua/" + name + ".lua")
		if err != nil {
			panic(err) // it is embedded
		}
		return string(text)
	}
	load := func(name string) *goredis.Script { return goredis.NewScript(read("lib") + read(name)) }
	return scripts{
		commit: load("commit"), ping: load("ping"), sums: load("sums"), list: load("list"),
		trim: load("trim"), sweep: load("sweep"), changes: load("changes"), mirror: load("mirror"),
		watch: load("watch"), dirty: load("dirty"), reserve: load("reserve"), restore: load("restore"),
	}
}

// run runs a script. The client retries a script whose reply was lost, so every script must be safe
// to run twice.
func (s *Store) run(ctx context.Context, script *goredis.Script, keys []string, args ...any) *goredis.Cmd {
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	return script.Run(ctx, s.client, keys, args...)
}

// runConfirmed runs a script that writes, and fails unless enough Redis replicas confirm the write.
// WAIT covers only the writes on its own connection, so the script and WAIT are sent in one
// pipeline to one server.
func (s *Store) runConfirmed(ctx context.Context, script *goredis.Script, keys []string, args ...any) *goredis.Cmd {
	if s.Confirm == 0 {
		return s.run(ctx, script, keys, args...)
	}
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	primary, err := s.primary(ctx, keys[0])
	if err != nil {
		return goredis.NewCmdResult(nil, err)
	}
	send := func(eval func(context.Context, goredis.Scripter, []string, ...any) *goredis.Cmd) (result, wait *goredis.Cmd) {
		pipe := primary.Pipeline()
		result = eval(ctx, pipe, keys, args...)
		// WAIT gets a third of the timeout, because the pipeline may be sent twice.
		wait = pipe.Do(ctx, "WAIT", s.Confirm, max(s.Timeout.Milliseconds()/3, 1))
		_, _ = pipe.Exec(ctx) // each command has its own error
		return result, wait
	}
	result, wait := send(script.EvalSha)
	if goredis.HasErrorPrefix(result.Err(), "NOSCRIPT") {
		result, wait = send(script.Eval)
	}
	if result.Err() != nil {
		if cluster, ok := s.client.(*goredis.ClusterClient); ok {
			cluster.ReloadState(ctx) // the slot may have moved
		}
		return result
	}
	if n, err := wait.Int(); err != nil {
		result.SetErr(err)
	} else if n < s.Confirm {
		result.SetErr(fmt.Errorf("redis: %d of %d replicas confirmed the write", n, s.Confirm))
	}
	return result
}

// primary returns the client for the primary server that owns a key.
func (s *Store) primary(ctx context.Context, key string) (*goredis.Client, error) {
	if cluster, ok := s.client.(*goredis.ClusterClient); ok {
		return cluster.MasterForKey(ctx, key)
	}
	return s.client.(*goredis.Client), nil
}

// eachShard runs work for all shards at once, and returns the first error.
func (s *Store) eachShard(work func(int, *shard) error) error {
	var group errgroup.Group
	for i, sh := range s.shards {
		group.Go(func() error { return work(i, sh) })
	}
	return group.Wait()
}

// askShards sends one command for each shard, in one round trip to each server.
func askShards[C goredis.Cmder](ctx context.Context, s *Store, shards []*shard, ask func(goredis.Pipeliner, *shard) C) ([]C, error) {
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	pipe, answers := s.client.Pipeline(), make([]C, len(shards))
	for i, sh := range shards {
		answers[i] = ask(pipe, sh)
	}
	_, err := pipe.Exec(ctx)
	return answers, err
}

// metas reads a numeric field from each shard's keyMeta hash. A missing field reads as 0.
func (s *Store) metas(ctx context.Context, field string) ([]int64, error) {
	answers, err := askShards(ctx, s, s.shards, func(p goredis.Pipeliner, sh *shard) *goredis.SliceCmd {
		return p.HMGet(ctx, sh.keys[keyMeta], field)
	})
	if err != nil {
		return nil, err
	}
	numbers := make([]int64, len(answers))
	for i, answer := range answers {
		numbers[i] = number(text(answer.Val()[0]))
	}
	return numbers, nil
}
