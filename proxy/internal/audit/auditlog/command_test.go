package auditlog_test

import (
	"slices"
	"strings"
	"testing"

	"countersign/proxy/internal/audit"
	"countersign/proxy/internal/demo"
	"countersign/proxy/internal/test/gatewaytest"
	"countersign/proxy/internal/value/exactjson"
)

func run(w *gatewaytest.World, code int, want, command string) string {
	w.T.Helper()
	output, got := w.Command(strings.Fields(command)...)
	if got != code || !strings.Contains(output, want) {
		w.T.Fatalf("%s exits with %d and prints %s\nwant %d and %q", command, got, output, code, want)
	}
	return output
}

func TestAnExportTellsARefundsStoryAndNoSecret(t *testing.T) {
	t.Parallel()
	const words = "my card ends in 4242"
	w := gatewaytest.NewWorld(t)
	g := w.Spawn()
	user, sam := g.Login.Token(demo.Alice), g.Login.ConsoleToken(demo.Supervisor)
	bot := g.Exchange(gatewaytest.Bot, user, "", "").Is(200).Text("access_token")
	refund := `{"return_id": "R-3", "amount": 500, "comment": "` + words + `"}`
	id := g.Call(bot, "POST /orders/O-1002/refunds", refund, "Idempotency-Key", words).Is(202).Operation()
	digest := g.Console(demo.Supervisor, "GET /operations/"+id, "").Text("digest")
	g.Do(g.ConsoleURL, sam, "POST /api/v1/operations/"+id+"/approve", `{"digest": "`+digest+`", "comment": "`+words+`"}`).Is(200)
	reference := g.Await(g.Exchange(gatewaytest.Bot, user, "", "").Text("access_token"), id, "succeeded").Text("result.id")

	alice, escaped := g.Token(demo.Alice), strings.ReplaceAll(words, " ", "%20")
	for _, body := range []string{
		`{"return_id": "WORDS", "amount": 1}`,
		`{"return_id": "R-1", "amount": "WORDS"}`,
		`{"WORDS`,
		`{"return_id": "R-1", "amount": 1, "customer_id": "WORDS"}`,
	} {
		if r := g.Call(alice, "POST /orders/O-1001/refunds", strings.ReplaceAll(body, "WORDS", words)); r.Status/100 != 4 {
			t.Errorf("%s gives %s", body, r)
		}
	}
	g.Call(alice, "GET /orders/O-1001?note="+escaped, "").Is(200)
	g.Call(alice, "POST /countersign/tools/"+escaped, "{}").Is(404)
	g.Call(alice+"x", "GET /orders/O-1001", "").Is(401)
	g.Shop.Inject(demo.Fault{After: true, Drop: true})
	g.Call(alice, "POST /orders/O-1001/refunds", `{"return_id": "R-1", "amount": 1, "comment": "`+words+`", "`+words+`": 1}`).Is(202)
	metrics := g.Do(g.MetricsURL, "", "GET /metrics", "").Is(200).Body
	g.Stop()

	export := run(w, 0, id, "audit export")
	for _, secret := range []string{user, bot, sam, alice, words, escaped, gatewaytest.BotSecret, gatewaytest.ReadKey, gatewaytest.WriteKey} {
		for line := range strings.Lines(export + g.Log.String() + metrics) {
			if secret = secret[max(0, len(secret)-40):]; strings.Contains(line, secret) {
				t.Errorf("%q appears in %s", secret, line)
			}
		}
	}
	w.Write("audit.jsonl", export)
	w.Write("public.json", run(w, 0, "", "keys public"))
	run(w, 0, "Verified", "audit verify audit.jsonl --keys public.json") // shows that stopping sealed the last records

	var story []audit.Record
	var events []string
	for line := range strings.Lines(export) {
		var r audit.Record
		if strings.Contains(line, id) && exactjson.Unmarshal([]byte(line), &r) == nil {
			story, events = append(story, r), append(events, string(r.Event)+" "+r.State)
		}
	}
	if !slices.Equal(events, []string{"decision held", "approval queued", "decision sending", "send sending", "observation succeeded"}) {
		t.Fatalf("the story is %q", events)
	}
	asked, approved, sent, answered := story[0], story[1], story[3], story[4]
	if asked.Subject != demo.Alice || !slices.Equal(asked.Agents, []string{gatewaytest.Bot}) ||
		asked.ParentToken == "" || asked.Amount.Minor != 50000 ||
		!slices.Equal(asked.Grants, []string{"own_return"}) || !audit.IsMasked(asked.Args["comment"]) {
		t.Errorf("the request is %+v", asked)
	}
	run(w, 0, "In force: "+asked.Policy+",", "policy status")
	if approved.Actor.Subject != demo.Supervisor || approved.Digest != digest ||
		sent.Digest != digest || sent.Approvers[0].Subject != demo.Supervisor {
		t.Errorf("the approval is %+v, and the send %+v", approved, sent)
	}
	if answered.Status != 201 || answered.Reference != reference {
		t.Errorf("the provider said %+v", answered)
	}
}

func TestCommands(t *testing.T) {
	t.Parallel()
	w := gatewaytest.NewWorld(t)
	g := w.Start()
	g.Call(g.Token(demo.Alice), "GET /orders/O-1001", "").Is(200)
	early := g.Console(demo.Operator, "GET /audit", "").Is(200).Body
	g.Call(g.Token(demo.Bob), "GET /orders/O-1001", "").Is(403)
	g.Call(g.Token(demo.Alice), "GET /orders/O-1002", "").Is(200)
	g.Stop()
	w.Write("public.json", run(w, 0, "", "keys public"))
	w.Write("kept", run(w, 0, `"last":3`, "audit checkpoint"))
	verify := func(export, flags string, code int, want string) {
		t.Helper()
		w.Write("export", export)
		run(w, code, want, "audit verify --keys public.json "+flags+" export")
	}
	all := run(w, 0, "", "audit export")
	verify(all, "--checkpoint kept", 0, "agrees with the checkpoint at record 3")
	verify(early, "--checkpoint kept", 1, `record 2 of "acme" was cut off`)
	verify(strings.Replace(all, `"deny"`, `"allow"`, 1), "--partial", 1, `export:3: record 2 of "acme" was changed`)

	bobs := run(w, 0, "", "audit export --subject bob --since 1h --event decision")
	verify(bobs, "", 1, "Not proven: the export is filtered")
	verify(bobs, "--partial", 0, "Verified 1 record(s).")
	verify(run(w, 0, `{"seq":3`, "audit export --tenant acme --after 2"), "--partial", 0, "Verified 1 record(s).")
	run(w, 1, `"decision"`, "audit export --event decison")
	run(w, 1, "TENANT:NUMBER", "audit export --after 2")
	run(w, 1, "write a date", "audit export --since yesterday")
	run(w, 1, "no public audit key", "audit verify export --keys jwks.json")

	run(w, 0, "Archived 3 record(s).", "audit archive old --before 0s")
	run(w, 0, "3 earlier record(s) are in archives", "audit export")
	verify("", "--checkpoint kept old", 0, "Verified 3 record(s).")
	run(w, 0, "", "pause")
	run(w, 0, "2 record(s) are not sealed yet", "audit export")
}
