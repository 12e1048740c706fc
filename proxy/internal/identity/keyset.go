package identity

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"

	"github.com/MicahParks/jwkset"
	"github.com/MicahParks/keyfunc/v3"
	"github.com/golang-jwt/jwt/v5"

	"countersign/proxy/internal/config"
	"countersign/proxy/internal/value/yamlfile"
)

// keySet is an issuer's public keys at one moment.
type keySet struct {
	find    jwt.Keyfunc
	skipped []string // why each of the keys that cannot be used was left out
	empty   bool
}

var errNoUsableKey = errors.New("the key set holds no key that can be used")

// parseKeys skips the keys that it does not understand (RFC 7517, section 5). A set
// with nothing else is still a set: its issuer has withdrawn the keys that it had.
func parseKeys(data []byte) (*keySet, error) {
	var published struct {
		Keys []json.RawMessage `json:"keys"`
	}
	if err := json.Unmarshal(yamlfile.Text(data), &published); err != nil || published.Keys == nil {
		return nil, errors.Join(errors.New(`not a JSON Web Key Set, which has a list named "keys"`), err)
	}
	set, storage := &keySet{}, jwkset.NewMemoryStorage()
	for i, raw := range published.Keys {
		key, err := jwkset.NewJWKFromRawJSON(raw, jwkset.JWKMarshalOptions{Private: true}, jwkset.JWKValidateOptions{SkipAll: true})
		if err == nil {
			err = storage.KeyWrite(context.Background(), key)
		}
		if err != nil {
			set.skipped = append(set.skipped, fmt.Sprintf("key %d: %v", i+1, err))
		}
	}
	keys, err := keyfunc.New(keyfunc.Options{Storage: storage})
	if err != nil {
		return nil, err
	}
	set.find, set.empty = keys.Keyfunc, len(set.skipped) == len(published.Keys)
	return set, nil
}

// keySource follows an issuer's keys as they change.
type keySource interface {
	// current returns the last good set, or nil, and why the latest reading failed. It does not wait.
	current() (*keySet, error)
	// refresh is for a token that the current set cannot verify. It may wait for the issuer.
	refresh()
}

// fileKeys follows a file. A broken edit leaves the last good keys.
type fileKeys struct{ file *config.Watched[*keySet] }

func (f fileKeys) current() (*keySet, error) { return f.file.Get() }
func (fileKeys) refresh()                    {}

// errNoKeys means that a token could not be judged, not that it is bad.
var errNoKeys = errors.New("the issuer's keys are not available")

// issuerKeys are one issuer's keys. They log each change in how reading them goes.
type issuerKeys struct {
	source keySource
	log    *slog.Logger
	logged atomic.Pointer[keyState]
}

type keyState struct{ failure, skipped string }

func (k *issuerKeys) current() (*keySet, error) {
	set, err := k.source.current()
	var state keyState
	if set != nil {
		state.skipped = strings.Join(set.skipped, "; ")
	}
	if err == nil && set != nil && set.empty {
		err = errNoUsableKey
	}
	if err != nil {
		state.failure = err.Error()
	}
	if was := k.logged.Load(); *was != state && k.logged.CompareAndSwap(was, new(state)) {
		k.report(*was, state)
	}
	return set, err
}

func (k *issuerKeys) report(was, now keyState) {
	if now.skipped != was.skipped && now.skipped != "" {
		k.log.Warn("some of an issuer's keys are of a kind that is not supported, and are skipped", "keys", now.skipped)
	}
	switch {
	case now.failure == was.failure:
	case now.failure == "":
		k.log.Info("an issuer's keys can be read again")
	default:
		k.log.Error("an issuer's keys could not be refreshed; any that were read before go on verifying", "error", now.failure)
	}
}

// find returns a token's key, and a function that reports whether the issuer's keys are still the same.
func (k *issuerKeys) find(token *jwt.Token) (key any, unchanged func() bool, err error) {
	set, _ := k.current()
	if set != nil {
		key, err = set.find(token)
	}
	if set == nil || err != nil {
		k.source.refresh()
		if set, err = k.current(); set == nil {
			return nil, nil, fmt.Errorf("%w: %w", errNoKeys, err)
		}
		key, err = set.find(token)
	}
	return key, func() bool { now, _ := k.current(); return now == set }, err
}

// KeyFailures says of each issuer whether the latest reading of its keys has failed.
func (v *Verifier) KeyFailures() map[string]bool {
	failing := map[string]bool{}
	for issuer, keys := range v.keys {
		_, err := keys.current()
		failing[issuer] = err != nil
	}
	return failing
}
