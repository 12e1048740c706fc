package packs_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"countersign/proxy/internal/test/gatewaytest"
	"countersign/proxy/internal/value/exactjson"
)

// medusaDir is the environment variable that names the folder in which testdata/medusa-shop
// installs Medusa. If a shop is already running there, the tests use it and leave it running.
const medusaDir = "COUNTERSIGN_TEST_MEDUSA"

// medusa is the URL, API key and folder of a real, running Medusa.
type medusa struct{ url, key, dir string }

func startMedusa(t *testing.T) medusa {
	gatewaytest.Slow(t)
	dir := os.Getenv(medusaDir)
	if dir == "" && os.Getenv("CI") != "true" {
		t.Skipf("skipped: installing Medusa takes minutes; set %s to a folder for it", medusaDir)
	}
	if dir == "" {
		dir = t.TempDir()
	}
	script := func(command string) string {
		var complaint strings.Builder
		cmd := exec.Command(filepath.Join(gatewaytest.Root(), "testdata", "medusa-shop"), command, dir)
		cmd.Stderr = &complaint
		output, err := cmd.Output()
		if err != nil {
			t.Fatalf("medusa-shop %s: %v\n%s", command, err, &complaint)
		}
		return string(output)
	}
	before, _ := os.ReadFile(filepath.Join(dir, "shop.env"))
	exports := script("up")
	if exports != string(before) {
		t.Cleanup(func() { script("down") })
	}
	found := regexp.MustCompile(`MEDUSA_URL=(\S+) MEDUSA_KEY=(\S+)`).FindStringSubmatch(exports)
	return medusa{found[1], found[2], dir}
}

// configure gives the gateway Medusa's API key and a long timeout, because on a busy machine a
// refund can take a minute.
func (m medusa) configure(w *gatewaytest.World) {
	w.Write("MEDUSA_API_KEY", m.key)
	w.Edit("countersign.yaml", "timeout: 30s", "timeout: 2m")
}

// admin calls Medusa directly, without the gateway. It returns a function that reads a dotted path
// in the reply.
func (m medusa) admin(t *testing.T, line, format string, args ...any) func(path string) any {
	t.Helper()
	method, path, _ := strings.Cut(line, " ")
	req, _ := http.NewRequestWithContext(t.Context(), method, m.url+path, strings.NewReader(fmt.Sprintf(format, args...)))
	req.SetBasicAuth(m.key, "")
	req.Header.Set("Content-Type", "application/json")
	reply, err := http.DefaultClient.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	data, _ := io.ReadAll(reply.Body)
	value, err := exactjson.Decode(data, exactjson.Generous)
	if err != nil || reply.StatusCode != http.StatusOK {
		t.Fatalf("%s: %d %s", line, reply.StatusCode, data)
	}
	return func(path string) any {
		found, _ := exactjson.Lookup(value, strings.Split(path, ".")...)
		return found
	}
}

type medusaOrder struct{ customer, id, payment string }

// order makes a new customer, and an order that was paid through the test bank.
func (m medusa) order(t *testing.T, currency, total string) medusaOrder {
	t.Helper()
	return m.orderPaidBy(t, "pp_bank_test", currency, total)
}

func (m medusa) orderPaidBy(t *testing.T, provider, currency, total string) medusaOrder {
	t.Helper()
	region := m.admin(t, "POST /admin/regions",
		`{"name": "Test", "currency_code": %q, "payment_providers": [%q]}`, currency, provider)("region.id")
	customer := m.admin(t, "POST /admin/customers", `{"email": "%s@example.test"}`, strings.ToLower(region.(string)))("customer.id")
	id := m.admin(t, "POST /admin/draft-orders",
		`{"region_id": %q, "customer_id": %q, "items": [{"title": "Mug", "quantity": 1, "unit_price": %s}]}`,
		region, customer, total)("draft_order.id").(string)
	m.admin(t, "POST /admin/draft-orders/"+id+"/convert-to-order", "{}")
	collection := m.admin(t, "POST /admin/payment-collections", `{"order_id": %q, "amount": %s}`, id, total)("payment_collection.id").(string)
	m.admin(t, "POST /admin/payment-collections/"+collection+"/mark-as-paid", `{"order_id": %q, "provider_id": %q}`, id, provider)
	payments := m.admin(t, "GET /admin/orders/"+id, "")("order.payment_collections").([]any)[0].(object)["payments"]
	return medusaOrder{customer.(string), id, payments.([]any)[0].(object)["id"].(string)}
}

// has fails the test unless Medusa shows exactly these refunds, and this order total after them.
func (m medusa) has(t *testing.T, o medusaOrder, total string, refunds ...string) {
	t.Helper()
	var got []string
	for _, r := range m.admin(t, "GET /admin/payments/"+o.payment, "")("payment.refunds").([]any) {
		got = append(got, string(r.(object)["amount"].(json.Number)))
	}
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(refunds))) {
		t.Fatalf("Medusa has the refunds %v, want %v", got, refunds)
	}
	order := m.admin(t, "GET /admin/orders/"+o.id, "")
	for path, want := range map[string]string{"total": total, "summary.transaction_total": total, "summary.pending_difference": "0"} {
		if got := order("order." + path); got != json.Number(want) {
			t.Errorf("the order's %s is %v, want %s", path, got, want)
		}
	}
}

// bank makes the test bank misbehave until the returned function is called: it "waits" or "fails".
func (m medusa) bank(t *testing.T, behaviour string) (end func()) {
	t.Helper()
	flag := filepath.Join(m.dir, "bank-"+behaviour)
	if err := os.WriteFile(flag, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	end = func() { _ = os.Remove(flag) }
	t.Cleanup(end)
	return end
}

// bankCalls returns how often Medusa has asked the test bank for a refund under an idempotency key.
func (m medusa) bankCalls(t *testing.T, key string) int {
	t.Helper()
	log, err := os.ReadFile(filepath.Join(m.dir, "bank.log"))
	if err != nil {
		t.Fatal(err)
	}
	return strings.Count(string(log), key+" ")
}
