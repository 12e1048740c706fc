package replay

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"iter"
	"time"

	"countersign/proxy/internal/audit"
	"countersign/proxy/internal/identity"
	"countersign/proxy/internal/ledger"
	"countersign/proxy/internal/policy/catalog"
	"countersign/proxy/internal/store"
	"countersign/proxy/internal/value/exactjson"
)

const pageSize = 1000

// Query selects decisions. A field with its zero value matches every decision.
type Query struct {
	Tenant string
	Tool   string
	Since  time.Time
	ID     string // the id of a request or an operation
}

// Decisions yields the decision records that match q and are still in the store, one tenant after
// another. It reads them in pages, so its memory use is bounded.
func Decisions(ctx context.Context, l *ledger.Ledger, q Query) iter.Seq2[*audit.Record, error] {
	return func(yield func(*audit.Record, error) bool) {
		logs, err := l.AuditLogs(ctx, q.Since)
		if err != nil {
			yield(nil, err)
			return
		}
		for _, log := range logs {
			for after := int64(0); after < log.Last && (q.Tenant == "" || q.Tenant == log.Tenant); {
				entries, err := l.ReadAudit(ctx, log.Tenant, after, pageSize)
				if err != nil {
					yield(nil, err)
					return
				}
				after = log.Last // ends the loop if the page is empty, because the rest was archived
				for _, entry := range entries {
					after = entry.Seq
					if r, err := q.read(entry); (r != nil || err != nil) && !yield(r, err) {
						return
					}
				}
			}
		}
	}
}

// read decodes an entry. It returns nil if the entry is not a decision that matches the query.
func (q Query) read(entry store.Entry) (*audit.Record, error) {
	if !bytes.Contains(entry.Line, []byte(q.ID)) {
		return nil, nil
	}
	r := &audit.Record{}
	if err := exactjson.Unmarshal(entry.Line, r); err != nil {
		return nil, fmt.Errorf("audit record %d: %w", entry.Seq, err)
	}
	switch {
	case r.Format > audit.Format:
		return nil, fmt.Errorf("audit record %d has format %d; use a newer release", entry.Seq, r.Format)
	case r.Event != audit.Decision, r.Time.Before(q.Since), q.Tool != "" && r.Tool != q.Tool,
		q.ID != "" && r.Request != q.ID && r.Operation != q.ID:
		return nil, nil
	}
	return r, nil
}

// Input rebuilds the input that the rules were given for a recorded call. The catalog c must be the
// policy version that decided the call. Input returns nil if the call was answered before the rules
// were evaluated. Masked values stay masked.
func Input(r *audit.Record, c *catalog.Catalog, environment string) exactjson.Object {
	tool := c.Tools[r.Tool]
	if tool == nil || r.Facts == nil || len(r.Facts) < len(tool.Loads) || (tool.Amount != nil && r.Amount == nil) || len(r.Agents) == 0 {
		return nil
	}
	caller := identity.Principal{
		User:  identity.User{Issuer: r.Issuer, Subject: r.Subject, Tenant: r.Tenant},
		Roles: r.Roles, Scopes: r.Scopes, TokenClaims: r.TokenClaims, Tokens: []identity.Token{{Agent: r.Agents[len(r.Agents)-1]}},
	}
	roots := exactjson.Object{"args": r.Args, "facts": r.Facts, "principal": caller.Value()}
	if r.Amount != nil {
		roots["amount"] = catalog.AmountValue(r.Amount)
	}
	return tool.Input(roots, catalog.Circumstances{
		Environment: cmp.Or(r.Environment, environment), // older records have no environment
		Now:         r.Time,
		Stripped:    r.Stripped, TaskID: r.Task, Called: r.Called, Spend: r.Spend.Value(),
	})
}
