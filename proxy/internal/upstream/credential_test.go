package upstream_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"countersign/proxy/internal/upstream"
)

func basic(pair string) string { return "Basic " + base64.StdEncoding.EncodeToString([]byte(pair)) }

func TestEachWayToPresentACredential(t *testing.T) {
	t.Setenv("KEY", " key-0123456789\r\n")
	for _, c := range []struct{ auth, header, want string }{
		{"{bearer: {env: KEY}}", "Authorization", "Bearer key-0123456789"},
		{"{basic: {user: ck_1, password: {env: KEY}}}", "Authorization", basic("ck_1:key-0123456789")},
		{"{basic: {user: {env: KEY}}}", "Authorization", basic("key-0123456789:")},
		{"{header: {name: X-Api-Key, value: {env: KEY}}}", "X-Api-Key", "key-0123456789"},
	} {
		t.Run(c.auth, func(t *testing.T) {
			s := newShop(t, func(w http.ResponseWriter, r *http.Request) {
				fmt.Fprintf(w, `{"debug": [%q, "the key is key-0123456789"]}`, r.Header.Get(c.header))
			})
			f := connect(t, "", "{url: %q, auth: %s}", s.URL, c.auth)
			reply := fmt.Sprint(f.must(f.read("acme")).Body)
			if got := s.headers(c.header); got != c.want {
				t.Errorf("the shop saw %q, want %q", got, c.want)
			}
			if strings.Contains(reply, "0123456789") || strings.Contains(reply, c.want) {
				t.Errorf("the echoed credential was kept: %s", reply)
			}
		})
	}
}

func TestEachTenantHasItsOwnAccount(t *testing.T) {
	for _, name := range []string{"READ", "WRITE", "GLOBEX"} {
		t.Setenv(name, strings.ToLower(name))
	}
	shared, own := newShop(t, nil), newShop(t, nil)
	f := connect(t, "", `{url: %q, auth: {bearer: {env: READ}}, write_auth: {bearer: {env: WRITE}}, tenants: {
    acme: {headers: {Shop-Account: acct_acme}},
    globex: {url: %q, auth: {bearer: {env: GLOBEX}}}}}`, shared.URL, own.URL)
	for _, tenant := range []string{"acme", "globex"} {
		f.must(f.read(tenant))
		f.must(f.write(tenant, "{}"))
	}
	for got, want := range map[string]string{
		shared.headers("Authorization"): "Bearer read|Bearer write",
		shared.headers("Shop-Account"):  "acct_acme|acct_acme",
		own.headers("Authorization"):    "Bearer globex|Bearer globex",
		own.headers("Shop-Account"):     "|",
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	_, err := f.Write(t.Context(), f.address("acme", &upstream.Request{Method: http.MethodPost}), forUserOf("initech"), f.deadline())
	if !errors.Is(err, upstream.ErrNoAccount) || shared.calls() != 2 {
		t.Errorf("an unlisted tenant: %v after %d calls", err, shared.calls())
	}
}

func TestAPolicyCannotChooseTheAccount(t *testing.T) {
	s := newShop(t, nil)
	f := connect(t, "", "{url: %q, headers: {shop-account: acct_acme}}", s.URL)
	r := f.address("acme", &upstream.Request{Method: http.MethodGet, Header: map[string]string{"Shop-Account": "acct_globex"}})
	if f.must(f.Read(t.Context(), r, forUserOf("acme"))); s.headers("Shop-Account") != "acct_acme" {
		t.Errorf("the shop saw %q", s.headers("Shop-Account"))
	}
}

func TestAMissingCredentialSendsNothing(t *testing.T) {
	s := newShop(t, nil)
	f := connect(t, t.TempDir(), "{url: %q, auth: {bearer: {file: absent}}}", s.URL)
	if _, err := f.write("acme", "{}"); !errors.Is(err, upstream.ErrNotSent) || s.calls() != 0 {
		t.Errorf("got %v after %d calls", err, s.calls())
	}
}

func writeFile(t *testing.T, dir, name, text string) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestARotatedFileNeedsNoRestart(t *testing.T) {
	dir, s := t.TempDir(), newShop(t, nil)
	writeFile(t, dir, "key", "\ufeffold\r\n")
	f := connect(t, dir, "{url: %q, auth: {bearer: {file: key}}}", s.URL)
	if f.must(f.read("acme")); s.headers("Authorization") != "Bearer old" {
		t.Fatalf("the shop saw %q", s.headers("Authorization"))
	}
	writeFile(t, dir, "key", "rotated\n")
	for deadline := time.Now().Add(time.Minute); !strings.HasSuffix(s.headers("Authorization"), "Bearer rotated"); f.must(f.read("acme")) {
		if time.Sleep(50 * time.Millisecond); time.Now().After(deadline) {
			t.Fatal("the new key was never used")
		}
	}
}

// tokenServer starts an OAuth server that issues numbered tokens. Like Shopify's, it accepts the
// client's credentials only in the form body.
func tokenServer(t *testing.T, lifetime int) *shop {
	t.Setenv("SECRET", "client-secret-1")
	var issued atomic.Int64
	return newShop(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if r.FormValue("grant_type") != "client_credentials" ||
			r.FormValue("client_id") != "app" || r.FormValue("client_secret") != "client-secret-1" {
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprintf(w, `{"error": "invalid_client", "error_description": %q}`, r.FormValue("client_secret"))
			return
		}
		fmt.Fprintf(w, `{"access_token": "token-%d", "expires_in": %d}`, issued.Add(1), lifetime)
	})
}

