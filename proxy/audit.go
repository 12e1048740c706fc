package proxy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"countersign/proxy/internal/admin"
	"countersign/proxy/internal/audit/auditlog"
	"countersign/proxy/internal/audit/verify"
	"countersign/proxy/internal/keys"
	"countersign/proxy/internal/store"
)

// sealPatience is how long an export waits for a running gateway's next seal.
const sealPatience = 15 * time.Second

// AuditFilter chooses records. Its zero fields choose all.
type AuditFilter = auditlog.Filter

// AuditSummary says what ExportAudit wrote.
type AuditSummary = auditlog.Summary

// AuditQuery says what to export.
type AuditQuery struct {
	Tenant   string   // "" for all
	After    []string // TENANT:NUMBER, or with a Tenant NUMBER
	Filter   AuditFilter
	Follow   bool                    // go on until the context ends
	Progress func(done, total int64) // in records; may be nil
}

// ExportAudit writes records and their seals as JSON Lines.
func ExportAudit(ctx context.Context, file string, q AuditQuery, w io.Writer) (summary AuditSummary, err error) {
	if err := q.Filter.Check(); err != nil {
		return summary, err
	}
	if q.Tenant == "" && slices.ContainsFunc(q.After, func(after string) bool { return !strings.Contains(after, ":") }) {
		return summary, errors.New("each tenant's records have their own numbers: name a tenant, or give a position as TENANT:NUMBER")
	}
	err = onLiveState(ctx, file, func(_ *admin.Service, actor *admin.Actor) error {
		export, err := actor.Audit(ctx, q.Tenant, q.After)
		if err != nil {
			return err
		}
		export.Filter, export.Progress, export.Patience = q.Filter, q.Progress, sealPatience
		defer func() { summary = export.Summary }()
		if q.Follow {
			return export.Follow(ctx, w)
		}
		return export.Run(ctx, w)
	})
	return summary, err
}

// AuditCheckpoints writes a tenant's latest signed checkpoint, or with "" each
// tenant's, as JSON Lines.
func AuditCheckpoints(ctx context.Context, file, tenant string, w io.Writer) error {
	return onLiveState(ctx, file, func(d *admin.Service, _ *admin.Actor) error {
		checkpoints, err := auditlog.Checkpoints(ctx, d.Ledger, orAny(tenant))
		if err == nil && len(checkpoints) == 0 {
			return errors.New("nothing has been sealed yet")
		}
		for _, checkpoint := range checkpoints {
			err = errors.Join(err, json.NewEncoder(w).Encode(checkpoint))
		}
		return err
	})
}

func orAny(tenant string) string {
	if tenant == "" {
		return store.AnyTenant
	}
	return tenant
}

// ArchiveAudit moves the records that were sealed before a time from the store
// to files under dir, and tells filed of each file. An empty tenant means all.
func ArchiveAudit(ctx context.Context, file, dir, tenant string, before time.Time, filed func(path string, records int64)) error {
	return onLiveState(ctx, file, func(d *admin.Service, _ *admin.Actor) error {
		if _, err := os.Stat(d.Config.Keys); err != nil { // opening would make new ones
			return fmt.Errorf("archiving verifies with the gateway's keys: %w", err)
		}
		ring, err := keys.Open(d.Config.Keys)
		if err != nil {
			return err
		}
		public, err := verify.ParseKeys(ring.JWKS())
		if err != nil {
			return err
		}
		return (&auditlog.Archive{Ledger: d.Ledger, Keys: public, Dir: dir, Before: before, Filed: filed}).Run(ctx, orAny(tenant))
	})
}

// AuditReport describes an export in which no fault was found. It is complete
// only if it has no Gaps.
type AuditReport = verify.Report

// AuditProof names the files to verify. It needs no operator's file.
type AuditProof struct {
	Files       []string // exports in order, folders of archives, or "-" for standard input
	Keys        string   // a JSON Web Key Set
	Checkpoints []string
	Progress    func(done, total int64) // in bytes, of which total may be 0; may be nil
}

// VerifyAudit checks exports offline. Its error names the first record that is
// not as it was sealed.
func VerifyAudit(ctx context.Context, p AuditProof) (*AuditReport, error) {
	jwks, err := os.ReadFile(p.Keys)
	if err != nil {
		return nil, err
	}
	public, err := verify.ParseKeys(jwks)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", p.Keys, err)
	}
	v := verify.New(public)
	if err := verify.ReadFiles(ctx, p.Checkpoints, v.Expect, nil); err != nil {
		return nil, err
	}
	if err := verify.ReadFiles(ctx, p.Files, v.Read, p.Progress); err != nil {
		return nil, err
	}
	return v.Finish()
}
