package redis_test

import (
	"bytes"
	"testing"

	"countersign/proxy/internal/store"
	"countersign/proxy/internal/store/redis/redistest"
	"countersign/proxy/internal/store/sqlite"
)

// BenchmarkCommit runs 16 writers per core. Each makes durable commits that resemble the commit
// that claims an operation for sending.
func BenchmarkCommit(b *testing.B) {
	for name, open := range map[string]func(*testing.B) store.Store{
		"redis": func(b *testing.B) store.Store { return redistest.Open(b, redistest.Options(redistest.Start(b))) },
		"redis confirmed": func(b *testing.B) store.Store {
			primary := redistest.Start(b)
			primary.Replica()
			o := redistest.Options(primary)
			o.Confirm = 1
			s := redistest.Open(b, o)
			_ = s.Ping(b.Context()) // a new replica's first confirmation takes up to a second
			return s
		},
		"sqlite": func(b *testing.B) store.Store {
			s, err := sqlite.Open(b.TempDir())
			if err != nil {
				b.Fatal(err)
			}
			b.Cleanup(func() { s.Close() })
			return s
		},
	} {
		b.Run(name, func(b *testing.B) {
			s, kilobyte := open(b), bytes.Repeat([]byte("x"), 1000)
			b.SetParallelism(16)
			b.ResetTimer()
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					c := spend(1, 1<<50)
					c.Checks = []store.Check{{Key: c.ID}, {Key: pause}}
					c.Puts = []store.Put{{Key: c.ID, Value: kilobyte, Lists: []string{"all", "sending"}, Queue: "work", Due: c.Now}}
					c.Log = [][]byte{kilobyte}
					if err := s.Commit(b.Context(), c); err != nil {
						b.Error(err)
						return
					}
				}
			})
		})
	}
}
