package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// selfSigned writes a certificate that is its own CA, for both ends on loopback.
func (s *setup) selfSigned() (certificate, key string) {
	private := testkit.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		NotAfter: time.Now().Add(time.Hour), NotBefore: time.Now().Add(-time.Hour), IsCA: true, BasicConstraintsValid: true,
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	template.Subject.CommonName = "test"
	encode := func(kind string, der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	return s.write("tls.crt", encode("CERTIFICATE", testkit.Must(x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)))),
		s.write("tls.key", encode("PRIVATE KEY", testkit.Must(x509.MarshalPKCS8PrivateKey(private))))
}

func expectStatus(t *testing.T, address string, request *testbed.Request, status int) {
	t.Helper()
	if got := testbed.Dial(t, address).Send(request.Wire()); got.StatusCode != status {
		t.Errorf("got %s %s", got.Status, got.Header.Get("Bank-Error"))
	}
}

func TestTwoGatewaysShareRedisOverTLSUnderAnACL(t *testing.T) {
	upstream := newTicker()
	s := initialise(t, upstream)
	certificate, key := s.selfSigned()
	port := testkit.FreePort()
	redis := testkit.StartRedis(t, testkit.Durable, testkit.GatewayUser,
		fmt.Sprintf("tls-port %s\ntls-cert-file %q\ntls-ca-cert-file %[2]q\ntls-key-file %q", port, certificate, key))
	s.edit("gateway.yaml", "state_dir: state", "redis:\n  addresses: [127.0.0.1:"+port+"]\n  username: gateway\n  password_file: password\n"+
		"  tls: {ca: tls.crt, certificate: tls.crt, private_key: tls.key}")

	s.write("password", "mistyped\n")
	if p := launch(t, "serve", "-c", s.path("gateway.yaml")).expectExit(t, 1, "WRONGPASS"); strings.Contains(p.stderr.String(), "mistyped") {
		t.Error("the password is in the log")
	}
	s.write("password", "the-password\r\n")
	first, second := s.serve("--first-start"), testkit.FreeAddress()
	s.edit("gateway.yaml", `listen: "`+s.gateway, `listen: "`+second)
	s.serve()

	a, b := testbed.Sign(s.partner, "GET", "/http/whole", ""), testbed.Sign(s.partner, "GET", "/http/whole", "")
	expectStatus(t, s.gateway, a, 200)
	expectStatus(t, second, a, 401)
	expectStatus(t, second, b, 200)
	expectStatus(t, s.gateway, b, 401)

	redis.CLI("flushall")
	expectStatus(t, second, a, 503)
	first.stderr.Await(t, "the nonce store was lost")
	redis.Kill()
	expectStatus(t, s.gateway, testbed.Sign(s.partner, "GET", "/http/whole", ""), 503)
	if calls := upstream.calls.Load(); calls != 2 {
		t.Errorf("the upstream had %d calls", calls)
	}
}

func TestBackupOfRedisCostsNoCall(t *testing.T) {
	s, redis := initialise(t, newTicker()), testkit.StartRedis(t)
	s.edit("gateway.yaml", "state_dir: state", "redis: {addresses: ['"+redis.Address+"']}")
	gateway := s.serve("--first-start")
	before, after := testbed.Sign(s.partner, "GET", "/http/whole", ""), testbed.Sign(s.partner, "GET", "/http/whole", "")
	expectStatus(t, s.gateway, before, 200)
	backup := redis.Backup()
	expectStatus(t, s.gateway, after, 200)
	expectStatus(t, s.gateway, before, 401)

	redis.Restore(backup)
	gateway.stderr.Await(t, "the nonce store was lost")
	expectStatus(t, s.gateway, after, 503)
}

func TestProductionSaysWhatRedisWithoutConfigNeeds(t *testing.T) {
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if w.Header().Set("Content-Type", "application/json"); testbed.AnswerProbe(w, r) {
			return
		}
		_, _ = io.WriteString(w, map[string]string{"GET": testbed.Card("officer"), "POST": `{"jsonrpc":"2.0","id":1,"result":{"tools":[]}}`}[r.Method])
	}))
	defer upstream.Close()
	for name, withoutConfig := range map[string]string{"renamed": "\nrename-command config \"\"", "denied": " -config"} {
		t.Run(name, func(t *testing.T) {
			s, redis := &setup{t: t, dir: t.TempDir(), gateway: testkit.FreeAddress()}, testkit.StartRedis(t, testkit.Durable, testkit.GatewayUser+withoutConfig)
			launch(t, "init", s.dir, "--production", "--authority", s.gateway, "--listen", s.gateway, "--upstream", upstream.URL).expectExit(t, 0, "")
			s.supplyFiles()
			s.supplyDevice("gateway.yaml", "bank/sign")
			launch(t, "card", "pin", "-c", s.path("gateway.yaml")).expectExit(t, 0, "")
			s.write("password", "the-password")
			s.edit("gateway.yaml", "state_dir: state", "redis: {addresses: ['"+redis.Address+"'], username: gateway, password_file: password}")
			s.check("gateway.yaml", 1, `FAIL +redis: .*appendfsync is "always".*set redis.vouch_for_fsync: true`)
			launch(t, "serve", "-c", s.path("gateway.yaml")).expectExit(t, 1, "set redis.vouch_for_fsync: true")

			s.edit("gateway.yaml", "username: gateway", "vouch_for_fsync: true, username: gateway")
			s.check("gateway.yaml", 0, "ok +redis")
			s.serve("--first-start")
		})
	}
}
