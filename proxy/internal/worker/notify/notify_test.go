package notify_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"countersign/proxy/internal/demo"
	"countersign/proxy/internal/test/gatewaytest"
	"countersign/proxy/internal/worker/notify"
)

func TestAHoldAndItsEndAreSignedAndHaveNoFreeText(t *testing.T) {
	t.Parallel()
	rec := newReceiver(t, nil)
	w := worldWith(t, rec.entry())
	w.Append("policy/create_refund.rego", "\nhold contains sprintf(\"said %s\", [input.args.comment]) if input.args.comment\n")
	g := w.Start()
	const refund = `{"return_id":"R-3","amount":1500,"comment":"URGENT"}`
	id := g.Call(g.Token(demo.Alice), "POST /orders/O-1002/refunds", refund).Is(202).Operation()
	held := rec.await(t, id, "held")
	for _, part := range []string{
		`"minor":150000`, `"waits_for":[{"role":"supervisor","count":2}]`, `"large_refund"`, `"url":"` + g.ConsoleURL + "/operations/" + id,
	} {
		if !strings.Contains(held.body, part) {
			t.Errorf("%s is missing from %s", part, held.body)
		}
	}
	g.Approve(demo.Supervisor, id).Is(200)
	g.Approve(demo.Supervisor2, id).Is(200)
	ended := rec.await(t, id, "succeeded")
	drained(g)
	if n := len(rec.all()); n != 2 || held.text("id") == ended.text("id") {
		t.Errorf("there were %d deliveries: %v", n, rec.all())
	}
	verifier, _ := standardwebhooks.NewWebhook(signingKey)
	for _, d := range rec.all() {
		if err := verifier.Verify([]byte(d.body), d.header); err != nil || d.header.Get("webhook-id") != d.text("id") {
			t.Errorf("%v does not verify: %v", d, err)
		}
		if strings.Contains(d.body, "URGENT") || strings.Contains(d.body, "C-1") || strings.Contains(d.body, "O-1002") {
			t.Errorf("an argument or fact is in %s", d.body)
		}
	}
}

func TestEveryEndAndEveryRevisionIsTold(t *testing.T) {
	t.Parallel()
	rec := newReceiver(t, nil)
	g := worldWith(t, rec.entry()).Start()
	hold := func(order, returned string) string {
		return g.Refund(g.Token(demo.Alice), order, returned, "120").Is(202).Operation()
	}
	id := hold("O-1001", "R-1")
	g.Call(g.Token(demo.Alice), "POST /countersign/operations/"+id+"/cancel", "").Is(200)
	rec.await(t, id, "cancelled")

	id = hold("O-1001", "R-1")
	g.Shop.ChangeOrder("O-1001", func(o *demo.Order) { o.Total += 100 })
	g.Approve(demo.Supervisor, id).Is(200)
	digest := ""
	gatewaytest.Eventually(t, "a new revision", func() bool {
		shown := g.Console(demo.Supervisor, "GET /operations/"+id, "")
		digest = shown.Text("digest")
		return shown.Text("revision") == "2"
	})
	g.Console(demo.Supervisor, "POST /operations/"+id+"/reject", fmt.Sprintf(`{"digest":%q}`, digest)).Is(200)
	rec.await(t, id, "rejected")
	drained(g)

	id = hold("O-1002", "R-3")
	drained(g)
	g.Advance(2 * time.Hour)
	rec.await(t, id, "expired")
	drained(g)
	if all := rec.all(); len(all) != 7 {
		t.Errorf("got %d deliveries, want 4 holds and 3 ends: %v", len(all), all)
	}
}

