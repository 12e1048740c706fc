package server_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"countersign/proxy/internal/demo"
	"countersign/proxy/internal/test/gatewaytest"
)

// issueCertificate writes a new certificate and key, and returns a client that trusts only that
// certificate.
func issueCertificate(w *gatewaytest.World) *http.Client {
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	certificate, certificateErr := x509.CreateCertificate(rand.Reader, template, template, public, private)
	key, keyErr := x509.MarshalPKCS8PrivateKey(private)
	if err := errors.Join(certificateErr, keyErr); err != nil {
		w.T.Fatal(err)
	}
	w.Write("cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})))
	w.Write("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(w.Read("cert.pem")))
	return &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true}}
}

func TestEveryListenerSpeaksTLS(t *testing.T) {
	t.Parallel()
	w := gatewaytest.NewWorld(t)
	w.Append("countersign.yaml", "tls: {cert_file: cert.pem, key_file: key.pem}\n")
	client := issueCertificate(w)
	g := w.Start()
	g.Client = client
	g.Refund(g.Token(demo.Alice), "O-1001", "R-1", "10").Is(201)
	g.Console(demo.Operator, "GET /audit", "").Is(200)
	g.Do(g.MetricsURL, "", "GET /metrics", "").Is(200)
	before := len(g.Shop.Requests())
	for _, url := range []string{g.AgentsURL, g.ConsoleURL, g.MetricsURL} {
		plain := "http" + strings.TrimPrefix(url, "https")
		r := g.Do(plain, g.Token(demo.Alice), "GET /orders/O-1001", "")
		if (r.Status != 400 && r.Status != 0) || len(g.Shop.Requests()) != before {
			t.Errorf("%s answers %s", plain, r)
		}
	}

	client.CloseIdleConnections()
	g.Client = issueCertificate(w)
	gatewaytest.Eventually(t, "the renewed certificate to serve", func() bool {
		return g.Do(g.MetricsURL, "", "GET /healthz", "").Status == 200
	})
}
