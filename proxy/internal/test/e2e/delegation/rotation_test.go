package delegation_test

import (
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/golang-jwt/jwt/v5"

	"countersign/proxy/internal/demo"
	"countersign/proxy/internal/test/gatewaytest"
)

func TestKeysRotateUnderARunningGateway(t *testing.T) {
	w := newWorld(t)
	gatewaytest.Program(t) // build first, so that no token expires during the build
	g := w.Start()
	issue := func() (token, key string) {
		token = g.Exchange(bot, g.Login.Token(demo.Alice), "orders:read", "").Is(200).Text("access_token")
		parsed, _, _ := jwt.NewParser().ParseUnverified(token, jwt.MapClaims{})
		return token, parsed.Header["kid"].(string)
	}
	rotate := func(args ...string) {
		before := g.Call("", "GET /countersign/jwks.json", "").Is(200).Body
		if output, code := w.Command(append([]string{"keys", "rotate"}, args...)...); code != 0 {
			t.Fatal(output)
		}
		gatewaytest.Eventually(t, "the new keys to be published", func() bool {
			return g.Call("", "GET /countersign/jwks.json", "").Body != before
		})
	}
	// Another JOSE library reads the published keys.
	published := func(token string) bool {
		_, err := oidc.NewRemoteKeySet(t.Context(), g.AgentsURL+"/countersign/jwks.json").VerifySignature(t.Context(), token)
		return err == nil
	}

	old, oldKey := issue()
	rotate()
	if _, key := issue(); key != oldKey {
		t.Error("the new key signs before every replica can have it")
	}
	g.Advance(2 * time.Minute)
	fresh, freshKey := issue()
	if freshKey == oldKey {
		t.Error("the old key still signs")
	}
	for _, token := range []string{old, fresh} {
		g.Call(token, readOrder, "").Is(200)
		if !published(token) {
			t.Error("the published keys do not verify a live token")
		}
	}

	rotate("--compromised")
	for _, token := range []string{old, fresh} {
		g.Call(token, readOrder, "").Refused(401, "invalid_token")
		if published(token) {
			t.Error("a compromised key is still published")
		}
	}
	next, _ := issue()
	g.Call(next, readOrder, "").Is(200)
}
