package verify

import (
	"bytes"
	"crypto/ed25519"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"countersign/proxy/internal/keys"
)

// Keys are public keys by their id.
type Keys map[string]ed25519.PublicKey

// ParseKeys returns the audit keys in a JSON Web Key Set. It skips other keys, such as those that
// sign tokens.
func ParseKeys(jwks []byte) (Keys, error) {
	var set struct {
		Keys []struct{ Kid, Crv, X string }
	}
	if json.Unmarshal(bytes.TrimPrefix(jwks, []byte("\ufeff")), &set) != nil {
		return nil, errors.New("it is not a JSON Web Key Set; `countersign keys public` prints one")
	}
	found := Keys{}
	for _, key := range set.Keys {
		if !strings.HasPrefix(key.Kid, string(keys.Audit)+"-") {
			continue
		}
		public, err := base64.RawURLEncoding.DecodeString(key.X)
		if err != nil || key.Crv != "Ed25519" || len(public) != ed25519.PublicKeySize {
			return nil, fmt.Errorf("the key %.64q is not an Ed25519 public key", key.Kid)
		}
		found[key.Kid] = public
	}
	if len(found) == 0 {
		return nil, errors.New("it has no public audit key; `countersign keys public` prints them")
	}
	return found, nil
}
