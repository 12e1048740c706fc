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

// Query chooses decisions. Its zero fields choose all.
type Query struct {
	Tenant string
	Tool   string
	Since  time.Time
	ID     string // of a request or an operation
}

// Decisions yields the records of decisions that are still in the store, a tenant
// at a time, in bounded memory.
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
				after = log.Last // if the rest has been archived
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

// read returns nil for an entry that the query does not choose.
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
	case r.Event != audit.Decision, r.Time.Before(q.Since), q.Tool != "" && r.Tool != q.Tool, q.ID != "" && r.Request != q.ID && r.Operation != q.ID:
		return nil, nil
	}
	return r, nil
}

// Input returns what the rules of c, the version that decided, were given; or nil
// if the call was answered before them. Masked values stay masked.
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
		Environment: cmp.Or(r.Environment, environment), // older records have none
		Now:         r.Time,
		Stripped:    r.Stripped, TaskID: r.Task, Called: r.Called, Spend: r.Spend.Value(),
	})
}
