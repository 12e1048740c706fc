package auditlog_test

import (
	"slices"
	"strings"
	"testing"

	"countersign/proxy/internal/audit/auditlog"
	"countersign/proxy/internal/audit/verify"
	"countersign/proxy/internal/demo"
	"countersign/proxy/internal/identity"
	"countersign/proxy/internal/store"
	"countersign/proxy/internal/test/gatewaytest"
)

func verifyExport(t testing.TB, jwks []byte, export string) (*verify.Report, error) {
	t.Helper()
	keys, err := verify.ParseKeys(jwks)
	if err != nil {
		t.Fatal(err)
	}
	v := verify.New(keys)
	if err := v.Read(t.Context(), "export", strings.NewReader(export)); err != nil {
		return nil, err
	}
	return v.Finish()
}

// complete fails the test unless the export verifies with no gaps. It returns the export's tenants
// and its number of records.
func complete(t testing.TB, jwks []byte, export string) (tenants []string, records int64) {
	t.Helper()
	report, err := verifyExport(t, jwks, export)
	if err != nil {
		t.Fatal(err)
	}
	if gaps := report.Gaps(); len(gaps) > 0 {
		t.Fatal(gaps)
	}
	for _, log := range report.Logs {
		tenants, records = append(tenants, log.Tenant), records+log.Records
	}
	return tenants, records
}

func TestAuditorsReadWhatTheyReach(t *testing.T) {
	t.Parallel()
	g := gatewaytest.NewWorld(t).Start()
	jwks := g.Server.Ring.JWKS()
	g.Call(g.Token(demo.Alice), "GET /orders/O-1001", "").Is(200)
	g.Call(g.Token(demo.Gina), "GET /orders/O-1001", "").Is(403)
	g.Console(demo.Operator, "PUT /pauses/sending", "").Is(200)

	all := g.Console(demo.Operator, "GET /audit", "").Is(200)
	if tenants, records := complete(t, jwks, all.Body); !slices.Equal(tenants, []string{"", "acme", "globex"}) || records != 3 {
		t.Errorf("the platform's auditor got %d records of %q", records, tenants)
	}
	theirs := g.Login.ConsoleToken(demo.Gina, demo.TokenClaims{"roles": []string{"auditor"}})
	theirExport := g.Do(g.ConsoleURL, theirs, "GET /api/v1/audit?after=acme:0", "").Is(200).Body
	if tenants, _ := complete(t, jwks, theirExport); !slices.Equal(tenants, []string{"globex"}) {
		t.Errorf("a tenant's auditor got the logs of %q", tenants)
	}
	g.Do(g.ConsoleURL, theirs, "GET /api/v1/audit?tenant=acme", "").Refused(403, "denied", "other_tenant")
	g.Console(demo.Supervisor, "GET /audit", "").Refused(403, "denied", "missing_role")
	g.Do(g.ConsoleURL, g.Token(demo.Operator), "GET /api/v1/audit", "").Is(401)
	g.Console(demo.Operator, "GET /audit?after=yesterday", "").Refused(400, "invalid_arguments")

	g.Call(g.Token(demo.Alice), "GET /orders/O-1001", "").Is(200)
	rest := g.Console(demo.Operator, "GET /audit?after=1&after=globex:1&after=:1", "").Is(200).Body
	if !strings.HasPrefix(rest, `{"seq":2,`) || strings.Count(rest, "\n") != 2 {
		t.Errorf("after the first export comes %s", rest)
	}
	if _, records := complete(t, jwks, all.Body+rest); records != 4 {
		t.Errorf("together the exports have %d records", records)
	}
}

func TestActivityCountsEachCallOnce(t *testing.T) {
	t.Parallel()
	g := gatewaytest.NewWorld(t).Start()
	alice := g.Token(demo.Alice)
	g.Call(alice, "GET /orders/O-1001", "").Is(200)
	g.Call(g.Token(demo.Bob), "GET /orders/O-1001", "").Is(403)
	g.Call(g.Token(demo.Gina), "GET /orders/O-1001", "").Is(403)
	held := g.Refund(alice, "O-1002", "R-3", "1500").Is(202).Operation()
	g.Approve(demo.Supervisor, held).Is(200)
	g.Approve(demo.Supervisor2, held).Is(200)
	g.Await(alice, held, "succeeded")
	g.Refund(alice, "O-1002", "R-3", "1500").Is(201)
	gatewaytest.Eventually(t, "the sealer to catch up by itself", func() bool {
		checkpoints, _ := auditlog.Checkpoints(t.Context(), g.Server.Ledger, store.AnyTenant)
		return len(checkpoints) == 2 && checkpoints[0].Last == int64(len(g.Audit("acme")))
	})

	for tenant, want := range map[string]auditlog.Hour{"acme": {Allowed: 1, Held: 1, Refused: 2}, "globex": {Refused: 1}} {
		operator := &identity.Person{User: identity.User{Tenant: tenant}, Roles: []string{"operator"}}
		hours, err := g.Server.Admin.Actor(operator, "").Activity(t.Context(), 24)
		var got auditlog.Hour
		for _, hour := range hours {
			got.Allowed, got.Held, got.Refused = got.Allowed+hour.Allowed, got.Held+hour.Held, got.Refused+hour.Refused
		}
		if err != nil || len(hours) != 24 || got != want {
			t.Errorf("an operator in %s sees %+v in %d hours, %v; want %+v", tenant, got, len(hours), err, want)
		}
	}
	if _, err := g.Server.Admin.Actor(&identity.Person{User: identity.User{Tenant: "acme"}}, "").Activity(t.Context(), 24); err == nil {
		t.Error("a person without a role sees the activity")
	}
}
