// Package auditlog looks after the audit logs in the store: it seals them, exports
// them and moves them to archives.
//
// Each tenant's log has its own hash chain, so sealing needs no order among
// tenants. A seal is stored in one commit that compares the chain's head, so any
// number of replicas may seal at once: one wins, and the others' work is dropped.
// Records are handled as bytes, and are decoded only to filter an export.
package auditlog

import (
	"context"
	"fmt"
	"math"

	"countersign/proxy/internal/audit"
	"countersign/proxy/internal/ledger"
	"countersign/proxy/internal/store"
)

const (
	headKey     = "audit/head"
	archivedKey = "audit/archived" // the number of the last record that is in an archive
	headList    = "audit/heads"
	sealList    = "audit/seals"

	sealPage = 64
)

// head is where a tenant's chain has got to.
type head struct {
	Seal  audit.Seal `json:"seal"` // a checkpoint
	Hours []Hour     `json:"hours,omitempty"`
}

// heads returns the heads of one tenant or of store.AnyTenant, if they have any.
func heads(ctx context.Context, l *ledger.Ledger, tenant string) ([]*ledger.Doc[head], error) {
	return ledger.List[head](ctx, l, store.Query{Tenant: tenant, List: headList, Limit: math.MaxInt32})
}

// Checkpoints returns the latest of one tenant, or of each with store.AnyTenant.
func Checkpoints(ctx context.Context, l *ledger.Ledger, tenant string) ([]audit.Seal, error) {
	docs, err := heads(ctx, l, tenant)
	if err != nil {
		return nil, err
	}
	checkpoints := make([]audit.Seal, len(docs))
	for i, doc := range docs {
		checkpoints[len(docs)-1-i] = doc.Value.Seal
	}
	return checkpoints, nil
}

// sealKey counts down, because a list is read from its greatest key.
func sealKey(last int64) string { return fmt.Sprintf("audit/seal/%019d", math.MaxInt64-last) }

// sealsAfter returns a page of the seals that cover records after one, in order.
func sealsAfter(ctx context.Context, l *ledger.Ledger, tenant string, after int64) ([]*ledger.Doc[audit.Seal], error) {
	return ledger.List[audit.Seal](ctx, l, store.Query{Tenant: tenant, List: sealList, From: sealKey(after + 1), Limit: sealPage})
}
