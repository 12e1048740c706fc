package demo_test

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"countersign/proxy/internal/demo"
)

func TestBrowserLogin(t *testing.T) {
	server := httptest.NewUnstartedServer(nil)
	login := demo.NewLogin("http://" + server.Listener.Addr().String())
	login.AddClient(demo.Client{ID: "console", Secret: "s+/", Origin: "http://127.0.0.1:8081"})
	server.Config.Handler = login
	server.Start()
	defer server.Close()

	provider, err := oidc.NewProvider(t.Context(), login.Issuer())
	if err != nil {
		t.Fatal(err)
	}
	client := oauth2.Config{ClientID: "console", ClientSecret: "s+/", Endpoint: provider.Endpoint(), RedirectURL: "http://127.0.0.1:8081/back"}
	verifier := oauth2.GenerateVerifier()
	visit := func(client oauth2.Config, more string) *httptest.ResponseRecorder {
		page := httptest.NewRecorder()
		link := client.AuthCodeURL("st", oauth2.S256ChallengeOption(verifier), oidc.Nonce("n")) + more
		login.ServeHTTP(page, httptest.NewRequest(http.MethodGet, link, nil))
		return page
	}
	signIn := func() string {
		back, _ := url.Parse(visit(client, "&login_hint=sofia").Header().Get("Location"))
		if back.Query().Get("state") != "st" {
			t.Fatalf("sent back to %s", back)
		}
		return back.Query().Get("code")
	}

	if page := visit(client, "").Body.String(); !strings.Contains(page, "login_hint=sofia") {
		t.Errorf("the page offers no supervisor:\n%s", page)
	}
	elsewhere := client
	elsewhere.RedirectURL = "http://127.0.0.1:8082/back"
	if page := visit(elsewhere, "&login_hint=sofia"); page.Code != http.StatusBadRequest {
		t.Errorf("an unregistered redirect got %d", page.Code)
	}
	if _, err := client.Exchange(t.Context(), signIn(), oauth2.VerifierOption("wrong")); err == nil {
		t.Error("a wrong verifier was accepted")
	}

	code := signIn()
	token, err := client.Exchange(t.Context(), code, oauth2.VerifierOption(verifier))
	if err != nil {
		t.Fatal(err)
	}
	id, err := provider.Verifier(&oidc.Config{ClientID: "console"}).Verify(t.Context(), token.Extra("id_token").(string))
	if err != nil {
		t.Fatal(err)
	}
	var claims struct {
		Roles    []string
		AuthTime int64 `json:"auth_time"`
	}
	if err := id.Claims(&claims); err != nil || id.Subject != "sofia" || id.Nonce != "n" ||
		claims.AuthTime == 0 || claims.Roles[0] != "supervisor" {
		t.Errorf("ID token: %+v %+v %v", id, claims, err)
	}
	if _, err := client.Exchange(t.Context(), code, oauth2.VerifierOption(verifier)); err == nil {
		t.Error("a code was accepted twice")
	}
}
