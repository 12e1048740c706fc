package admin

import (
	"context"

	"countersign/proxy/internal/audit/auditlog"
	"countersign/proxy/internal/store"
	"countersign/proxy/internal/value/problem"
)

// Activity counts the allowed, held and refused calls of the last hours, up to
// trail.HoursKept, for operators and auditors. The oldest hour comes first.
func (s *Actor) Activity(ctx context.Context, hours int) ([]auditlog.Hour, error) {
	if _, err := s.Within("", Operator, Auditor); err != nil {
		return nil, err
	}
	return auditlog.Activity(ctx, s.service.Ledger, s.Reach(), hours)
}

// Audit prepares an export for an auditor: of the tenant that they name, or else
// of all that they reach. A position without a tenant is in the named tenant's
// log, or else in their own.
func (s *Actor) Audit(ctx context.Context, tenant string, after []string) (*auditlog.Export, error) {
	tenant, err := s.Within(tenant, Auditor)
	if err != nil {
		return nil, err
	}
	export, own := &auditlog.Export{Ledger: s.service.Ledger, Tenant: tenant}, tenant
	if tenant == store.Platform {
		export.Tenant, own = store.AnyTenant, s.Tenant
	}
	if export.After, err = auditlog.ParsePositions(after, own); err != nil {
		return nil, problem.New(problem.InvalidArguments, "In after, %v.", err)
	}
	if s.service.Sealer != nil {
		// The audit must be readable while the store cannot commit; verifying then
		// says what is unsealed.
		_ = s.service.Sealer.Seal(ctx)
	}
	return export, nil
}