const oauth = "{url: %q, auth: {oauth2: {token_url: %q, client_id: app, client_secret: {env: SECRET}%s}}}"

func TestAnOAuthTokenIsKeptUntilItIsRefused(t *testing.T) {
	var refuse atomic.Bool
	s := newShop(t, func(w http.ResponseWriter, _ *http.Request) {
		if refuse.Swap(false) {
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	f := connect(t, "", oauth, s.URL, tokenServer(t, 3600).URL, "")
	f.must(f.read("acme"))
	refuse.Store(true)
	f.must(f.write("acme", "{}"))
	f.must(f.read("acme"))
	if got := s.headers("Authorization"); got != "Bearer token-1|Bearer token-1|Bearer token-2" {
		t.Errorf("the shop saw %q", got)
	}
}

func TestAnOAuthTokenIsRenewedAndCanGoInANamedHeader(t *testing.T) {
	s := newShop(t, nil)
	f := connect(t, "", oauth, s.URL, tokenServer(t, 1).URL, ", header: X-Access-Token")
	f.must(f.read("acme"))
	f.must(f.read("acme"))
	if got := s.headers("X-Access-Token") + s.headers("Authorization"); got != "token-1|token-2|" {
		t.Errorf("the shop saw %q", got)
	}
}

func TestARefusedOAuthClientSendsNothingAndShowsNoSecret(t *testing.T) {
	s, tokens := newShop(t, nil), tokenServer(t, 3600)
	t.Setenv("SECRET", "wrong-secret-2")
	_, err := connect(t, "", oauth, s.URL, tokens.URL, "").write("acme", "{}")
	if !errors.Is(err, upstream.ErrNotSent) || strings.Contains(err.Error(), "wrong-secret") || s.calls() != 0 {
		t.Errorf("got %v after %d calls", err, s.calls())
	}
}

func TestReachingTheTokenServerIsNotReachingTheShop(t *testing.T) {
	f := connect(t, "", oauth, hangUp(t), tokenServer(t, 3600).URL, "")
	if _, err := f.write("acme", "{}"); !errors.Is(err, upstream.ErrNotSent) {
		t.Errorf("got %v, want ErrNotSent", err)
	}
}
