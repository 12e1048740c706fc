// Package backup writes a store's whole content to a file, and restores that file into a store of
// any kind.
//
// The file is JSON Lines: a header with the format's version, one line for each store.Item, and a
// last line with the SHA-256 of all the lines before it. Writing and restoring both stream the
// data. A file that was truncated or changed is never put into service.
package backup

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"countersign/proxy/internal/store"
)

const (
	format  = 1
	maxLine = 64 << 20
)

type header struct {
	Format      int       `json:"countersign_backup"`
	Environment string    `json:"environment"`
	Created     time.Time `json:"created"`
}

// Summary says when a backup was started, and how many record lines and log entries it has.
type Summary struct {
	Created time.Time
	Records int
	Entries int
}

func (s *Summary) count(item store.Item) {
	switch {
	case item.Record != nil:
		s.Records++
	case item.Entry != nil:
		s.Entries++
	}
}

// Write copies the state of an environment to w.
func Write(ctx context.Context, w io.Writer, from store.Portable, environment string) (summary Summary, err error) {
	buffered, digest := bufio.NewWriter(w), sha256.New()
	out := json.NewEncoder(io.MultiWriter(buffered, digest))
	summary.Created = time.Now().UTC()
	if err := out.Encode(header{format, environment, summary.Created}); err != nil {
		return summary, err
	}
	err = from.Export(ctx, func(item store.Item) error {
		summary.count(item)
		return out.Encode(toLine(item))
	})
	if err != nil {
		return summary, err
	}
	if err := out.Encode(line{SHA256: hex.EncodeToString(digest.Sum(nil))}); err != nil {
		return summary, err
	}
	return summary, buffered.Flush()
}

// Restore reads a backup of the same environment into an empty store.
func Restore(ctx context.Context, r io.Reader, into store.Portable, environment string) (summary Summary, err error) {
	// PowerShell's redirection writes UTF-16 with a byte order mark.
	in := &reader{lines: bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop))), digest: sha256.New()}
	in.lines.Buffer(nil, maxLine)
	var h header
	switch err := in.next(&h); {
	case in.lines.Err() != nil:
		return summary, err
	case err != nil || h.Format < 1:
		return summary, errors.New("this is not a backup made by `countersign state export`")
	case h.Format > format:
		return summary, fmt.Errorf("the backup has format %d, and this release reads up to %d; use a newer release", h.Format, format)
	case h.Environment != environment:
		return summary, fmt.Errorf("the backup was made in the environment %q, not %q", h.Environment, environment)
	}
	summary.Created = h.Created
	err = into.Import(ctx, func(yield func(store.Item, error) bool) {
		for {
			item, err := in.item()
			if errors.Is(err, io.EOF) || !yield(item, err) || err != nil {
				return
			}
			summary.count(item)
		}
	})
	return summary, err
}

type reader struct {
	lines  *bufio.Scanner
	number int
	digest hash.Hash // of the lines before the current one
}

// next decodes the next line. It first adds the previous line to the digest, so that the digest
// never includes the checksum line.
func (r *reader) next(into any) error {
	if r.number > 0 {
		r.digest.Write(r.lines.Bytes())
		r.digest.Write([]byte{'\n'})
	}
	r.number++
	if !r.lines.Scan() {
		if err := r.lines.Err(); err != nil {
			return fmt.Errorf("line %d of the backup: %w", r.number, err)
		}
		return fmt.Errorf("the backup was cut short after line %d", r.number-1)
	}
	if err := json.Unmarshal(r.lines.Bytes(), into); err != nil {
		return fmt.Errorf("line %d of the backup is damaged: %w", r.number, err)
	}
	return nil
}

// item returns the next item. It returns io.EOF only after a last line with the right checksum.
func (r *reader) item() (store.Item, error) {
	var l line
	if err := r.next(&l); err != nil {
		return store.Item{}, err
	}
	item, ok := l.item()
	switch {
	case ok:
		return item, nil
	case l.SHA256 == "":
		return item, fmt.Errorf("line %d of the backup is damaged: it is neither an item nor a checksum", r.number)
	case l.SHA256 != hex.EncodeToString(r.digest.Sum(nil)):
		return item, errors.New("the backup is damaged: its checksum does not match")
	}
	for r.lines.Scan() {
		if len(r.lines.Bytes()) > 0 {
			return item, fmt.Errorf("the backup has more data after its checksum on line %d", r.number)
		}
	}
	return item, io.EOF
}
