package delegation_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"countersign/proxy/internal/demo"
	"countersign/proxy/internal/value/exactjson"
)

func TestOutsideItsTaskACallIsRefusedBeforeAnyLoad(t *testing.T) {
	g := newPatientWorld(t).Start()
	token := delegate(g, bot, g.Login.Token(demo.Alice),
		task("T-1", `"tools": ["get_order", "create_refund"], "resources": {"order": ["O-1001"]}`))
	unexplained(g, g.Call(token, "GET /orders/O-1002", ""), "outside_task")
	unexplained(g, g.Refund(token, "O-1002", "R-3", "5"), "outside_task")
	unexplained(g, g.Call(token, "GET /orders", ""), "outside_task")
	if got := g.Shop.Requests(); len(got) != 0 {
		t.Fatalf("the shop received %s", got)
	}
	if got := fmt.Sprint(toolsOf(g, token)); got != "[create_refund get_order]" {
		t.Errorf("the token is offered %s", got)
	}
	g.Refund(token, "O-1001", "R-1", "5").Is(201) // the task does not list returns, so it does not narrow them

	for _, nothing := range []string{`"tools": []`, `"resources": {"order": []}`} {
		unexplained(g, g.Call(delegate(g, helper, token, task("T-1", nothing)), readOrder, ""), "outside_task")
	}
}

func TestTheIssuersOwnDetailsBind(t *testing.T) {
	g := newPatientWorld(t).Start()
	direct := g.Token(demo.Alice, demo.TokenClaims{"authorization_details": []demo.TokenClaims{
		{"type": "for_another_server"},
		{"type": "countersign_task", "id": "T-1", "resources": demo.TokenClaims{"order": []string{"O-1001"}}},
	}})
	for _, token := range []string{direct, delegate(g, bot, direct, "")} {
		g.Call(token, readOrder, "").Is(200)
		unexplained(g, g.Call(token, "GET /orders/O-1002", ""), "outside_task")
	}
	g.Exchange(bot, direct, "", task("T-2", "")).Is(400).Has("error", "invalid_authorization_details")
}

func TestChildrenRenewalsAndReplicasShareTheCountOfCalls(t *testing.T) {
	w := newPatientWorld(t)
	g := w.Start()
	details := task("T-1", `"max_calls": 10`)
	first := delegate(g, bot, g.Login.Token(demo.Alice), details)
	g.Refund(first, "O-1001", "R-1", "5").Is(201)
	g.Refund(first, "O-1001", "R-1", "5").Is(201)                       // a repeat does not count as a call
	unexplained(g, g.Call(first, "GET /orders/O-2001", ""), "no_grant") // a refusal does not count either

	tokens := []string{first, delegate(g, helper, first, ""), delegate(g, helper, g.Login.Token(demo.Alice), details)}
	replicas := []*gateway{g, w.Start()}
	replies := together(30, func(i int) *reply { return replicas[i%2].Call(tokens[i%3], readOrder, "") })
	if got := statuses(replies); !maps.Equal(got, map[int]int{200: 9, 429: 21}) {
		t.Errorf("the statuses are %v", got)
	}
	renewed := delegate(g, bot, g.Login.Token(demo.Alice), details)
	g.Refund(renewed, "O-1002", "R-3", "5").Refused(429, "over_limit", "task_max_calls")
	wantWrites(g, 1)

	g.Call(delegate(g, bot, g.Login.Token(demo.Alice), task("T-2", `"max_calls": 1`)), readOrder, "").Is(200)
	g.Call(delegate(g, bot, g.Login.Token(demo.Bob), details), "GET /orders/O-2001", "").Is(200)
}

func TestNoReadPassesMaxBytes(t *testing.T) {
	g := newPatientWorld(t).Start()
	for _, read := range []string{readOrder, "GET /orders"} { // the first is answered from its load, the second sends a request
		size := len(strings.TrimSpace(g.Call(g.Token(demo.Alice), read, "").Is(200).Body))
		parent := delegate(g, bot, g.Login.Token(demo.Alice), task(read, fmt.Sprintf(`"max_bytes": %d`, 4*size-1)))
		tokens := []string{parent, delegate(g, helper, parent, "")}
		replies := together(12, func(i int) *reply { return g.Call(tokens[i%2], read, "") })
		if got := statuses(replies); !maps.Equal(got, map[int]int{200: 3, 429: 9}) {
			t.Errorf("%s: the statuses are %v", read, got)
		}
		if r := g.Call(parent, read, "").Refused(429, "over_limit", "task_max_bytes"); strings.Contains(r.Body, "250.00") {
			t.Errorf("the refusal contains the order: %s", r)
		}
	}
}

func TestRequireTask(t *testing.T) {
	w := newPatientWorld(t)
	w.Edit("countersign.yaml", "  helper-bot:", "  helper-bot:\n    require_task: true")
	w.Edit("countersign.yaml", "direct: true", "direct: true\n    require_task: true")
	g := w.Start()
	alice := g.Login.Token(demo.Alice)
	g.Exchange(helper, alice, "", "").Is(400).Has("error", "invalid_authorization_details")
	g.Exchange(helper, delegate(g, bot, alice, ""), "", "").Is(400).Has("error", "invalid_authorization_details")
	unexplained(g, g.Call(g.Token(demo.Alice), readOrder, ""), "task_required")

	inherited := delegate(g, helper, delegate(g, bot, alice, task("T-1", "")), "")
	g.Call(inherited, readOrder, "").Is(200)
}

