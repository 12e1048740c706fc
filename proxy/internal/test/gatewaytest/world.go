// Package gatewaytest runs real gateways for tests, either in the test's process or as a separate
// one. Each gateway talks to the demo shop and the demo login server on loopback.
package gatewaytest

import (
	"io/fs"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"countersign/proxy/internal/demo"
)

// The agents and credentials of a World.
const (
	DirectAgent = "desktop-client"
	Bot         = "support-bot" // exchanges tokens, as does Helper
	Helper      = "helper-bot"
	BotSecret   = "secret-of-the-bots"
	ReadKey     = "shop-read-key-0123"
	WriteKey    = "shop-write-key-4567"
)

// configFile is a World's countersign.yaml. NewWorld replaces ISSUER and SHOP with their URLs.
const configFile = `version: 1
environment: test
state: ./state
platform_tenant: acme
listen:
  agents: 127.0.0.1:0
  console: 127.0.0.1:0
  metrics: 127.0.0.1:0
limits:
  policy_time: 30s
issuers:
  - url: ISSUER
    jwks_file: ./jwks.json
    tenants: [acme, globex]
    audience: countersign
    console:
      audience: countersign-console
      clients: [back-office]
    claims:
      tenant: org_id
      roles: roles
      extra:
        customer: customer_id
agents:
  support-bot:
    secret: {file: bot-secret}
    scopes: &scopes [orders:read, refunds:create, tickets:read, cards:read, emails:send, invoices:pay, users:delete]
  helper-bot:
    secret: {file: bot-secret}
    scopes: *scopes
  desktop-client:
    direct: true
    scopes: *scopes
upstreams:
  shop:
    url: SHOP
    timeout: 20s
    auth:
      bearer: {file: read-key}
    write_auth:
      bearer: {file: write-key}
`

// World is a shop, a login server and a folder with a gateway's files. Change the
// files with Edit, Append and Write, and then Start or Spawn gateways on them.
type World struct {
	T       testing.TB
	Shop    *demo.Shop
	ShopURL string
	Login   *demo.Login
	Dir     string

	skew atomic.Int64
}

// Options choose a World's shop and policy.
type Options struct {
	Shop   demo.Options // NewWorld sets its ReadKey and WriteKey
	Policy string       // the policy folder, relative to the repository's root; the example by default
}

// NewWorld returns a world whose servers and files are cleaned up when the test ends.
func NewWorld(t testing.TB, options ...Options) *World {
	t.Helper()
	o := Options{}
	if len(options) > 0 {
		o = options[0]
	}
	if o.Policy == "" {
		o.Policy = "testdata/example/policy"
	}
	o.Shop.ReadKey, o.Shop.WriteKey = ReadKey, WriteKey
	w := &World{T: t, Shop: demo.NewShop(o.Shop), Dir: t.TempDir()}

	shop := httptest.NewServer(w.Shop)
	login := httptest.NewUnstartedServer(nil)
	w.ShopURL, w.Login = shop.URL, demo.NewLogin("http://"+login.Listener.Addr().String())
	w.Login.Now, login.Config.Handler = w.Now, w.Login
	login.Start()
	t.Cleanup(func() {
		shop.CloseClientConnections()
		shop.Close()
		login.Close()
	})

	w.must(os.CopyFS(w.Path("policy"), os.DirFS(filepath.Join(Root(), o.Policy))))
	w.Write("countersign.yaml", strings.NewReplacer("ISSUER", w.Login.Issuer(), "SHOP", shop.URL).Replace(configFile))
	w.Write("jwks.json", string(w.Login.JWKS()))
	w.Write("bot-secret", BotSecret)
	w.Write("read-key", ReadKey)
	w.Write("write-key", WriteKey)
	return w
}

// Root returns the repository's root.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", "..", "..")
}

// Now returns the time on the world's clock, which the login server and the gateways from Start
// use. Gateways from Spawn use the real clock.
func (w *World) Now() time.Time { return time.Now().Add(time.Duration(w.skew.Load())) }

// Advance moves the world's clock forward.
func (w *World) Advance(d time.Duration) { w.skew.Add(int64(d)) }

// Path returns the full path of a file in the world's folder.
func (w *World) Path(name string) string { return filepath.Join(w.Dir, name) }

// Read returns a file's text.
func (w *World) Read(name string) string {
	w.T.Helper()
	data, err := os.ReadFile(w.Path(name))
	w.must(err)
	return string(data)
}

// Write creates or replaces a file atomically, so a running gateway never reads half of it.
func (w *World) Write(name, text string) {
	w.T.Helper()
	temp := w.Path(".writing")
	w.must(os.MkdirAll(filepath.Dir(w.Path(name)), fs.ModePerm))
	w.must(os.WriteFile(temp, []byte(text), 0o600))
	w.must(os.Rename(temp, w.Path(name)))
}

// Append adds text to the end of a file.
func (w *World) Append(name, text string) {
	w.T.Helper()
	w.Write(name, w.Read(name)+text)
}

// Edit replaces the first occurrence of old in a file. It fails the test if there is none.
func (w *World) Edit(name, old, text string) {
	w.T.Helper()
	content := w.Read(name)
	if !strings.Contains(content, old) {
		w.T.Fatalf("%s does not contain %q", name, old)
	}
	w.Write(name, strings.Replace(content, old, text, 1))
}

// Token returns a user's token from the login server, issued to DirectAgent. It can call tools
// without a token exchange.
func (w *World) Token(subject string, changes ...demo.TokenClaims) string {
	return w.Login.Token(subject, append([]demo.TokenClaims{{"azp": DirectAgent}}, changes...)...)
}

func (w *World) must(err error) {
	w.T.Helper()
	if err != nil {
		w.T.Fatal(err)
	}
}

// Eventually polls a condition until it is true, and fails the test after a minute. That is long
// enough for a busy machine.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting for %s", what)
		}
	}
}
