package redis

import (
	"context"
	"errors"
	"os"
	"sync/atomic"

	goredis "github.com/redis/go-redis/v9"
)

var errSilent = errors.New("redis: the server has stopped answering")

// breaker is a circuit breaker. While Redis does not answer, it fails commands at once, so that
// they do not each wait for their timeout. It is not needed for a server that refuses connections,
// because commands then fail quickly anyway.
type breaker struct{ open atomic.Bool }

type probeKey struct{}

// probe runs work even if the breaker is open. It opens the breaker if work times out, and closes
// it otherwise.
func (b *breaker) probe(ctx context.Context, work func(context.Context) error) error {
	err := work(context.WithValue(ctx, probeKey{}, true))
	b.open.Store(errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded))
	return err
}

func (b *breaker) stops(ctx context.Context) bool {
	return b.open.Load() && ctx.Value(probeKey{}) == nil
}

func (b *breaker) DialHook(next goredis.DialHook) goredis.DialHook { return next }

func (b *breaker) ProcessHook(next goredis.ProcessHook) goredis.ProcessHook {
	return func(ctx context.Context, cmd goredis.Cmder) error {
		if b.stops(ctx) {
			return errSilent
		}
		return next(ctx, cmd)
	}
}

func (b *breaker) ProcessPipelineHook(next goredis.ProcessPipelineHook) goredis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []goredis.Cmder) error {
		if !b.stops(ctx) {
			return next(ctx, cmds)
		}
		for _, cmd := range cmds {
			cmd.SetErr(errSilent)
		}
		return errSilent
	}
}
