package fleet

import (
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"countersign/proxy/internal/demo"
	"countersign/proxy/internal/store/redis/redistest"
	"countersign/proxy/internal/test/gatewaytest"
)

// writeCertificate borrows httptest's self-signed certificate for 127.0.0.1.
func writeCertificate(w *gatewaytest.World) {
	lender := httptest.NewTLSServer(nil)
	defer lender.Close()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	if err != nil {
		w.T.Fatal(err)
	}
	w.Write("redis.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw})))
	w.Write("redis.key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
}

func TestTLSAndARotatedPassword(t *testing.T) {
	t.Parallel()
	w := gatewaytest.NewWorld(t)
	writeCertificate(w)
	// The gateway gets the permissions that docs/operators/redis.md lists. The default user keeps its
	// own, because Redis replays its append-only file as that user and would otherwise restart empty.
	acl := func(password string) {
		w.Write("users.acl", "user default off ~* +@all\nuser gateway on >"+password+" ~countersign:* +@all -@dangerous +info +config|get\n")
	}
	acl("first-password")
	server := redistest.Start(t, "port 0", "tls-port PORT", "tls-auth-clients no", "aclfile "+w.Path("users.acl"),
		"tls-cert-file "+w.Path("redis.crt"), "tls-key-file "+w.Path("redis.key"))
	useRedis(w, "rediss://"+server.Addr, "timeout: 10s, username: gateway, password: {file: password}")

	refuses(w, "redis.password: ", "serve")
	w.Write("password", "wrong-password")
	refuses(w, "certificate", "serve")
	w.Edit("countersign.yaml", "username:", "tls: {ca_file: redis.crt}, username:")
	refuses(w, "WRONGPASS", "serve")

	w.Write("password", "first-password\r\n")
	g := w.Spawn()
	g.Refund(w.Token(demo.Alice), "O-1001", "R-1", "1.00").Is(http.StatusCreated)

	acl("second-password")
	server.Restart()
	awaitReadiness(g, http.StatusServiceUnavailable)
	w.Write("password", "second-password")
	awaitReadiness(g, http.StatusOK)
	g.Refund(w.Token(demo.Alice), "O-1001", "R-1", "1.00").Is(http.StatusCreated)
	g.Refund(w.Token(demo.Alice), "O-1002", "R-3", "1.00").Is(http.StatusCreated)
	wantWrites(w, 2)
	if strings.Contains(g.Log.String(), "t-password") || strings.Contains(g.Log.String(), "d-password") {
		t.Error("the log contains a password")
	}
}

func TestServeJudgesRedis(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, "appendonly no", "maxmemory-policy volatile-lru")
	w := newWorld(t, server.URL(), "timeout: 10s")
	refuses(w, "set maxmemory-policy to noeviction", "serve")
	server.Do("CONFIG", "SET", "maxmemory-policy", "noeviction")
	if log := w.Spawn().Log.String(); !strings.Contains(log, `"level":"WARN","msg":"Redis runs without persistence`) {
		t.Errorf("no warning in %s", log)
	}
	server.Kill()
	refuses(w, "state: redis at "+server.Addr, "serve")
}
