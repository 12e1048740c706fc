package identity

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

// The `typ` header tells the gateway's two kinds of JWT apart (RFC 8725, section 3.11). The
// Verifier accepts only the first as a token.
const (
	accessTokenType = "at+jwt"
	assertionType   = "JWT"
)

const assertionLife = time.Minute

// Purpose says for whom, and why, the gateway sends a request to an upstream.
type Purpose struct {
	Caller    *Principal
	Tool      string
	Operation string // set only for a write
	Approvers []User // the people who approved that write
}

// Assertion is what the gateway vouches for to another server.
type Assertion struct {
	Purpose
	Audience string

	// These tie the assertion to one request. They are empty when it is traded for a user's token.
	Method, URL, Body string
}

// Assert returns an assertion as a JWT that lives for a minute and verifies against the gateway's key set.
func (v *Verifier) Assert(a Assertion) (string, error) {
	now := v.now()
	values := jwt.MapClaims{
		"iss": v.name, "aud": a.Audience, "jti": rand.Text(), "iat": now.Unix(), "exp": now.Add(assertionLife).Unix(),
		"sub": a.Caller.Subject, "issuer": a.Caller.Issuer, "tenant": a.Caller.Tenant, "act": a.Caller.actors(),
	}
	if a.Method != "" {
		hash := sha256.Sum256([]byte(a.Body))
		values["tool"], values["method"], values["url"], values["body_sha256"] = a.Tool, a.Method, a.URL, hex.EncodeToString(hash[:])
	}
	if a.Operation != "" {
		values["operation_id"], values["approvers"] = a.Operation, append([]User{}, a.Approvers...)
	}
	return v.sign(assertionType, values)
}
