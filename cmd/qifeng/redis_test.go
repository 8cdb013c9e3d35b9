package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/testbed"
	"github.com/qifeng-gateway/qifeng/internal/testkit"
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

	expect := func(address string, request *testbed.Request, status int) {
		t.Helper()
		if got := testbed.Dial(t, address).Send(request.Wire()); got.StatusCode != status {
			t.Errorf("got %s %s", got.Status, got.Header.Get("Bank-Error"))
		}
	}
	a, b := testbed.Sign(s.partner, "GET", "/http/whole", ""), testbed.Sign(s.partner, "GET", "/http/whole", "")
	expect(s.gateway, a, 200)
	expect(second, a, 401)
	expect(second, b, 200)
	expect(s.gateway, b, 401)

	redis.CLI("flushall")
	expect(second, a, 503)
	first.stderr.Await(t, "the nonce store was lost")
	redis.Kill()
	expect(s.gateway, testbed.Sign(s.partner, "GET", "/http/whole", ""), 503)
	if calls := upstream.calls.Load(); calls != 2 {
		t.Errorf("the upstream had %d calls", calls)
	}
}
