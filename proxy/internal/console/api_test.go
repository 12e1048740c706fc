package console_test

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"countersign/proxy/internal/demo"
	"countersign/proxy/internal/test/gatewaytest"
	"countersign/proxy/internal/value/exactjson"
)

type gateway struct{ *gatewaytest.Gateway }

// start runs a gateway with the demo's policy, and adds the given rules to create_refund.
func start(t *testing.T, rules ...string) gateway {
	t.Helper()
	t.Parallel()
	w := gatewaytest.NewWorld(t, gatewaytest.Options{Policy: "policies/demo"})
	for _, rule := range rules {
		w.Append("policy/create_refund.rego", "\n"+rule+"\n")
	}
	return gateway{w.Start()}
}

// hold proposes a refund that waits for a supervisor: Alice's at Acme, or Gina's at Globex.
func (g gateway) hold(customer string, number int, amount string) string {
	g.T.Helper()
	orders := map[string]string{demo.Alice: "O-1002", demo.Bob: "O-2001", demo.Gina: "O-3001"}
	r := demo.Return{ID: fmt.Sprint("R-", 100+number), Order: orders[customer], Reason: "unwanted"}
	g.Shop.PutReturn(r)
	return g.Refund(g.Token(customer), r.Order, r.ID, amount).Is(202).Has("state", "held").Operation()
}

// person is a user of the console's API.
type person struct {
	g     gateway
	token string
}

func (g gateway) person(subject, tenant string, roles ...string) person {
	return person{g, g.Login.ConsoleToken(subject, demo.TokenClaims{"org_id": tenant, "roles": roles})}
}

func (p person) ask(line, body string) *gatewaytest.Reply {
	return p.g.Do(p.g.ConsoleURL+"/api/v1", p.token, line, body)
}

// answer approves or rejects an operation's current revision. It gets the digest as an operator, so
// it also works for a person who cannot see the operation.
func (p person) answer(verb, id string) *gatewaytest.Reply {
	digest := p.g.Console(demo.Operator, "GET /operations/"+id, "").Text("digest")
	return p.ask("POST /operations/"+id+"/"+verb, `{"digest": "`+digest+`"}`)
}

// lists fails the test unless the query's pages contain exactly the wanted operations, in order.
func (p person) lists(query string, want ...string) {
	p.g.T.Helper()
	var got []string
	for next, more := "", true; more; more = next != "" {
		page := p.ask("GET /operations?"+query+"&next="+next, "").Is(200)
		for _, op := range page.Get("operations").([]any) {
			got = append(got, op.(exactjson.Object)["operation_id"].(string))
		}
		next = page.Text("next")
	}
	if !slices.Equal(got, want) {
		p.g.T.Fatalf("?%s lists %q, want %q", query, got, want)
	}
}

func (g gateway) wantWrites(want int) {
	g.T.Helper()
	if got := len(g.Shop.Writes()); got != want {
		g.T.Fatalf("the shop received %d writes, want %d", got, want)
	}
}

func TestWhoSeesWhat(t *testing.T) {
	g := start(t)
	automatic := g.Refund(g.Token(demo.Alice), "O-1001", "R-1", "10").Is(201).Operation()
	alices, bobs, ginas := g.hold(demo.Alice, 1, "20"), g.hold(demo.Bob, 2, "20"), g.hold(demo.Gina, 3, "20")
	all := []string{ginas, bobs, alices, automatic}
	for name, c := range map[string]struct {
		person
		sees []string
	}{
		"a customer":                  {g.person(demo.Alice, "acme", "customer"), []string{alices}},
		"her namesake elsewhere":      {g.person(demo.Alice, "globex", "customer"), nil},
		"a role that nothing asks":    {g.person("pat", "acme", "support"), nil},
		"a supervisor":                {g.person("sam", "acme", "supervisor"), []string{bobs, alices, automatic}},
		"another tenant's supervisor": {g.person("sam", "globex", "supervisor"), []string{ginas}},
		"a tenant's operator":         {g.person("otto", "globex", "operator"), []string{ginas}},
		"the platform's operator":     {g.person("olga", "acme", "operator"), all},
		"the platform's auditor":      {g.person("aud", "acme", "auditor"), all},
	} {
		t.Log(name)
		c.lists("", c.sees...)
		absent := c.ask("GET /operations/op_00000000000000000000000000000000", "").Refused(404, "not_found").Text("detail")
		for _, id := range all {
			if r := c.ask("GET /operations/"+id, ""); slices.Contains(c.sees, id) {
				r.Is(200)
			} else {
				r.Refused(404, "not_found").Has("detail", absent)
			}
		}
	}
}

