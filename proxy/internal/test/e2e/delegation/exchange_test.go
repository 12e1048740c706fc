package delegation_test

import (
	"context"
	"encoding/base64"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
	"golang.org/x/oauth2/google/externalaccount"

	"countersign/proxy/internal/audit"
	"countersign/proxy/internal/demo"
	"countersign/proxy/internal/test/gatewaytest"
	"countersign/proxy/internal/value/exactjson"
)

const readOrder = "GET /orders/O-1001"

func TestScopesAreTheIntersectionAndTheShortestSetsTheLife(t *testing.T) {
	w := newWorld(t)
	w.Edit("countersign.yaml", "scopes: *scopes", "scopes: [orders:read]") // narrows helper-bot's scopes
	g := w.Start()
	const greedy = "orders:read users:delete refunds:create"
	for _, c := range []struct{ agent, has, asks, gets, seconds string }{
		{bot, "orders:read users:delete", greedy, "orders:read", "300"},
		{bot, greedy, greedy, "orders:read refunds:create", "60"},
		{bot, greedy, "", "orders:read refunds:create", "60"},
		{bot, greedy, "orders:read  orders:read no:such", "orders:read", "300"},
		{bot, "openid orders:read", "openid orders:read", "orders:read", "300"},
		{helper, greedy, greedy, "orders:read", "300"},
	} {
		token := g.Exchange(c.agent, g.Login.Token(demo.Alice, demo.TokenClaims{"scope": c.has}), c.asks, "").Is(200).
			Has("scope", c.gets).Has("expires_in", c.seconds).Has("token_type", "Bearer").Text("access_token")
		g.Call(token, readOrder, "").Is(200)
		if c.gets == "orders:read" {
			g.Refund(token, "O-1001", "R-1", "1").Refused(403, "insufficient_scope")
		}
	}
	for _, asks := range []string{"users:delete", "invoices:pay", " "} {
		g.Exchange(bot, g.Login.Token(demo.Alice, demo.TokenClaims{"scope": greedy}), asks, "").Is(400).Has("error", "invalid_scope")
	}
	wantWrites(g, 0)
}

func TestExpiredTokensAreRefused(t *testing.T) {
	g := newWorld(t).Start()
	alice := g.Login.Token(demo.Alice, demo.TokenClaims{"exp": g.Now().Add(8 * time.Minute).Unix()})
	reader := func() string { return g.Exchange(bot, alice, "orders:read", "").Is(200).Text("access_token") }
	first := reader()
	g.Call(first, readOrder, "").Is(200)

	g.Advance(300 * time.Second)
	g.Call(first, readOrder, "").Refused(401, "invalid_token")
	g.Exchange(helper, first, "", "").Is(400).Has("error", "invalid_request")
	if got, want := claimsOf(t, reader())["exp"], claimsOf(t, alice)["exp"]; got != want {
		t.Errorf("a renewal ends at %v, and its parent at %v", got, want)
	}

	// The user's token is within the allowed clock skew, but has no lifetime left to give to a child.
	g.Advance(180 * time.Second)
	g.Exchange(bot, alice, "", "").Is(400).Has("error", "invalid_request")
}

func TestAlteredTokensAreRefused(t *testing.T) {
	g := newWorld(t).Start()
	token := g.Exchange(bot, g.Login.Token(demo.Alice), "orders:read", task("T-1", `"max_calls": 5`)).Is(200).Text("access_token")
	g.Call(token, readOrder, "").Is(200)
	parts := strings.Split(token, ".")
	encode := func(value exactjson.Object) string {
		return base64.RawURLEncoding.EncodeToString(exactjson.Encode(value))
	}
	with := func(name string, value any) string {
		claims := claimsOf(t, token)
		claims[name] = value
		return parts[0] + "." + encode(claims) + "." + parts[2]
	}
	symmetric, _ := jwt.NewWithClaims(jwt.SigningMethodHS256, claimsOf(t, token)).SignedString(g.Server.Ring.JWKS())

	for name, altered := range map[string]string{
		"scope":            with("scope", "orders:read refunds:create"),
		"subject":          with("sub", demo.Bob),
		"expiry":           with("exp", exactjson.Int(1<<33)),
		"task":             with("authorization_details", nil),
		"no signature":     parts[0] + "." + parts[1] + ".",
		"alg none":         encode(exactjson.Object{"alg": "none"}) + "." + parts[1] + ".",
		"HS256":            symmetric,
		"the issuer's key": g.Login.Sign(claimsOf(t, token)),
		"cut short":        token[:len(token)-2],
	} {
		if r := g.Call(altered, readOrder, ""); r.Text("code") != "invalid_token" {
			t.Errorf("%s: a call got %s", name, r)
		}
		if r := g.Exchange(helper, altered, "", ""); r.Text("error") != "invalid_request" {
			t.Errorf("%s: an exchange got %s", name, r)
		}
	}
	if got := len(g.Shop.Requests()); got != 1 {
		t.Errorf("the shop received %d requests, want only the first", got)
	}
}

func TestChainNamesItsAgentsAndEndsAtTheStatedDepth(t *testing.T) {
	w := newPatientWorld(t)
	w.Edit("countersign.yaml", "limits:", "limits:\n  delegation_depth: 2")
	g := w.Start()
	second := delegate(g, helper, delegate(g, bot, g.Login.Token(demo.Alice), ""), "")
	if got := string(exactjson.Encode(claimsOf(t, second)["act"])); got != `{"act":{"sub":"support-bot"},"sub":"helper-bot"}` {
		t.Errorf("act is %s", got)
	}
	if got := g.Decision(g.Call(second, readOrder, "").Is(200)).Agents; !slices.Equal(got, []string{bot, helper}) {
		t.Errorf("the audit names the agents %q", got)
	}
	g.Exchange(bot, second, "", "").Is(400).Has("error", "invalid_request")
}