func TestAlertsComeOnceHoweverOftenTheProviderSpeaks(t *testing.T) {
	t.Parallel()
	rec := newReceiver(t, nil)
	w := worldWith(t, rec.entry())
	w.Edit("countersign.yaml", "    timeout: 20s\n", "    timeout: 20s\n    webhook: {verify: standard, secret: {file: notify-key}}\n")
	w.Edit("policy/tools.yaml", "r.note == operation.id]}\n",
		"r.note == operation.id]}\n      watch: 720h\n      webhook:\n        operation: ${event.note}\n")
	g := w.Start()
	g.Shop.Inject(demo.Fault{After: true, Drop: true})
	id := g.Refund(g.Token(demo.Alice), "O-1001", "R-1", "10").Is(202).Operation()
	if alert := rec.await(t, id, "unknown").text("data", "alert"); alert != "outcome_unknown" {
		t.Errorf("the alert is %q", alert)
	}
	rec.await(t, id, "succeeded")
	drained(g)
	g.Advance(time.Minute) // an operation cannot be marked as failed before the send's deadline

	g.Shop.SetRefundStatus(g.Shop.Refunds("")[0].ID, demo.Failed)
	signer, _ := standardwebhooks.NewWebhook(signingKey)
	for _, event := range []string{"msg_1", "msg_1", "msg_2"} {
		body, now := fmt.Sprintf(`{"note":%q}`, id), g.Now()
		signature, _ := signer.Sign(event, now, []byte(body))
		r := g.Call("", "POST /countersign/webhooks/shop", body,
			"webhook-id", event, "webhook-timestamp", strconv.FormatInt(now.Unix(), 10), "webhook-signature", signature)
		if alert := rec.await(t, id, "failed").text("data", "alert"); alert != "failed_after_success" {
			t.Errorf("after %s the alert is %q", r, alert)
		}
	}
	drained(g)
	if all := rec.all(); len(all) != 3 {
		t.Errorf("got %d deliveries, want 3: %v", len(all), all)
	}
}

func TestWhatTheCommandLineEndsIsToldByTheNextGateway(t *testing.T) {
	t.Parallel()
	rec := newReceiver(t, nil)
	w := worldWith(t, rec.entry())
	g := w.Start()
	id := g.Refund(g.Token(demo.Alice), "O-1001", "R-2", "20").Is(202).Operation()
	g.Stop()
	if output, code := w.Command("revoke", "--subject", demo.Alice); code != 0 {
		t.Fatal(output)
	}
	g = w.Start()
	if url := rec.await(t, id, "invalidated").text("data", "url"); url != g.ConsoleURL+"/operations/"+id {
		t.Errorf("the link is %q", url)
	}
}

func TestSlackTextIsEscapedAndStatesAreChosen(t *testing.T) {
	t.Parallel()
	rec := newReceiver(t, nil)
	w := worldWith(t, "{url: {file: slack-url}, format: slack, states: [held]}")
	w.Write("slack-url", rec.URL+"/services/T0/B0/secret\n")
	w.Edit("countersign.yaml", "[acme, globex]", `["*"]`)
	g := w.Start()
	const tenant = "a` <!channel> & \u202e"
	g.Shop.ChangeOrder("O-1001", func(o *demo.Order) { o.Store = tenant })
	token := g.Token(demo.Alice, demo.TokenClaims{"org_id": tenant})
	g.Refund(token, "O-1001", "R-1", "10").Is(201)
	id := g.Refund(token, "O-1001", "R-2", "20").Is(202).Operation()
	drained(g)
	all := rec.all()
	if len(all) != 1 || all[0].path != "/services/T0/B0/secret" {
		t.Fatalf("got %v, want the hold alone", all)
	}
	for _, part := range []string{
		"*Waiting for approval*: `create_refund` of 20.00 USD\n", "Tenant `a' &lt;!channel&gt; &amp; &lt;U+202E&gt;`",
		"Needs 1 × `supervisor` by <!date^", "<" + g.ConsoleURL + "/operations/" + id + "|",
	} {
		if text := all[0].text("text"); !strings.Contains(text, part) {
			t.Errorf("%q is missing from %q", part, text)
		}
	}
}

func TestWithoutTargetsTheLedgerHasNoHook(t *testing.T) {
	t.Parallel()
	without, with := gatewaytest.NewWorld(t).Start(), worldWith(t, newReceiver(t, nil).entry()).Start()
	if a, b := len(notify.Outboxes(without.Server.Config.Notify)), len(notify.Outboxes(with.Server.Config.Notify)); a != b-1 {
		t.Errorf("there are %d hooks without a target and %d with one", a, b)
	}
}
