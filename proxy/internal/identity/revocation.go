package identity

import (
	"errors"
	"strings"
	"time"

	"countersign/proxy/internal/value/exactjson"
)

// Revocation says which tokens to revoke. It names either one token, together with the tokens
// exchanged from it, or all tokens of a task, a subject or an agent that were issued before the
// revocation.
type Revocation struct {
	Token   string `json:"token,omitempty"` // the token's id, not the token itself
	Task    string `json:"task,omitempty"`
	Subject string `json:"subject,omitempty"`
	Issuer  string `json:"issuer,omitempty"` // the issuer of Subject; empty means any issuer
	Agent   string `json:"agent,omitempty"`
}

// Check returns an error unless the revocation names exactly one token, task, subject or agent.
func (r Revocation) Check() error {
	named := 0
	for _, name := range []string{r.Token, r.Task, r.Subject, r.Agent} {
		if name != "" {
			named++
		}
	}
	switch {
	case named != 1 || (r.Issuer != "" && r.Subject == ""):
		return errors.New("name exactly one of token, task, subject and agent")
	case strings.HasPrefix(strings.TrimPrefix(r.Token, "Bearer "), "eyJ") && strings.Count(r.Token, ".") >= 2:
		return errors.New("give the token's id (its jti, or token_id in the audit log), not the token itself")
	case !isName(r.Token+r.Task+r.Subject+r.Agent, maxSubject) || len(r.Issuer) > maxSubject:
		return errors.New("a name must be at most 512 bytes of plain text; for a token, give its id, not the token itself")
	}
	return nil
}

// Key returns a short name for what is revoked.
func (r Revocation) Key() string { return exactjson.Key(r.Token, r.Task, r.Subject, r.Issuer, r.Agent) }

// Revocable returns every revocation that could apply to the principal. Each applies only if it was
// made at or after the time given for it, which is when the first token that it covers was issued.
// A revocation by token id applies whenever it was made.
func (p *Principal) Revocable() map[Revocation]time.Time {
	first := time.UnixMilli(p.Tokens[0].Issued)
	since := map[Revocation]time.Time{{Subject: p.Subject}: first, {Subject: p.Subject, Issuer: p.Issuer}: first}
	add := func(r Revocation, token Token) {
		if _, earlier := since[r]; !earlier {
			since[r] = time.UnixMilli(token.Issued)
		}
	}
	for _, token := range p.Tokens {
		since[Revocation{Token: token.ID}] = time.Time{}
		if token.Agent != "" {
			add(Revocation{Agent: token.Agent}, token)
		}
		if token.HasTask {
			add(Revocation{Task: p.TaskID()}, token)
		}
	}
	return since
}
