package fleet

import (
	"strings"

	"countersign/proxy/internal/test/gatewaytest"
)

// verifiedAudit waits until running gateways have sealed the whole audit, and
// returns its export once that verifies with the public keys alone.
func verifiedAudit(w *gatewaytest.World) (export string) {
	w.T.Helper()
	gatewaytest.Eventually(w.T, "the audit to be sealed", func() bool {
		export = run(w, "audit", "export")
		return !strings.Contains(export, "not sealed yet")
	})
	w.Write("audit.jsonl", export)
	w.Write("public.json", run(w, "keys", "public"))
	run(w, "audit", "verify", "audit.jsonl", "--keys", "public.json")
	return export
}
