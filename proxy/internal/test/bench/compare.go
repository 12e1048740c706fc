//go:build linux

package main

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"text/tabwriter"
	"time"
)

const (
	// With this many users and refunds of one cent, no budget holds a refund.
	users      = 256
	smallSum   = "0.01"
	warmUpTime = time.Second
)

// compare measures reads and refunds on each side, and prints a table. The sides take turns within
// each round, so that other load on the machine affects them all alike.
func (b *bench) compare() error {
	if err := b.startShop(); err != nil {
		return err
	}
	var sides []*side
	for name := range strings.SplitSeq(b.sides, ",") {
		s, err := b.startSide(name)
		if err != nil {
			return err
		}
		sides = append(sides, s)
	}
	tokens := b.tokens(users, "acme")
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "%d cores, %d connections, medians of %d rounds of %s\n\n", runtime.NumCPU(), b.connections, b.rounds, b.duration)
	fmt.Fprintf(table, "calls\tside\ta second\tto %s\tCPU each\tp50\tp99\tpeak memory\n", sides[0].name)
	for _, w := range []workload{reads(tokens), refunds(tokens, smallSum, 201)} {
		results, err := b.alternate(sides, b.connections, func(*side) workload { return w })
		if err != nil {
			return err
		}
		for i, r := range results {
			fmt.Fprintf(table, "%s\t%s\t%.0f\t%.2f×\t%d µs\t%s\t%s\t%d MB\n",
				w.name, sides[i].name, r.rate, r.rate/results[0].rate, r.cpu.Microseconds(), millis(r.p50), millis(r.p99), r.peak/1e6)
		}
	}
	return table.Flush()
}

// alternate measures the sides in turn, round after round, and returns each side's medians. It
// begins with a warm-up round that is not counted.
func (b *bench) alternate(sides []*side, connections int, load func(*side) workload) ([]round, error) {
	rounds := make([][]round, len(sides))
	for n := range b.rounds + 1 {
		for i, s := range sides {
			w, duration := load(s), b.duration
			if n == 0 {
				duration = warmUpTime
			}
			r, err := b.measure(s, w, connections, duration)
			if err != nil {
				return nil, err
			}
			if n > 0 {
				progress("%s, %s, round %d: %.0f a second", w.name, s.name, n, r.rate)
				rounds[i] = append(rounds[i], r)
			}
		}
	}
	medians := make([]round, len(sides))
	for i := range sides {
		medians[i] = median(rounds[i])
	}
	return medians, nil
}

func millis(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1000) }