func TestEveryIssueAndRefusalIsAuditedWithItsParent(t *testing.T) {
	g := newPatientWorld(t).Start()
	alice := g.Login.Token(demo.Alice)
	parent := delegate(g, bot, alice, task("T-1", `"max_calls": 5`))
	child := delegate(g, helper, parent, "")
	g.Exchange(helper, parent, "users:delete", "").Is(400)
	g.Exchange(helper, parent, "", task("T-1", `"max_calls": 6`)).Is(400)
	g.Exchange(helper, parent, "", `[{"type": "everything"}]`).Is(400)

	var got []string
	for _, r := range g.Audit(demo.Acme) {
		if r.Event == audit.Token {
			got = append(got, strings.Join([]string{r.Subject, strings.Join(r.Agents, ">"), r.ParentToken, r.Verdict, r.Token + r.Code}, " "))
		}
	}
	fromParent := "alice support-bot>helper-bot " + idOf(t, parent)
	want := []string{
		"alice support-bot " + idOf(t, alice) + " allow " + idOf(t, parent),
		fromParent + " allow " + idOf(t, child),
		fromParent + " deny invalid_scope",
		fromParent + " deny invalid_authorization_details",
		fromParent + " deny invalid_authorization_details",
	}
	if !slices.Equal(got, want) {
		t.Errorf("the audit has\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestOnlyAnAgentsHostExchangesAndOnlyAUsersToken(t *testing.T) {
	g := newWorld(t).Start()
	alice := g.Login.Token(demo.Alice)
	for _, agent := range []string{"stranger", gatewaytest.DirectAgent} {
		g.Exchange(agent, alice, "", "").Is(401).Has("error", "invalid_client")
	}
	g.Exchange(bot, g.Login.ConsoleToken(demo.Supervisor, demo.TokenClaims{"scope": "orders:read"}), "", "").
		Is(400).Has("error", "invalid_request")
	g.OAuth(bot, "/countersign/token", url.Values{"grant_type": {"client_credentials"}}).Is(400).Has("error", "unsupported_grant_type")
	g.Call(alice, readOrder, "").Refused(401, "invalid_token")
}

func TestMistakenDetailsNameTheirField(t *testing.T) {
	g := newWorld(t).Start()
	for details, want := range map[string]string{
		`{"type": "countersign_task"}`:                         "a JSON list",
		`[{"type": "countersign_task"}]`:                       "id is required",
		task("T-1", `"max_call": 5`):                           "max_call is not a known field",
		task("T-1", `"max_calls": -1`):                         "max_calls must be a whole number",
		task("T-1", `"max_calls": 1.5`):                        "max_calls must be a whole number",
		task("T-1", `"tools": "get_order"`):                    "tools has the wrong type",
		task("T-1", `"resources": {"orders": ["O-1"]}`):        `"orders" is not a kind of resource`,
		task("T-1", `"max_calls": 1, "max_calls": 99`):         "max_calls",
		`[{"type": "countersign_spend", "max_amount": 1}]`:     "currency is required",
		`[{"type": "countersign_spend", "currency": "BUCKS"}]`: "currency",
	} {
		r := g.Exchange(bot, g.Login.Token(demo.Alice), "", details).Is(400).Has("error", "invalid_authorization_details")
		if !strings.Contains(r.Text("error_description"), want) {
			t.Errorf("%s: got %s, want %q", details, r, want)
		}
	}
	g.Exchange(bot, g.Login.Token(demo.Buyer), "", `[{"type": "countersign_spend", "currency": "usd", "max_amount": "200"}]`).Is(200)
}

type subjectToken string

func (s subjectToken) SubjectToken(context.Context, externalaccount.SupplierOptions) (string, error) {
	return string(s), nil
}

// Package externalaccount is x/oauth2's client for RFC 8693.
func TestOAuthLibrariesCompleteTheExchange(t *testing.T) {
	g := newWorld(t).Start()
	alice, endpoint := g.Login.Token(demo.Alice), g.AgentsURL+"/countersign/token"
	const accessToken = "urn:ietf:params:oauth:token-type:access_token"
	sts, err := externalaccount.NewTokenSource(t.Context(), externalaccount.Config{
		TokenURL: endpoint, ClientID: bot, ClientSecret: gatewaytest.BotSecret, Audience: g.AgentsURL,
		SubjectTokenType: accessToken, SubjectTokenSupplier: subjectToken(alice), Scopes: []string{"orders:read"},
	})
	if err != nil {
		t.Fatal(err)
	}
	generic := clientcredentials.Config{TokenURL: endpoint, ClientID: bot, ClientSecret: gatewaytest.BotSecret, EndpointParams: url.Values{
		"grant_type": {"urn:ietf:params:oauth:grant-type:token-exchange"}, "subject_token_type": {accessToken}, "subject_token": {alice},
	}, AuthStyle: oauth2.AuthStyleInHeader}

	for _, source := range []oauth2.TokenSource{sts, generic.TokenSource(t.Context())} {
		response, err := oauth2.NewClient(t.Context(), source).Get(g.AgentsURL + "/orders/O-1001")
		if err != nil {
			t.Fatal(err)
		}
		response.Body.Close()
		if response.StatusCode != http.StatusOK {
			t.Errorf("the call got %s", response.Status)
		}
	}

	generic.Scopes = []string{"users:delete"}
	_, err = generic.Token(t.Context())
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); !ok || refusal.ErrorCode != "invalid_scope" {
		t.Errorf("the library read the refusal as %v", err)
	}
}
