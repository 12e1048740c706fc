package main

import (
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/term"
)

const progressInterval = 200 * time.Millisecond

// progress shows a one-line progress meter on standard error, if that is a terminal.
type progress struct {
	doing, unit string
	scale       int64
	terminal    bool
	next        time.Time
	shown       bool
}

func newProgress(doing, unit string, scale int64) *progress {
	return &progress{doing: doing, unit: unit, scale: scale, terminal: isTerminal(os.Stderr), next: time.Now().Add(progressInterval)}
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

func (p *progress) show(done, total int64) {
	if !p.terminal || time.Now().Before(p.next) {
		return
	}
	p.next, p.shown = time.Now().Add(progressInterval), true
	if total < done || total == 0 {
		fmt.Fprintf(os.Stderr, "\r%s: %d %s\x1b[K", p.doing, done/p.scale, p.unit)
	} else {
		fmt.Fprintf(os.Stderr, "\r%s: %d of %d %s (%d%%)\x1b[K", p.doing, done/p.scale, total/p.scale, p.unit, 100*done/total)
	}
}

func (p *progress) clear() {
	if p.shown {
		fmt.Fprint(os.Stderr, "\r\x1b[K")
	}
}
