package e2e

import (
	"encoding/base64"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"countersign/proxy/internal/demo"
	"countersign/proxy/internal/test/gatewaytest"
	"countersign/proxy/internal/value/exactjson"
)

func TestBadTokensReachNeitherTheShopNorTheAudit(t *testing.T) {
	t.Parallel()
	g := gatewaytest.NewWorld(t).Start()
	with := func(name string, value any) string { return g.Token(demo.Alice, demo.TokenClaims{name: value}) }
	alice, bob := strings.Split(g.Token(demo.Alice), "."), strings.Split(g.Token(demo.Bob), ".")
	claims := jwt.MapClaims{"iss": g.Login.Issuer(), "exp": g.Now().Add(time.Hour).Unix()}
	hmac, err := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString(g.Login.JWKS())
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ token, says string }{
		{"", "no bearer token"},
		{"not.a.token", "not a JWT"},
		{strings.Repeat("a", 40_000), "longer than"},
		{alice[0] + "." + bob[1] + "." + alice[2], "signature"},
		{base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + alice[1] + ".", "signature"},
		{hmac, "signature"},
		{demo.NewLogin(g.Login.Issuer()).Token(demo.Alice, demo.TokenClaims{"azp": gatewaytest.DirectAgent}), "signature"},
		{with("exp", g.Now().Add(-time.Minute).Unix()), "expired"},
		{with("exp", nil), "expiry"},
		{with("nbf", g.Now().Add(time.Hour).Unix()), "not valid yet"},
		{with("iss", "https://elsewhere.example"), "issuer"},
		{with("iss", "urn:countersign:test"), "key"},
		{with("aud", "another-api"), "audience"},
		{with("sub", ""), "subject"},
		{with("org_id", nil), "tenant"},
		{with("org_id", "*"), "tenant"},
		{with("org_id", "initech"), "does not speak for"},
		{with("azp", gatewaytest.Bot), "not a direct agent"},
		{with("azp", nil), "not a direct agent"},
	} {
		r := g.Refund(c.token, "O-1001", "R-1", "1")
		if r.Status != 401 || r.Text("code") != "invalid_token" || !strings.Contains(r.Text("detail"), c.says) ||
			r.Header.Get("WWW-Authenticate") == "" {
			t.Errorf("got %s, want a 401 that says %q", r, c.says)
		}
	}
	if requests, records := len(g.Shop.Requests()), len(g.Audit("acme")); requests+records != 0 {
		t.Errorf("the shop received %d requests, and the audit %d records", requests, records)
	}
}

func TestAVerifiedTokenStillExpires(t *testing.T) {
	t.Parallel()
	g := gatewaytest.NewWorld(t).Start()
	token := g.Token(demo.Alice, demo.TokenClaims{"exp": g.Now().Add(time.Hour).Unix()})
	g.Advance(time.Hour - 20*time.Second)
	g.Call(token, "GET /orders/O-1001", "").Is(200)
	g.Advance(26 * time.Second)
	g.Call(token, "GET /orders/O-1001", "").Refused(401, "invalid_token")
}

func TestADirectAgentHasOnlyItsOwnScopes(t *testing.T) {
	t.Parallel()
	w := gatewaytest.NewWorld(t)
	w.Edit("countersign.yaml", "direct: true\n    scopes: *scopes", "direct: true\n    scopes: [orders:read]")
	g := w.Start()
	g.Call(g.Token(demo.Alice), "GET /orders/O-1001", "").Is(200)
	g.Refund(g.Token(demo.Alice), "O-1001", "R-1", "1").Refused(403, "insufficient_scope")
	wantWrites(t, g, 0)
}

