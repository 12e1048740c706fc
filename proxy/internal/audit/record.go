// Package audit is the gateway's account of what it decided and did.
//
// A Record is one line of JSON in its tenant's log. It is committed together
// with the change that it describes, and before any reply. It never holds a
// token, a credential or free text: those are left out or masked.
//
// A Seal chains and signs records. Package trail writes seals and exports;
// package proof checks them.
package audit

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"strings"
	"time"

	"countersign/proxy/internal/identity"
	"countersign/proxy/internal/value/exactjson"
	"countersign/proxy/internal/value/money"
)

// Format is the version of a Record.
const Format = 1

// Event says what a record is about.
type Event string

// The events.
const (
	Decision    Event = "decision"    // a call, or a queued operation decided again
	Token       Event = "token"       // an exchange
	Approval    Event = "approval"    // a person approved or rejected
	Send        Event = "send"        // a write was claimed, and leaves next
	Observation Event = "observation" // a reply, a lookup or a deadline showed something
	Change      Event = "change"      // an operation expired, was cancelled or was invalidated
	Operator    Event = "operator"    // a pause, a revocation, a pin, a resolution
	Webhook     Event = "webhook"     // a provider's event arrived
	Shadow      Event = "shadow"      // the policy that was not in force would have decided otherwise
)

// Events returns the name of each event.
func Events() []string {
	return []string{
		string(Decision), string(Token), string(Approval), string(Send), string(Observation),
		string(Change), string(Operator), string(Webhook), string(Shadow),
	}
}

// The verdicts of a Decision, Token or Approval.
const (
	Allow  = "allow"
	Hold   = "hold"
	Deny   = "deny"
	Repeat = "repeat" // answered with an earlier operation
)

// Recheck is the Action of a Decision about an operation that is already stored.
const Recheck = "recheck"

// Correction is the Action of an Observation in which a late sender overturns a failure.
const Correction = "correction"

// Record is one entry. Each event fills the fields that apply to it.
type Record struct {
	Format  int       `json:"v"`
	Time    time.Time `json:"time"` // when the rules were asked, if they were; otherwise that of the commit
	Event   Event     `json:"event"`
	Request string    `json:"request_id,omitempty"`
	Tenant  string    `json:"tenant"`

	// For whom an agent acted.
	Issuer      string   `json:"issuer,omitempty"`
	Subject     string   `json:"subject,omitempty"`
	Agents      []string `json:"agents,omitempty"`
	Token       string   `json:"token_id,omitempty"`
	ParentToken string   `json:"parent_token_id,omitempty"`
	Task        string   `json:"task,omitempty"`
	Scopes      []string `json:"scopes,omitempty"`

	// What a new token may do.
	Bounds  *identity.Task `json:"task_bounds,omitempty"`
	Expires time.Time      `json:"expires_at,omitzero"`

	// What was asked. Everything from Args to Environment is masked policy input.
	Tool        string              `json:"tool,omitempty"`
	Resources   map[string][]string `json:"resources,omitempty"`
	Amount      *money.Amount       `json:"amount,omitempty"`
	Args        exactjson.Object    `json:"args,omitzero"`
	Facts       exactjson.Object    `json:"facts,omitzero"`
	Stripped    []string            `json:"stripped,omitempty"`
	Roles       []string            `json:"roles,omitempty"`
	TokenClaims exactjson.Object    `json:"claims,omitempty"`
	Spend       *identity.Spend     `json:"spend,omitempty"`
	Called      []string            `json:"called,omitempty"`
	Environment string              `json:"environment,omitempty"`

	// What was decided, and truly why.
	Policy        string   `json:"policy_version,omitempty"`
	Verdict       string   `json:"decision,omitempty"`
	Code          string   `json:"code,omitempty"` // what the caller was told
	Grants        []string `json:"grants,omitempty"`
	AutoApprovals []string `json:"auto_approvals,omitempty"`
	Reasons       []string `json:"reasons,omitempty"`
	Detail        string   `json:"detail,omitempty"`
	UpstreamCalls int      `json:"upstream_calls,omitempty"`
	InForce       *Ruling  `json:"in_force,omitempty"` // what a Shadow differs from

	// The operation, as the record leaves it.
	Operation string          `json:"operation_id,omitempty"`
	Revision  int             `json:"revision,omitempty"`
	Digest    string          `json:"digest,omitempty"`
	State     string          `json:"state,omitempty"`
	Approvers []identity.User `json:"approvers,omitempty"`
	Status    int             `json:"upstream_status,omitempty"`
	Reference string          `json:"reference,omitempty"`

	// What a person did, and to what.
	Actor   *identity.User    `json:"actor,omitempty"`
	Action  string            `json:"action,omitempty"`
	Target  map[string]string `json:"target,omitempty"`
	Comment string            `json:"comment,omitempty"` // masked

	// Timings go to the log and the metrics, not to the store.
	Timings Timings `json:"-"`
}

// Ruling is what one policy version's rules say of a call, before any budget or approval.
type Ruling struct {
	Policy  string   `json:"policy_version"`
	Verdict string   `json:"decision"`
	Reasons []string `json:"reasons,omitempty"`
}

// Timings say where a decision spent its time.
type Timings struct {
	Policy   time.Duration
	Upstream time.Duration
}

// About starts a record of something that an agent did for a user.
func About(event Event, p *identity.Principal) *Record {
	r := &Record{Event: event, Tenant: p.Tenant, Issuer: p.Issuer, Subject: p.Subject, Agents: p.Agents(), Token: p.Token().ID, Task: p.TaskID()}
	if n := len(p.Tokens); n > 1 {
		r.ParentToken = p.Tokens[n-2].ID
	}
	return r
}

const maskPrefix = "masked:"

// Masker replaces values by a keyed hash. Equal values look alike, and without
// the key nobody can test a guess.
type Masker struct{ Key []byte }

// Mask returns what stands for a value in the audit.
func (m Masker) Mask(value any) string {
	mac := hmac.New(sha256.New, m.Key)
	mac.Write(exactjson.Canonical(value))
	return maskPrefix + hex.EncodeToString(mac.Sum(nil)[:12])
}

// IsMasked reports whether a value in a record stands for another.
func IsMasked(value any) bool {
	text, _ := value.(string)
	return strings.HasPrefix(text, maskPrefix)
}