const readCard = "GET /orders/O-2001/payment"

func sendEmail(g *gateway, token, ticket string) *reply {
	return g.Call(token, "POST /tickets/"+ticket+"/emails", `{"to": "bob@example.com", "subject": "Your lamp", "text": "Sorry."}`)
}

func TestATaskCannotBothReadACardAndSendEmail(t *testing.T) {
	g := newPatientWorld(t).Start()
	clerk := func(ticket string) string { return delegate(g, bot, g.Login.Token(demo.Clerk), task(ticket, "")) }

	token := clerk("T-1024")
	if r := g.Call(token, readCard, "").Is(200).Has("last4", "4242"); r.Get("vault_token") != nil {
		t.Errorf("the reply was not cut down: %s", r)
	}
	for _, token := range []string{token, delegate(g, helper, token, ""), clerk("T-1024")} {
		sendEmail(g, token, "T-1024").Refused(403, "denied", "task_read_payment_details")
	}
	wantWrites(g, 0)

	sendEmail(g, clerk("T-1025"), "T-1025").Is(201)
	g.Call(clerk("T-1025"), readCard, "").Refused(403, "denied", "task_sent_email")
	wantWrites(g, 1)
}

// The shop stalls both calls in their loads until each has read the task's record. So neither call
// knows of the other when it is first decided.
func TestOfTwoForbiddenCallsThatRaceOneIsRefused(t *testing.T) {
	w := newPatientWorld(t)
	replicas := []*gateway{w.Start(), w.Start()}
	g, emails := replicas[0], 0
	for round := range 20 {
		ticket := fmt.Sprintf("T-%d", round)
		g.Shop.PutTicket(demo.Ticket{ID: ticket, Store: demo.Acme, Assignee: demo.Clerk, Order: "O-2001"})
		token := delegate(g, bot, g.Login.Token(demo.Clerk), task(ticket, ""))
		meet := make(chan struct{})
		g.Shop.Inject(demo.Fault{Match: demo.On("GET", "/orders/O-2001"), Do: func() { meet <- struct{}{} }})
		g.Shop.Inject(demo.Fault{Match: demo.On("GET", "/tickets/"+ticket), Do: func() { <-meet }})

		replies := together(2, func(i int) *reply {
			if i == 0 {
				return g.Call(token, readCard, "")
			}
			return sendEmail(replicas[round%2], token, ticket)
		})
		if card, email := replies[0], replies[1]; card.Status == 200 {
			email.Refused(403, "denied", "task_read_payment_details")
		} else {
			card.Refused(403, "denied", "task_sent_email")
			email.Is(201)
			emails++
		}
		wantWrites(g, emails)
	}
}

func TestAQueuedWriteIsDecidedOnWhatItsTaskHasDoneSince(t *testing.T) {
	w := newPatientWorld(t)
	w.Edit("policy/get_payment_details.rego", "deny contains", "# deny contains")
	g := w.Start()
	token := delegate(g, bot, g.Login.Token(demo.Clerk), task("T-1024", ""))
	g.Console(demo.Operator, "PUT /pauses/sending", "").Is(200)
	id := sendEmail(g, token, "T-1024").Is(202).Has("state", "queued").Operation()
	g.Call(token, readCard, "").Is(200)
	g.Console(demo.Operator, "DELETE /pauses/sending", "").Is(200)
	settle(g, id, "invalidated").Because("task_read_payment_details")
	wantWrites(g, 0)
}

func TestATaskBindsWhichOperationsAreSeenAndCancelled(t *testing.T) {
	g := newPatientWorld(t).Start()
	under := func(fields string) string { return delegate(g, bot, g.Login.Token(demo.Alice), task("T-1", fields)) }
	id := held(g, g.Refund(under(`"max_calls": 5`), "O-1001", "R-2", "25.10"), "not_auto_approved")
	for _, token := range []string{under(`"tools": ["get_order"]`), under(`"resources": {"order": ["O-1002"]}`)} {
		g.Call(token, "GET /countersign/operations/"+id, "").Refused(404, "not_found")
		g.Call(token, "POST /countersign/operations/"+id+"/cancel", "").Refused(404, "not_found")
	}
	stateOf(g, id).Has("state", "held")
	token := under(`"resources": {"order": ["O-1001"]}`)
	g.Call(token, "POST /countersign/operations/"+id+"/cancel", "").Is(200).Has("state", "cancelled")
	if records := g.Audit(demo.Acme); records[len(records)-1].Target["by_token"] != idOf(t, token) {
		t.Errorf("the audit does not say who cancelled: %+v", records[len(records)-1])
	}
}

func TestAnIssuersTaskWithAMisspeltKindAllowsNothing(t *testing.T) {
	g := newPatientWorld(t).Start()
	details := exactjson.Object{"type": "countersign_task", "id": "T-1", "resources": exactjson.Object{"orders": []any{"O-9"}}}
	token := g.Token(demo.Alice, demo.TokenClaims{"authorization_details": []any{details}})
	unexplained(g, g.Call(token, readOrder, ""), "outside_task")
	g.Exchange(bot, token, "", "").Is(400).Has("error", "invalid_authorization_details")
}
