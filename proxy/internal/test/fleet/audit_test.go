package fleet

import (
	"strings"

	"countersign/proxy/internal/test/gatewaytest"
)

// verifiedAudit waits until the running gateways have sealed the whole audit log. It then checks
// that the log's export verifies with only the public keys, and returns the export.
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
