package main

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/dev/devca"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func TestAFetchedCRLOfANewerKeyRevokesAcrossAReload(t *testing.T) {
	t.Parallel()
	s, old, next := initialise(t, newTicker()), devca.New("partners"), devca.New("partners")
	var published atomic.Value
	published.Store([]byte("<html>"))
	repository := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(published.Load().([]byte)) }))
	defer repository.Close()
	succeed(t, next.Server("127.0.0.1").Write(s.path("server")))
	s.write("ca.pem", string(old.PEM())+string(next.PEM()))
	s.edit("gateway.yaml", "dev: true", fmt.Sprintf(`dev: true
channel:
  tls: {certificate: server.pem, private_key: server.key.pem}
  clients: {ca: ca.pem, fetch_crls: {urls: [%q], refresh: 50ms}, crl_reload: 50ms, optional: true}`, repository.URL))
	connect := func(client *devca.Identity) *testbed.Conn {
		conn := tls.Client(testbed.Dial(t, s.gateway), &tls.Config{RootCAs: next.Pool(), ServerName: "127.0.0.1", Certificates: client.TLS()})
		return &testbed.Conn{Conn: conn, Reader: bufio.NewReader(conn)}
	}
	await := func(conn *testbed.Conn, status int) {
		testkit.Eventually(t, fmt.Sprint("the answer is ", status), func() bool {
			response := conn.Send(testbed.Sign(s.partner, "GET", "/http/whole", "").Wire())
			return response.Body.Close() == nil && response.StatusCode == status
		})
	}

	s.check("gateway.yaml", 1, "FAIL +channel.clients.crls: .*neither DER nor PEM")
	o, agent := s.operate(), old.Client("agent")
	await(connect(agent), 503)
	before := next.CRL(time.Now().Add(time.Hour))
	published.Store(before)
	s.check("gateway.yaml", 0, "ok +channel.clients.crls: up to date")
	first, second := connect(agent), connect(agent)
	await(first, 200)
	await(second, 200)

	published.Store(next.CRL(time.Now().Add(time.Hour), agent))
	await(first, 403)
	published.Store(before)
	o.reload("the config was reloaded")
	o.stderr.Await(t, "older than the one in use")
	await(second, 403)
}