func TestPagesAndFilters(t *testing.T) {
	g := start(t)
	var refunds []string // the newest first
	for i := range 7 {
		refunds = slices.Insert(refunds, 0, g.hold(demo.Alice, i, "5"))
	}
	invoice := g.Call(g.Token(demo.Buyer), "POST /invoices/INV-601/payments", `{"amount": 40}`).Is(202).Operation()
	ginas := g.hold(demo.Gina, 9, "5")
	sam, olga := g.person("sam", "acme", "supervisor"), g.person("olga", "acme", "operator")
	sam.answer("reject", refunds[3]).Is(200)
	waiting := slices.Delete(slices.Clone(refunds), 3, 4)

	for _, limit := range []string{"limit=1", "limit=2", "limit=7", "limit=9999"} {
		sam.lists(limit, append([]string{invoice}, refunds...)...)
		sam.lists(limit+"&tool=create_refund", refunds...)
		sam.lists(limit+"&tool=create_refund&awaiting=me", waiting...)
		sam.lists(limit+"&state=rejected", refunds[3])
		sam.lists(limit + "&tenant=globex")
		// Alice is in two lists at once, as the requester and by role, and sees each once.
		g.person(demo.Alice, "acme", "supervisor").lists(limit+"&tool=create_refund", refunds...)
		g.person(demo.Alice, "acme", "supervisor").lists(limit+"&awaiting=me", invoice)
		olga.lists(limit+"&state=held", append([]string{ginas, invoice}, waiting...)...)
		olga.lists(limit+"&tenant=globex", ginas)
		olga.lists(limit + "&awaiting=me")
		g.person("otto", "globex", "operator").lists(limit + "&tenant=acme")
	}
	for _, query := range []string{"limit=0", "limit=ten", "state=done"} {
		sam.ask("GET /operations?"+query, "").Refused(400, "invalid_arguments")
	}
}

func TestAQuorumIsOfDistinctPeople(t *testing.T) {
	g := start(t)
	id := g.hold(demo.Alice, 1, "1500")
	var racing sync.WaitGroup
	for range 8 { // one person, with eight tokens at once
		racing.Go(func() { g.person("sam", "acme", "supervisor").answer("approve", id) })
	}
	racing.Wait()
	g.person("sam", "acme", "supervisor").lists("awaiting=me")
	g.person(demo.Alice, "acme", "supervisor").answer("approve", id).Refused(403, "denied", "own_request")
	g.person("olga", "acme", "operator", "auditor").answer("approve", id).Refused(403, "denied", "not_an_approver")
	g.person("sofia", "acme").answer("approve", id).Refused(404, "not_found") // the role is gone
	g.person("sofia", "globex", "supervisor").answer("approve", id).Refused(404, "not_found")
	if r := g.Console(demo.Operator, "GET /operations/"+id, "").Has("state", "held"); len(r.Get("approvals").([]any)) != 1 {
		t.Fatalf("the operation is %s", r)
	}
	g.wantWrites(0)

	for i := range 8 { // eight people at once, where one more is needed
		racing.Go(func() { g.person(fmt.Sprint("supervisor-", i), "acme", "supervisor").answer("approve", id) })
	}
	racing.Wait()
	g.Await(g.Token(demo.Alice), id, "succeeded")
	g.wantWrites(1)
}

func TestEveryHoldMustBeMet(t *testing.T) {
	g := start(t, `hold contains {"reason": "confirm", "self": true}`, `hold contains {"reason": "fraud_check", "role": "risk", "count": 2}`)
	id := g.hold(demo.Alice, 1, "20")
	alice, sofia := g.person(demo.Alice, "acme", "risk", "supervisor"), g.person("sofia", "acme", "supervisor")

	g.person("sam", "acme", "supervisor", "risk").answer("approve", id).Has("state", "held") // counts toward two holds
	sofia.lists("awaiting=me")
	sofia.answer("approve", id).Has("state", "held")
	g.person(demo.Alice, "globex", "customer").answer("approve", id).Refused(404, "not_found")
	alice.lists("awaiting=me", id)
	given := map[string]string{}
	for _, hold := range alice.answer("approve", id).Has("state", "held").Get("holds").([]any) { // counts only toward the self hold
		given[hold.(exactjson.Object)["reason"].(string)] = fmt.Sprint(hold.(exactjson.Object)["given"])
	}
	if got := fmt.Sprint(given); got != "map[confirm:1 fraud_check:1 not_auto_approved:2]" {
		t.Fatalf("the holds have %s", got)
	}
	g.wantWrites(0)

	g.person("rita", "acme", "risk").answer("approve", id).Has("state", "queued")
	g.Await(g.Token(demo.Alice), id, "succeeded")
	g.wantWrites(1)
}

