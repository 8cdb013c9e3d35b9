//go:build linux || darwin

package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/dev/devca"
	"github.com/qifeng-gateway/qifeng/internal/dev/sampleissuer"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

const (
	securedGateway = `dev: true
channel:
  tls: {certificate: server.pem, private_key: server.key.pem}
  clients: {ca: ca.pem, without_crl: true}
issuers: [{name: sample, issuer: "%s", audience: bank, jwks: {url: "%[1]s/jwks"}, tls: {ca: ca.pem}}]`
	securedApp = `id: demo-partner
    certificates: [{file: agent.pem}]
    issuer: sample
    client_ids: [client]`
	securedAdapter = `listen: unix:a.sock
tls: {ca: ca.pem, certificate: agent.pem, private_key: agent.key.pem}
callers: [{name: us, uid: %d, operations: [/http/ GET]}]
oauth:
  token_endpoint: %s/token
  client_id: client
  tls: {ca: ca.pem, certificate: agent.pem, private_key: agent.key.pem}
  grants: [token_exchange]
  binding: certificate`
)

func TestAdapterOnASocketWithACertificateBoundToken(t *testing.T) {
	ca := devca.New("ca")
	server, agent := ca.Server("127.0.0.1"), ca.Client("agent")
	login := httptest.NewUnstartedServer(nil)
	loginURL := "https://" + login.Listener.Addr().String()
	issuer := sampleissuer.New(loginURL, "bank")
	issuer.AddClient(sampleissuer.Client{ID: "client", Certificate: testkit.Must(x509.ParseCertificate(agent.Certificate.Raw))})
	login.Config.Handler, login.TLS = issuer, &tls.Config{Certificates: server.TLS(), ClientAuth: tls.RequestClientCert}
	login.StartTLS()
	t.Cleanup(login.Close)

	var forwarded atomic.Int64
	s := initialise(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, "call ", forwarded.Add(1)) }))
	testbed.Folder{T: t, Dir: s.dir}.Keep(map[string]*devca.Identity{"ca": &ca.Identity, "server": server, "agent": agent})
	s.edit("gateway.yaml", "dev: true", fmt.Sprintf(securedGateway, loginURL))
	s.edit("gateway.yaml", "id: demo-partner", securedApp)
	s.edit("adapter.yaml", `gateway: "http:`, `gateway: "https:`)
	s.edit("adapter.yaml", fmt.Sprintf("listen: %q", s.adapter), fmt.Sprintf(securedAdapter, os.Getuid(), loginURL))
	s.serve()

	t.Chdir(s.dir) // which keeps the socket's path short
	transport := &http.Transport{DisableKeepAlives: true, DialContext: func(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", "a.sock") }}
	expect := func(method, want string) {
		t.Helper()
		request := testkit.Must(http.NewRequest(method, "http://localhost/http/", nil))
		request.Header.Set("Authorization", "Bearer "+issuer.AddUser("ann", nil))
		response := testkit.Must(transport.RoundTrip(request))
		defer func() { _ = response.Body.Close() }()
		if got := string(testkit.Must(io.ReadAll(response.Body))); !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	first := s.listening("adapter", "-c", "adapter.yaml")
	expect("POST", "operation_not_listed")
	expect("GET", "call 1")

	first.kill()
	s.edit("adapter.yaml", fmt.Sprint("uid: ", os.Getuid()), fmt.Sprint("uid: ", os.Getuid()+1))
	s.listening("adapter", "-c", "adapter.yaml")
	if expect("GET", "unknown_caller"); forwarded.Load() != 1 || issuer.Granted() != 1 {
		t.Errorf("%d calls were forwarded, and %d tokens granted", forwarded.Load(), issuer.Granted())
	}
}
