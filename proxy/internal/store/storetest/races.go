package storetest

import (
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"

	"countersign/proxy/internal/store"
)

const pause = store.Shared + "pause"

func sharedRecords(s *subject) {
	peer := s.peer()
	var old string
	for _, put := range []store.Put{record(pause, "on"), record(pause, "off"), {Key: pause}, record(pause, "again")} {
		version := s.put(store.Platform, put)
		if put.Value == nil {
			version = ""
		}
		for _, tenant := range append(tenants(), store.Platform) {
			stale := &store.Commit{Tenant: tenant, Checks: []store.Check{{Key: pause, Version: old}}}
			equal(s, tenant+" checks the old version", peer.try(stale), store.ErrConflict)
			peer.commit(&store.Commit{Tenant: tenant, Checks: []store.Check{{Key: pause, Version: version}}})
			want := store.Record{Ref: store.Ref{Tenant: tenant, Key: pause}, Version: version, Value: put.Value}
			equal(s, tenant+" reads", peer.get(tenant, pause), want)
		}
		old = version
	}
	s.put(store.Platform, record("private", "v"))
	equal(s, "the platform's other records", s.get("acme", "private").Version, "")
}

// race runs work in several goroutines, split over two stores that stand for two processes.
func (s *subject) race(workers int, work func(s *subject, worker int) error) {
	peers := []*subject{s, s.peer()}
	errs := make([]error, workers)
	var wg sync.WaitGroup
	for i := range workers {
		wg.Go(func() { errs[i] = work(peers[i%2], i) })
	}
	wg.Wait()
	s.ok(errors.Join(errs...))
}

// increment adds one to the number in a record, and returns the new number.
func (s *subject) increment(tenant, key string) (int, error) {
	for {
		found, err := s.db.Get(s.Context(), tenant, key)
		if err != nil {
			return 0, err
		}
		n := number(found[0]) + 1
		err = s.try(&store.Commit{
			Tenant: tenant,
			Checks: []store.Check{{Key: key, Version: found[0].Version}},
			Puts:   []store.Put{record(key, strconv.Itoa(n))},
			Log:    lines(strconv.Itoa(n)),
		})
		if !errors.Is(err, store.ErrConflict) {
			return n, err
		}
	}
}

func number(r store.Record) int {
	n, _ := strconv.Atoi(string(r.Value)) // absent is zero
	return n
}

func racingChecks(s *subject) {
	s.race(8, func(s *subject, _ int) (err error) {
		for i := 0; i < 10 && err == nil; i++ {
			_, err = s.increment("acme", "n")
		}
		return err
	})
	equal(s, "the count", number(s.get("acme", "n")), 80)
	entries := s.entries("acme", 0, 99)
	equal(s, "log entries", len(entries), 80)
	for _, e := range entries {
		equal(s, "the log follows the commits", string(e.Line), strconv.FormatInt(e.Seq, 10))
	}
}

func racingSharedWriters(s *subject) {
	s.race(4, func(s *subject, worker int) error {
		key := pause + strconv.Itoa(worker/2)
		for range 5 {
			n, err := s.increment(store.Platform, key)
			if err != nil {
				return err
			}
			for _, tenant := range tenants() {
				found, err := s.db.Get(s.Context(), tenant, key)
				if err != nil {
					return err
				}
				if number(found[0]) < n {
					return fmt.Errorf("%s reads %s after %d was acknowledged", tenant, found[0].Value, n)
				}
			}
		}
		return nil
	})
	for _, tenant := range tenants() {
		equal(s, tenant+" in the end", number(s.get(tenant, pause+"0"))+number(s.get(tenant, pause+"1")), 20)
	}
}

func racingAdds(s *subject) {
	var admitted atomic.Int64
	s.race(8, func(s *subject, _ int) error {
		for range 10 {
			switch err := s.add(store.Add{Counter: "budget", Amount: 3, Until: store.Forever, Max: 100}); {
			case err == nil:
				admitted.Add(1)
			case !store.Refused(err):
				return err
			}
		}
		return nil
	})
	equal(s, "adds admitted", admitted.Load(), 33)
	equal(s, "the sum", s.sum("acme", "budget", s.now), 99)
}
