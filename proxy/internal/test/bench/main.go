//go:build linux

// Command bench measures the gateway beside nginx with an OPA server, in one run
// on loopback. Run it from the repository's root:
//
//	go run ./proxy/internal/test/bench            # against the peer
//	go run ./proxy/internal/test/bench -growth    # at two sizes of state
//
// It needs nginx with its JavaScript module, and redis-server. It builds the
// gateway, and the version of OPA that the gateway embeds.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

type settings struct {
	connections int
	rounds      int
	duration    time.Duration
	sides       string
	program     string
	operations  int
}

func main() {
	var s settings
	flag.IntVar(&s.connections, "connections", 32, "calls under way at once")
	flag.IntVar(&s.rounds, "rounds", 3, "rounds, of which the median is shown")
	flag.DurationVar(&s.duration, "duration", 8*time.Second, "length of one round")
	flag.StringVar(&s.sides, "sides", "peer,sqlite,redis", "what to measure")
	flag.StringVar(&s.program, "program", "", "a countersign to measure, in place of building this checkout")
	flag.IntVar(&s.operations, "operations", 1_000_000, "with -growth: past operations at the larger size")
	growth := flag.Bool("growth", false, "measure a large state and a tenth of it, and not the peer")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	b, err := newBench(ctx, s)
	if err == nil && *growth {
		err = b.growth()
	} else if err == nil {
		err = b.compare()
	}
	b.close()
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func progress(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }
