package upstream_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"strings"
	"testing"
	"time"

	"countersign/proxy/internal/upstream"
)

// issueClient writes a self-signed client.pem and client.key, and adds the certificate to trusted.
func issueClient(t *testing.T, dir, name string, trusted *x509.CertPool) {
	t.Helper()
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		t.Fatal(err)
	}
	key, _ := x509.MarshalPKCS8PrivateKey(private)
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	trusted.AppendCertsFromPEM(certificate)
	writeFile(t, dir, "client.pem", string(certificate))
	writeFile(t, dir, "client.key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
}

// privateShop serves HTTP/2 under a CA of its own, which it writes to ca.pem.
func privateShop(t *testing.T, dir string, settings *tls.Config) *shop {
	s := unstartedShop(t, func(w http.ResponseWriter, r *http.Request) {
		for _, client := range r.TLS.PeerCertificates {
			fmt.Fprintf(w, "%q", client.Subject.CommonName)
		}
	})
	s.TLS, s.EnableHTTP2, s.Config.ErrorLog = settings, true, log.New(io.Discard, "", 0)
	s.TLS.NextProtos = []string{"h2", "http/1.1"}
	s.StartTLS()
	writeFile(t, dir, "ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Certificate().Raw})))
	return s
}

func TestAPrivateCAIsTrustedOnlyWhenNamed(t *testing.T) {
	dir := t.TempDir()
	s := privateShop(t, dir, &tls.Config{})
	if _, err := connect(t, dir, "{url: %q}", s.URL).write("acme", "{}"); !errors.Is(err, upstream.ErrNotSent) || s.calls() != 0 {
		t.Errorf("an unknown CA gave %v after %d calls", err, s.calls())
	}
	f := connect(t, dir, "{url: %q, tls: {ca_file: ca.pem}}", s.URL)
	f.must(f.read("acme"))
	f.must(f.write("acme", "{}"))
	f.must(f.write("acme", ""))
	if s.calls() != 3 {
		t.Errorf("the shop saw %d calls, want 3", s.calls())
	}
}

func TestAClientCertificateIsPresentedAndRenewed(t *testing.T) {
	dir, trusted := t.TempDir(), x509.NewCertPool()
	issueClient(t, dir, "first", trusted)
	s := privateShop(t, dir, &tls.Config{ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: trusted})
	if _, err := connect(t, dir, "{url: %q, tls: {ca_file: ca.pem}}", s.URL).read("acme"); err == nil {
		t.Error("the shop took a client without a certificate")
	}
	f := connect(t, dir, "{url: %q, tls: {ca_file: ca.pem, cert_file: client.pem, key_file: client.key}}", s.URL)
	if got := f.must(f.read("acme")).Body; got != "first" {
		t.Errorf("the shop saw %v", got)
	}
	issueClient(t, dir, "second", trusted)
	if got := f.must(f.write("acme", "{}")).Body; got != "second" {
		t.Errorf("on a new connection the shop saw %v", got)
	}
}

func TestAWrongCertificateFileIsNamedAtStart(t *testing.T) {
	dir := t.TempDir()
	writeFile(t, dir, "junk.pem", "not PEM")
	for settings, want := range map[string]string{
		"{ca_file: junk.pem}":                         "junk.pem contains no PEM certificate",
		"{ca_file: absent.pem}":                       "absent.pem",
		"{cert_file: junk.pem, key_file: junk.pem}":   "upstreams.shop.tls",
		"{cert_file: junk.pem, key_file: absent.key}": "absent.key",
		"{cert_file: junk.pem}":                       `"key_file" is required`,
	} {
		_, err := tryConnect(t, dir, `{url: "https://shop.example.com", tls: `+settings+"}")
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", settings, err, want)
		}
	}
}
