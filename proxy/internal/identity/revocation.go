package identity

import (
	"errors"
	"strings"
	"time"

	"countersign/proxy/internal/value/exactjson"
)

// Revocation names tokens: one with its descendants, or all those of a task, a
// subject or an agent that were issued before it.
type Revocation struct {
	Token   string `json:"token,omitempty"` // an id
	Task    string `json:"task,omitempty"`
	Subject string `json:"subject,omitempty"`
	Issuer  string `json:"issuer,omitempty"` // of Subject; left out, any
	Agent   string `json:"agent,omitempty"`
}

// Check reports a revocation that does not name exactly one thing.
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
		return errors.New("a token is named by its id (its jti, or token_id in the audit), not by itself")
	case !isName(r.Token+r.Task+r.Subject+r.Agent, maxSubject) || len(r.Issuer) > maxSubject:
		return errors.New("a name is at most 512 bytes of plain text; a token is named by its id, not by itself")
	}
	return nil
}

// Key returns a short name for what is revoked.
func (r Revocation) Key() string { return exactjson.Key(r.Token, r.Task, r.Subject, r.Issuer, r.Agent) }

// Revocable returns each revocation that would end the principal, with the
// moment from which it must date to do so.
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
