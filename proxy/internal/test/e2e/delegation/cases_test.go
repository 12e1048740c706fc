package delegation_test

import (
	"fmt"
	"strings"
	"testing"

	"countersign/proxy/internal/demo"
	"countersign/proxy/internal/test/gatewaytest"
	"countersign/proxy/internal/value/exactjson"
)

func TestAClerkWorksOnOneTicketAndConfirmsTheRefund(t *testing.T) {
	g := newPatientWorld(t).Start()
	on := func(ticket, order string) string {
		resources := fmt.Sprintf(`"resources": {"ticket": [%q], "order": [%q]}`, ticket, order)
		return delegate(g, bot, g.Login.Token(demo.Clerk), task(ticket, resources))
	}
	refund := func(token, order, amount string) *reply {
		return g.Call(token, "POST /tickets/T-1024/refund", fmt.Sprintf(`{"order_id": %q, "amount": %s}`, order, amount))
	}
	token := on("T-1024", "O-2001")
	if message := g.Call(token, "GET /tickets/T-1024", "").Is(200).Text("message"); !strings.Contains(message, "O-1002") {
		t.Fatalf("the ticket names no other order: %s", message)
	}
	unexplained(g, g.Call(token, "GET /orders/O-1002", ""), "outside_task")
	unexplained(g, refund(token, "O-1002", "2400"), "outside_task")
	g.Call(on("T-1025", "O-1002"), "GET /orders/O-1002", "").Is(200)
	unexplained(g, g.Call(g.Token(demo.Clerk), "GET /orders/O-1002", ""), "no_grant")

	id := held(g, refund(token, "O-2001", "30"), "not_auto_approved")
	digest := stateOf(g, id).Text("digest")
	for _, other := range []string{demo.Supervisor, demo.Bob} {
		if r := g.Console(other, "POST /operations/"+id+"/approve", fmt.Sprintf(`{"digest": %q}`, digest)); r.Status != 403 && r.Status != 404 {
			t.Errorf("%s confirmed the clerk's refund: %s", other, r)
		}
	}
	wantWrites(g, 0)
	g.Approve(demo.Clerk, id).Is(200)
	g.Await(token, id, "succeeded")
	if got := g.Shop.Refunds(""); len(got) != 1 || got[0].Order != "O-2001" || got[0].Amount != 30_00 || got[0].RequestedBy != demo.Clerk {
		t.Errorf("the shop's refunds are %+v", got)
	}
}

func TestTheGatewayComputesAProposedRefund(t *testing.T) {
	g := newPatientWorld(t).Start()
	propose := func(items, more string) *reply {
		return g.Call(g.Token(demo.Alice), "POST /orders/O-1004/refund-proposals", `{"reason": "damaged", "items": [`+items+`]`+more+`}`)
	}
	item := func(sku string, quantity int) string {
		return fmt.Sprintf(`{"sku": %q, "quantity": %d}`, sku, quantity)
	}

	// Three cups at 10.00 and a teapot at 90.00 were sold for 100.00.
	r := propose(item("CUP", 1), `, "amount": 100`).Is(201).Has("amount", "8.33")
	if got := r.Header.Get("Countersign-Stripped"); got != "amount" {
		t.Errorf("stripped: %q", got)
	}
	for _, tooMuch := range []string{item("CUP", 3), item("CUP", 2) + "," + item("CUP", 1), item("CUP", 1) + "," + item("YACHT", 1)} {
		propose(tooMuch, "").Refused(403, "denied", "items_not_refundable")
	}
	propose(item("YACHT", 1), "").Refused(400, "invalid_arguments")
	propose(item("CUP", 2), "").Is(201).Has("amount", "16.67")
	propose(item("TEAPOT", 1), "").Is(201).Has("amount", "75.00")
	wantWrites(g, 3)
	r = g.Call(g.Token(demo.Bob), "POST /orders/O-1004/refund-proposals", `{"reason": "damaged", "items": [`+item("YACHT", 1)+`]}`)
	unexplained(g, r, "invalid_amount")
}

func TestAnExportIsAllOrNothing(t *testing.T) {
	g := newPatientWorld(t).Start()
	var ids []string
	for i := range 101 {
		ids = append(ids, fmt.Sprint("O-", 7000+i))
		g.Shop.PutOrder(demo.Order{ID: ids[i], Customer: "C-1", Email: "alice@example.com", Total: 1_00})
	}
	exportAs := func(token, from, more string, ids ...string) *reply {
		body := fmt.Sprintf(`{"order_ids": %s, "from": %q, "to": "2026-03-31"%s}`, exactjson.Encode(exactjson.Strings(ids)), from, more)
		return g.Call(token, "POST /exports", body)
	}
	export := func(from, more string, ids ...string) *reply {
		return exportAs(g.Token(demo.Alice), from, more, ids...)
	}
	const quarter = "2026-01-01"

	export(quarter, "", ids...).Refused(400, "invalid_arguments")
	export(quarter, "").Refused(400, "invalid_arguments")
	export(quarter, `, "export_all": true`, ids[0]).Refused(400, "invalid_arguments")
	export("2026-02-30", "", ids[0]).Refused(400, "invalid_arguments")
	narrow := delegate(g, bot, g.Login.Token(demo.Alice), task("T-1", `"resources": {"order": ["O-7000"]}`))
	unexplained(g, exportAs(narrow, quarter, "", ids[:2]...), "outside_task")
	if got := g.Shop.Requests(); len(got) != 0 {
		t.Fatalf("the shop received %s", got)
	}

	for foreign, reason := range map[string]string{"O-2001": "no_grant", "O-4001": "no_grant", "O-3001": "not_found", "O-9": "not_found"} {
		unexplained(g, export(quarter, "", append(ids[:99:99], foreign)...), reason)
	}
	export("2025-03-31", "", ids[0]).Refused(403, "denied", "range_too_long")
	export("2026-03-03", "", ids[0]).Refused(403, "denied", "order_outside_range")
	for _, request := range g.Shop.Requests() {
		if request.Path == "/orders" {
			t.Fatalf("a refused export was fetched: %s", request)
		}
	}

	r := export(quarter, "", ids[:100]...).Is(200)
	if got := len(r.Get("orders").([]any)); got != 100 || strings.Contains(r.Body, "@example.com") {
		t.Errorf("exported %d orders: %.300s", got, r)
	}
}

func TestAListIsOnlyPassedOnIfTheShopAppliedItsFilter(t *testing.T) {
	g := newPatientWorld(t).Start()
	if r := g.Call(g.Token(demo.Gina), "GET /orders", "").Is(200); len(r.Get("orders").([]any)) != 1 || !strings.Contains(r.Body, "O-3001") {
		t.Errorf("Gina's orders are %s", r)
	}
	unexplained(g, g.Call(g.Token(demo.Gina), "GET /orders?customer_id=C-2", ""), "pinned_mismatch")

	g = gatewaytest.NewWorld(t, gatewaytest.Options{Policy: "policies/demo", Shop: demo.Options{IgnoreFilters: true}}).Start()
	for line, body := range map[string]string{
		"GET /orders":   "",
		"POST /exports": `{"order_ids": ["O-3001"], "from": "2026-03-01", "to": "2026-03-31"}`,
	} {
		if r := g.Call(g.Token(demo.Gina), line, body).Refused(502, "upstream_unavailable"); strings.Contains(r.Body, "O-1001") {
			t.Errorf("the refusal contains an order: %s", r)
		}
	}
}
