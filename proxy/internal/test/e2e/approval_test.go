package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"countersign/proxy/internal/demo"
	"countersign/proxy/internal/test/gatewaytest"
)

func digestBody(digest string) string { return fmt.Sprintf(`{"digest": %q}`, digest) }

func TestNoAgentsTokenWorksAtTheConsole(t *testing.T) {
	t.Parallel()
	g := gatewaytest.NewWorld(t).Start()
	id := g.Refund(g.Token(demo.Alice), "O-1001", "R-2", "20").Is(202).Operation()
	body := digestBody(g.Console(demo.Supervisor, "GET /operations/"+id, "").Text("digest"))
	both := []string{demo.ConsoleAudience, demo.AgentAudience}

	for name, token := range map[string]string{
		"no token":                    "",
		"a supervisor's direct agent": g.Token(demo.Supervisor),
		"a supervisor's delegate":     g.Exchange(gatewaytest.Bot, g.Login.Token(demo.Supervisor), "", "").Is(200).Text("access_token"),
		"both audiences":              g.Login.ConsoleToken(demo.Supervisor, demo.TokenClaims{"aud": both}),
		"an act claim":                g.Login.ConsoleToken(demo.Supervisor, demo.TokenClaims{"act": map[string]string{"sub": "bot"}}),
		"an agent as the client":      g.Login.ConsoleToken(demo.Supervisor, demo.TokenClaims{"azp": gatewaytest.DirectAgent}),
	} {
		if r := g.Do(g.ConsoleURL, token, "POST /api/v1/operations/"+id+"/approve", body); r.Status != 401 || r.Text("code") != "invalid_token" {
			t.Errorf("%s: got %s", name, r)
		}
	}
	g.Call(g.Token(demo.Supervisor), "POST /api/v1/operations/"+id+"/approve", body).Refused(404, "not_found")
	g.Call(g.Login.ConsoleToken(demo.Alice), "GET /orders/O-1001", "").Refused(401, "invalid_token")
	g.Await(g.Token(demo.Alice), id, "held")
	wantWrites(t, g, 0)
}

func TestOnlyAnotherPersonWithTheRoleApproves(t *testing.T) {
	t.Parallel()
	g := gatewaytest.NewWorld(t).Start()
	alice := g.Token(demo.Alice)
	id := g.Refund(alice, "O-1001", "R-2", "20").Is(202).Operation()
	approve := func(subject string, claims demo.TokenClaims, digest string) *gatewaytest.Reply {
		return g.Do(g.ConsoleURL, g.Login.ConsoleToken(subject, claims), "POST /api/v1/operations/"+id+"/approve", digestBody(digest))
	}
	digest := g.Console(demo.Supervisor, "GET /operations/"+id, "").Text("digest")
	supervisor := demo.TokenClaims{"roles": []string{"supervisor"}}

	approve(demo.Alice, supervisor, digest).Refused(403, "denied", "own_request")
	approve(demo.Bob, nil, digest).Refused(404, "not_found") // Bob must not learn that the operation exists
	approve(demo.Operator, nil, digest).Refused(403, "denied", "not_an_approver")
	approve(demo.Gina, supervisor, digest).Refused(404, "not_found")
	approve(demo.Supervisor, nil, strings.Repeat("0", 64)).Refused(409, "digest_changed")
	approve(demo.Supervisor, nil, "").Refused(400, "invalid_arguments")
	g.Await(alice, id, "held")
	wantWrites(t, g, 0)

	approve(demo.Supervisor, nil, digest).Is(200)
	g.Await(alice, id, "succeeded")
	approve(demo.Supervisor2, nil, digest).Refused(409, "wrong_state")
	wantWrites(t, g, 1)
}

func TestAnOldRevisionsDigestApprovesNothing(t *testing.T) {
	t.Parallel()
	g := gatewaytest.NewWorld(t).Start()
	alice := g.Token(demo.Alice)
	id := g.Refund(alice, "O-1001", "R-2", "20").Is(202).Operation()
	g.Shop.ChangeOrder("O-1001", func(o *demo.Order) { o.Refunded = 100_00 })
	stale := g.Approve(demo.Supervisor, id).Is(200).Text("digest")
	g.Await(alice, id, "held")

	g.Console(demo.Supervisor, "POST /operations/"+id+"/approve", digestBody(stale)).Refused(409, "digest_changed")
	wantJSON(t, g.Console(demo.Supervisor, "GET /operations/"+id, "").Has("revision", "2").Get("approvals"), "[]")
	wantWrites(t, g, 0)
}

func TestRejectedAndCancelledCallsAreNeverSent(t *testing.T) {
	t.Parallel()
	g := gatewaytest.NewWorld(t).Start()
	alice := g.Token(demo.Alice)
	id := g.Refund(alice, "O-1001", "R-2", "20").Is(202).Operation()
	bot := g.Exchange(gatewaytest.Bot, g.Login.Token(demo.Alice), "", "").Text("access_token")
	for _, stranger := range []string{g.Token(demo.Bob), g.Token(demo.Gina), bot} {
		g.Call(stranger, "GET /countersign/operations/"+id, "").Refused(404, "not_found")
		g.Call(stranger, "POST /countersign/operations/"+id+"/cancel", "").Refused(404, "not_found")
	}
	g.Call(alice, "POST /countersign/operations/"+id+"/cancel", "").Is(200).Has("state", "cancelled")
	g.Approve(demo.Supervisor, id).Refused(409, "wrong_state")

	id = g.Refund(alice, "O-1001", "R-2", "20").Is(202).Operation() // the return is free again
	digest := g.Console(demo.Supervisor, "GET /operations/"+id, "").Text("digest")
	g.Console(demo.Supervisor, "POST /operations/"+id+"/reject", digestBody(digest)).Is(200).Has("state", "rejected")
	g.Refund(alice, "O-1001", "R-2", "20").Refused(403, "rejected").Has("operation_id", id)
	g.Refund(alice, "O-1001", "R-2", "19").Refused(409, "duplicate") // the agent cannot keep asking until someone approves
	g.Call(alice, "POST /countersign/operations/"+id+"/cancel", "").Refused(409, "wrong_state")
	wantWrites(t, g, 0)
}

func TestAHoldSurvivesAKill(t *testing.T) {
	t.Parallel()
	w := gatewaytest.NewWorld(t)
	g, alice := w.Spawn(), w.Token(demo.Alice)
	id := g.Refund(alice, "O-1001", "R-2", "20").Is(202).Operation()
	g.Process.End(syscall.SIGKILL)

	g = w.Spawn()
	g.Refund(alice, "O-1001", "R-2", "20").Is(202).Has("operation_id", id).Has("state", "held")
	wantWrites(t, g, 0)
	g.Approve(demo.Supervisor, id).Is(200)
	g.Await(alice, id, "succeeded")
	wantWrites(t, g, 1)
}
