package verify

import (
	"errors"
	"fmt"
	"slices"

	"countersign/proxy/internal/audit"
)

// maxWaiting leaves room to tell what was added among one seal's records.
const maxWaiting = 2 * audit.MaxSealed

type record struct {
	seq    int64
	digest audit.Hash
	at     Place
}

// chain is one tenant's log, as far as it has been read.
type chain struct {
	Log
	waiting  []record // the first of those that are Unsealed
	expected []audit.Seal
}

func (c *chain) add(r record) {
	if c.Unsealed++; len(c.waiting) < maxWaiting {
		c.waiting = append(c.waiting, r)
	}
}

func (c *chain) fault(at Place, seq int64, kind Kind, format string, args ...any) *Fault {
	return &Fault{Place: at, Tenant: c.Tenant, Seq: seq, Kind: kind, Detail: fmt.Sprintf(format, args...)}
}

// close holds the waiting records, the chain so far and the checkpoints to a seal.
func (c *chain) close(seal *audit.Seal, at Place, filtered bool) error {
	compare := c.compare
	if filtered {
		compare = c.compareSome
	}
	if err := c.link(seal, at, filtered); err != nil {
		return err
	}
	if err := compare(seal, at); err != nil {
		return err
	}
	if c.Last == 0 {
		c.First, c.Rooted = seal.First, seal.First == 1
	}
	for _, checkpoint := range c.expected {
		if checkpoint.Last < seal.First-1 || checkpoint.Last > seal.Last {
			continue
		}
		if seal.HashAt(checkpoint.Last) != checkpoint.Hash {
			return c.fault(at, checkpoint.Last, Rewritten, "the checkpoint and this seal are both signed, and they disagree")
		}
		c.Checkpoint, c.Rooted = max(c.Checkpoint, checkpoint.Last), c.Rooted || checkpoint.Last == c.First-1
	}
	c.Last, c.Hash, c.SealedAt = seal.Last, seal.Hash, seal.Time
	c.Records, c.Unsealed, c.waiting = c.Records+c.Unsealed, 0, nil
	return nil
}

func (c *chain) link(seal *audit.Seal, at Place, filtered bool) error {
	switch {
	case len(c.waiting) > 0 && c.waiting[0].seq > c.Last && c.waiting[0].seq < seal.First:
		return c.fault(c.waiting[0].at, c.waiting[0].seq, Unsealed, "the next seal begins at record %d", seal.First)
	case seal.First <= c.Last:
		return c.fault(at, seal.First, Reordered, "it comes with its seal after record %d, or a second time", c.Last)
	case c.Last == 0:
	case seal.First > c.Last+1 && !filtered:
		return c.fault(at, c.Last+1, Removed, "it is not in its place, nor is its seal; the next is record %d", seal.First)
	case seal.First == c.Last+1 && seal.Previous != c.Hash:
		return c.fault(at, seal.First, Rewritten, "its seal does not go on from the one before")
	}
	return nil
}

// covers reports whether a seal has a record's digest anywhere.
func covers(seal *audit.Seal, r record) bool {
	for seq := seal.First; seq <= seal.Last; seq++ {
		if seal.DigestOf(seq) == r.digest {
			return true
		}
	}
	return false
}

// compare requires the waiting records to be exactly the seal's.
func (c *chain) compare(seal *audit.Seal, at Place) error {
	for i := 0; ; i++ {
		seq := seal.First + int64(i)
		switch {
		case seq > seal.Last && i == len(c.waiting):
			return nil
		case seq > seal.Last && c.waiting[i].seq > seal.Last+1:
			return c.fault(c.waiting[i].at, c.waiting[i].seq, Added, "no seal covers it here; it is new, or was moved from further on")
		case seq > seal.Last:
			return c.fault(c.waiting[i].at, c.waiting[i].seq, Added, "")
		case i == len(c.waiting):
			return c.removed(at, seq, seal)
		case c.waiting[i].seq != seq || c.waiting[i].digest != seal.DigestOf(seq):
			return c.diagnose(seal, seq, c.waiting[i], c.waiting[i+1:])
		}
	}
}

// diagnose says why a record is not the one that belongs in its place.
func (c *chain) diagnose(seal *audit.Seal, seq int64, got record, later []record) error {
	want := seal.DigestOf(seq)
	follows := slices.ContainsFunc(later, func(r record) bool { return r.digest == want })
	switch {
	case got.digest == want:
		return c.fault(got.at, seq, Changed, "it has the number %d here", got.seq)
	case follows && got.seq >= seq && covers(seal, got):
		return c.fault(got.at, seq, Reordered, "another record stands in its place")
	case follows:
		return c.fault(got.at, got.seq, Added, "")
	case got.seq == seq && !covers(seal, got):
		return c.fault(got.at, seq, Changed, "")
	}
	return c.removed(got.at, seq, seal)
}

func (c *chain) removed(at Place, seq int64, seal *audit.Seal) error {
	fault := c.fault(at, seq, Removed, "")
	fault.missing = seal.DigestOf(seq)
	return fault
}

// compareSome requires the waiting records to be some of the seal's, in order.
func (c *chain) compareSome(seal *audit.Seal, _ Place) error {
	previous := seal.First - 1
	for _, r := range c.waiting {
		switch {
		case r.seq < seal.First || r.seq > seal.Last || r.seq == previous:
			return c.fault(r.at, r.seq, Added, "")
		case r.digest != seal.DigestOf(r.seq):
			return c.fault(r.at, r.seq, Changed, "")
		case r.seq < previous:
			return c.fault(r.at, r.seq, Reordered, "it comes after record %d", previous)
		}
		previous = r.seq
	}
	return nil
}

// end holds what is left to the checkpoints.
func (c *chain) end(filtered bool) error {
	if len(c.waiting) > 0 && c.waiting[0].seq <= c.Last {
		return c.fault(c.waiting[0].at, c.waiting[0].seq, Added, "it comes after the seal of that number")
	}
	for _, checkpoint := range c.expected {
		switch {
		case filtered:
			return errors.New("a filtered export cannot be held to a checkpoint")
		case checkpoint.Last > c.Last && c.Unsealed > 0:
			return c.fault(c.waiting[0].at, c.Last+1, Unsealed, "the tail was cut off, for the checkpoint reaches record %d", checkpoint.Last)
		case c.Last == 0 && c.Unsealed == 0:
			return c.fault(Place{}, 1, CutOff, "the checkpoint reaches record %d, and this log is not here; if the export goes on from an earlier one, name that file first", checkpoint.Last)
		case checkpoint.Last > c.Last:
			return c.fault(Place{}, c.Last+1, CutOff, "the checkpoint reaches record %d", checkpoint.Last)
		}
	}
	return nil
}