func TestOnlyTheRequesterConfirmsASelfHold(t *testing.T) {
	g := start(t)
	agent := g.Token(demo.Clerk, demo.TokenClaims{"authorization_details": []demo.TokenClaims{{"type": "countersign_task", "id": "T-1024"}}})
	id := g.Call(agent, "POST /tickets/T-1024/refund", `{"order_id": "O-2001", "amount": 30}`).Is(202).Operation()
	for _, verb := range []string{"approve", "reject"} {
		g.person("sam", "acme", "supervisor", "support", "operator").answer(verb, id).Refused(403, "denied", "not_an_approver")
		person{g, agent}.answer(verb, id).Refused(401, "invalid_token")
	}
	g.wantWrites(0)
	g.person(demo.Clerk, "acme").answer("approve", id).Has("state", "queued")
	g.Await(agent, id, "succeeded")
	g.wantWrites(1)
}

func TestADelayLeavesTimeToStop(t *testing.T) {
	g := start(t, `hold contains {"reason": "cooling_off", "delay": "30m"}`)
	alice, sam := g.Token(demo.Alice), g.person("sam", "acme", "supervisor")
	stopped, withdrawn, sent := g.hold(demo.Alice, 1, "11"), g.hold(demo.Alice, 2, "12"), g.hold(demo.Alice, 3, "13")
	for _, id := range []string{stopped, withdrawn, sent} {
		sam.answer("approve", id).Has("state", "queued").Because("delay")
	}
	g.Advance(20 * time.Minute)
	g.person("pat", "acme", "auditor").answer("reject", stopped).Refused(403, "denied", "not_an_approver")
	g.person("sofia", "acme", "supervisor").answer("reject", stopped).Has("state", "cancelled")
	g.Call(alice, "POST /countersign/operations/"+withdrawn+"/cancel", "").Has("state", "cancelled")
	sam.answer("approve", stopped).Refused(409, "wrong_state")
	g.wantWrites(0)

	// Another refund of the same order was stopped after this one was approved, so it is held again.
	g.Advance(11 * time.Minute)
	g.Await(alice, sent, "held").Because("not_auto_approved", "cooling_off", "after_rejection")
	sam.answer("approve", sent).Has("state", "queued").Because("delay")
	g.Advance(30 * time.Minute)
	alice = g.Token(demo.Alice)
	sam = g.person("sam", "acme", "supervisor")
	g.Await(alice, sent, "succeeded").Has("result.amount", "13.00")
	sam.answer("reject", sent).Refused(409, "wrong_state")
	g.wantWrites(1)
}

func TestOperatorsReachTheirTenantAndThePlatformsReachAll(t *testing.T) {
	g := start(t)
	otto, olga := g.person("otto", "globex", "operator"), g.person("olga", "acme", "operator", "supervisor")
	auditor := g.person("aud", "acme", "auditor")
	alice, gina, ginas := g.Token(demo.Alice), g.Token(demo.Gina), g.hold(demo.Gina, 1, "5")
	olga.answer("approve", ginas).Refused(403, "denied", "not_an_approver") // she is a supervisor only at Acme

	auditor.ask("PUT /pauses/proposals", "").Refused(403, "denied", "missing_role")
	otto.ask("PUT /pauses/proposals?tenant=acme", "").Refused(403, "denied", "other_tenant")
	otto.ask("POST /revocations", `{"subject": "alice", "tenant": "acme"}`).Refused(403, "denied", "other_tenant")
	otto.ask("POST /revocations", `{"subject": "alice"}`).Is(200) // applies only to an alice at Globex
	otto.ask("DELETE /policy/pin", "").Refused(403, "denied", "other_tenant")
	otto.ask("PUT /pauses/proposals", "").Is(200)
	g.Refund(gina, "O-3001", "R-7", "5").Refused(503, "paused")
	g.Shop.Inject(demo.Fault{Status: 500})
	lost := g.Refund(alice, "O-1001", "R-1", "10").Has("state", "unknown").Operation()

	olga.ask("PUT /pauses/proposals", "").Is(200)
	otto.ask("DELETE /pauses/proposals", "").Is(200) // lifts only his own tenant's pause
	g.Refund(gina, "O-3001", "R-7", "5").Refused(503, "paused")

	g.Advance(time.Minute)
	const resolution = `{"state": "failed"}`
	otto.ask("POST /operations/"+lost+"/resolve", resolution).Refused(404, "not_found")
	auditor.ask("POST /operations/"+lost+"/resolve", resolution).Refused(403, "denied", "missing_role")
	g.person(demo.Alice, "acme", "operator").ask("POST /operations/"+lost+"/resolve", resolution).Refused(403, "denied", "own_request")
	olga.ask("POST /operations/"+lost+"/resolve", resolution).Has("state", "failed")
	olga.ask("POST /revocations", `{"subject": "gina", "tenant": "globex"}`).Has("operations_stopped", "1")
	g.wantWrites(1)
}