func TestDiscoveredKeysAreRefetchedRarely(t *testing.T) {
	t.Parallel()
	var fetches atomic.Int64
	var down atomic.Bool
	server := httptest.NewUnstartedServer(nil)
	login := demo.NewLogin("http://" + server.Listener.Addr().String())
	server.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if down.Load() {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		if strings.HasSuffix(r.URL.Path, "openid-configuration") {
			fetches.Add(1)
		}
		login.ServeHTTP(w, r)
	})
	server.Start()
	defer server.Close()
	w := gatewaytest.NewWorld(t)
	w.Edit("countersign.yaml", w.Login.Issuer()+"\n    jwks_file: ./jwks.json", login.Issuer())
	g := w.Start()
	read := func(from *demo.Login) *gatewaytest.Reply {
		return g.Call(from.Token(demo.Alice, demo.TokenClaims{"azp": gatewaytest.DirectAgent}), "GET /orders/O-1001", "")
	}

	down.Store(true)
	read(login).Refused(503, "unavailable") // not 401, because the token may be valid
	down.Store(false)
	g.Advance(2 * time.Second)
	read(login).Is(200)
	login.RotateKey()
	read(login).Is(200)

	began, stranger := time.Now(), demo.NewLogin(login.Issuer())
	for range 20 {
		stranger.RotateKey()
		read(stranger).Refused(401, "invalid_token")
	}
	if most := 3 + int64(time.Since(began)/(10*time.Second)); fetches.Load() > most {
		t.Errorf("the keys were fetched %d times", fetches.Load())
	}
	down.Store(true)
	g.Advance(11 * time.Minute)
	read(login).Is(200) // the cached keys are used while the issuer is down
	gatewaytest.Eventually(t, "the failure to show", func() bool { return keysAreFailing(g) })
}

func keysAreFailing(g *gatewaytest.Gateway) bool {
	failing := regexp.MustCompile(`countersign_issuer_keys_failing\{.*\} 1`).MatchString(g.Do(g.MetricsURL, "", "GET /metrics", "").Body)
	return failing && strings.Contains(g.Log.String(), "an issuer's keys could not be refreshed")
}

func TestKeysOfAnUnsupportedKindAreSkipped(t *testing.T) {
	t.Parallel()
	const unsupported = `{"kty": "OKP", "crv": "Ed448", "kid": "a", "x": "AAAA"}, ` +
		`{"kty": "EC", "crv": "secp256k1", "kid": "b", "x": "AA", "y": "AA"}, {"kty": 7}`
	w := gatewaytest.NewWorld(t)
	publish := func(login *demo.Login) {
		w.Write("jwks.json", strings.Replace(string(login.JWKS()), "[", "["+unsupported+",", 1))
	}
	publish(w.Login)
	g, old := w.Start(), w.Token(demo.Alice)
	g.Call(old, "GET /orders/O-1001", "").Is(200)
	if !strings.Contains(g.Log.String(), "are skipped") || keysAreFailing(g) {
		t.Errorf("the log says %s", g.Log)
	}

	w.Login = demo.NewLogin(w.Login.Issuer()) // the issuer withdraws its key
	publish(w.Login)
	fresh := w.Token(demo.Alice)
	g.Call(old, "GET /orders/O-1001", "").Refused(401, "invalid_token")
	g.Call(fresh, "GET /orders/O-1001", "").Is(200)

	w.Write("jwks.json", `{"keys": [`)
	if g.Call(fresh, "GET /orders/O-1001", "").Is(200); !keysAreFailing(g) {
		t.Error("a broken file does not show")
	}
	w.Write("jwks.json", `{"keys": [`+unsupported+`]}`)
	g.Call(fresh, "GET /orders/O-1001", "").Refused(401, "invalid_token")
}

func TestATokenThatIsBoundToAKeyIsNoBearerToken(t *testing.T) {
	t.Parallel()
	g := gatewaytest.NewWorld(t).Start()
	for _, kind := range []string{"jkt", "x5t#S256"} {
		bound := demo.TokenClaims{"cnf": exactjson.Object{kind: "0ZcOCORZNYy-DWpqq30jZyJGHTN0d2HglBV3uiguA4I"}}
		if r := g.Call(g.Token(demo.Alice, bound), "GET /orders/O-1001", "").Refused(401, "invalid_token"); !strings.Contains(r.Body, "cnf") {
			t.Errorf("the refusal is %s", r)
		}
		g.Exchange(gatewaytest.Bot, g.Login.Token(demo.Alice, bound), "", "").Is(400).Has("error", "invalid_request")
		g.Do(g.ConsoleURL, g.Login.ConsoleToken(demo.Supervisor, bound), "GET /api/v1/operations", "").Refused(401, "invalid_token")
	}
	if asked := g.Shop.Requests(); len(asked) != 0 {
		t.Errorf("the shop received %v", asked)
	}
}
