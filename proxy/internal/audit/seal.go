package audit

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"
)

// These events mark the lines of an export that are not records.
const (
	SealEvent   Event = "seal"
	FilterEvent Event = "filter"
)

// MaxSealed is the most records that one Seal covers.
const MaxSealed = 1000

// Hash is a SHA-256 sum, either of one record or of the hash chain up to a record.
type Hash [sha256.Size]byte

// Digest returns the hash of a record as it is stored.
func Digest(record []byte) Hash { return sha256.Sum256(record) }

// Then extends the chain that ends in h with the concatenated record digests, and returns the new
// hash.
func (h Hash) Then(digests []byte) Hash {
	var pair [2 * sha256.Size]byte
	for digest := range slices.Chunk(digests, sha256.Size) {
		copy(pair[copy(pair[:], h[:]):], digest)
		h = sha256.Sum256(pair[:])
	}
	return h
}

// MarshalText writes hexadecimal.
func (h Hash) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, h[:]), nil }

// UnmarshalText reads hexadecimal.
func (h *Hash) UnmarshalText(text []byte) error {
	if len(text) != hex.EncodedLen(len(h)) {
		return errors.New("a hash is 64 hexadecimal digits")
	}
	_, err := hex.Decode(h[:], text)
	return err
}

// Seal is a signature over the records First to Last of one tenant. Through Previous, it also
// covers all earlier records. A Seal without its Digests is a checkpoint. A checkpoint is small,
// still signed, and enough to show later that the log was not truncated or rewritten.
type Seal struct {
	Format    int       `json:"v"`
	Time      time.Time `json:"time"`
	Event     Event     `json:"event"`
	Tenant    string    `json:"tenant"`
	First     int64     `json:"first"`
	Last      int64     `json:"last"`
	Previous  Hash      `json:"previous"` // zero before record 1
	Hash      Hash      `json:"hash"`
	Key       string    `json:"kid"`
	Signature []byte    `json:"signature"`
	// Digests has the digest of each record, concatenated. With them, a verifier can name the
	// record that differs, and can check a record without its neighbours.
	Digests []byte `json:"digests,omitempty"`
}

// Next returns the unsigned seal that follows s. The zero Seal starts a chain.
func (s *Seal) Next(tenant string, digests []byte, now time.Time) *Seal {
	return &Seal{
		Format: Format, Time: now.UTC().Truncate(time.Millisecond), Event: SealEvent, Tenant: tenant,
		First: s.Last + 1, Last: s.Last + int64(len(digests)/sha256.Size),
		Previous: s.Hash, Hash: s.Hash.Then(digests), Digests: digests,
	}
}

// signed returns the bytes that the signature covers. The encoding is unambiguous, because Tenant,
// the only field with arbitrary text, comes last.
func (s *Seal) signed() []byte {
	return fmt.Appendf(nil, "countersign seal %d\n%s\n%d\n%d\n%x\n%x\n%s",
		s.Format, s.Time.Format(time.RFC3339Nano), s.First, s.Last, s.Previous[:], s.Hash[:], s.Tenant)
}

// Sign sets the Key and the Signature.
func (s *Seal) Sign(id string, key ed25519.PrivateKey) {
	s.Key, s.Signature = id, ed25519.Sign(key, s.signed())
}

// SignedBy reports whether the Signature is valid for the public key.
func (s *Seal) SignedBy(key ed25519.PublicKey) bool {
	return ed25519.Verify(key, s.signed(), s.Signature)
}

// Whole reports whether the Digests are complete and lead from Previous to the signed Hash.
func (s *Seal) Whole() bool {
	return int64(len(s.Digests)) == (s.Last-s.First+1)*sha256.Size && s.Previous.Then(s.Digests) == s.Hash
}

// DigestOf returns the digest of record seq. The seal must be Whole and cover that record.
func (s *Seal) DigestOf(seq int64) Hash { return Hash(s.Digests[(seq-s.First)*sha256.Size:]) }

// HashAt returns the chain's hash after record seq, which must be between First-1 and Last.
func (s *Seal) HashAt(seq int64) Hash {
	return s.Previous.Then(s.Digests[:(seq-s.First+1)*sha256.Size])
}

// Checkpoint returns the seal without its Digests.
func (s *Seal) Checkpoint() Seal {
	checkpoint := *s
	checkpoint.Digests = nil
	return checkpoint
}

// AppendSeq appends `{"seq":N,` to line. In an export, this replaces a record's opening brace.
func AppendSeq(line []byte, seq int64) []byte {
	return append(strconv.AppendInt(append(line, `{"seq":`...), seq, 10), ',')
}

// FilterNote is the line of an export that says that records after it may have been left out.
type FilterNote struct {
	Format  int               `json:"v"`
	Event   Event             `json:"event"`
	Filters map[string]string `json:"filters"`
}
