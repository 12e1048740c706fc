package config

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"

	"countersign/proxy/internal/value/yamlfile"
)

// ClientTLS names a private CA and a client certificate.
type ClientTLS struct {
	CAFile   string `yaml:"ca_file"`
	CertFile string `yaml:"cert_file"`
	KeyFile  string `yaml:"key_file"`
}

func (c *Config) checkClientTLS(at *yamlfile.Node, t *ClientTLS) {
	if t == nil {
		return
	}
	c.resolve(&t.CAFile, &t.CertFile, &t.KeyFile)
	if t.CertFile != "" || t.KeyFile != "" {
		at.Require("cert_file", "key_file")
	}
}

// Load reads the files and returns the TLS configuration. A nil ClientTLS gives one that trusts the
// system's CAs.
func (t *ClientTLS) Load() (*tls.Config, error) {
	c := &tls.Config{MinVersion: tls.VersionTLS12}
	if t == nil {
		return c, nil
	}
	if t.CAFile != "" {
		pem, err := os.ReadFile(t.CAFile)
		if err != nil {
			return nil, err
		}
		if c.RootCAs = x509.NewCertPool(); !c.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%s contains no PEM certificate", t.CAFile)
		}
	}
	if t.CertFile == "" {
		return c, nil
	}
	// The certificate is read at each handshake, so that renewing it needs no restart.
	c.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		pair, err := tls.LoadX509KeyPair(t.CertFile, t.KeyFile)
		return &pair, err
	}
	_, err := c.GetClientCertificate(nil)
	return c, err
}
