package main

import (
	"bufio"
	"crypto"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/emmansun/gmsm/sm2"
	"github.com/emmansun/gmsm/smx509"

	"github.com/qifeng-gateway/qifeng/internal/dev/devca"
	"github.com/qifeng-gateway/qifeng/internal/dev/sampleissuer"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/internal/transport/secure"
	"github.com/qifeng-gateway/qifeng/internal/transport/tlcp"
)

// pairEntry names the files that devca.Pair writes, as keys of a tlcp section on one line.
func pairEntry(stem string) string {
	return fmt.Sprintf("signing: {certificate: %[1]s-sign.pem, private_key: %[1]s-sign.key.pem}, encryption: {certificate: %[1]s-enc.pem, private_key: %[1]s-enc.key.pem}", stem)
}

var adapterTLCP = regexp.MustCompile(`(?m)^tlcp:.*\n(  .*\n)*`)

// variant writes adapter.yaml under another name, with another line in place of its tlcp section.
func (s *setup) variant(name, line string) string {
	s.write(name, adapterTLCP.ReplaceAllLiteralString(s.read("adapter.yaml"), line+"\n"))
	return name
}

// handshake returns a connection to the gateway, which carries HTTP/1.1.
func (s *setup) handshake(client secure.Client) (*testbed.Conn, error) {
	conn, _, err := client.Dialer("127.0.0.1").Handshake(s.t.Context(), testbed.Dial(s.t, s.gateway))
	return &testbed.Conn{Conn: conn, Reader: bufio.NewReader(conn)}, err
}

func (s *setup) statusOn(conn *testbed.Conn) int {
	response := conn.Send(testbed.Sign(s.partner, "GET", "/http/whole", "").Wire())
	_, _ = io.Copy(io.Discard, response.Body)
	return response.StatusCode
}

// replaceSM2CA gives both sides certificates from a CA that the test holds, and returns the partner's.
func (s *setup) replaceSM2CA(ca *devca.CA) devca.Pair {
	partner := ca.ClientPair("demo-partner")
	succeed(s.t, errors.Join(ca.ServerPair("127.0.0.1").Write(s.path("bank/tlcp")), partner.Write(s.path("partner/tlcp"))))
	s.write("bank/tlcp-ca.pem", string(ca.PEM()))
	s.write("bank/clients-ca.pem", string(ca.PEM()))
	s.write("bank/clients.crl", string(ca.CRL(time.Now().Add(time.Hour))))
	return partner
}

type tlcpListener struct {
	net.Listener
	config *tlcp.Config
}

func (l tlcpListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return tlcp.Server(conn, l.config), nil
}

// serveTLCP returns the URL of a server that requires certificates from its own CA.
func serveTLCP(t testing.TB, ca *devca.CA, handler http.Handler) string {
	server, config := httptest.NewUnstartedServer(handler), ca.TLCP(ca.ServerPair("127.0.0.1"))
	config.ClientAuth = tls.RequireAndVerifyClientCert
	server.Listener = tlcpListener{server.Listener, config}
	server.Start()
	t.Cleanup(func() { _ = server.Config.Close() })
	return "https://" + server.Listener.Addr().String()
}

func TestInitTLCPTalksMutualTLCPAndNothingElse(t *testing.T) {
	t.Parallel()
	upstream := newTicker()
	s := initialise(t, upstream, "--tlcp")
	s.check("gateway.yaml", 0, "ok +channel.tlcp.signing.certificate: valid", "ok +channel.tlcp.encryption.certificate: valid", "ok +channel.clients.crls")
	gateway, _ := s.serve(), s.serveAdapter()
	wait := s.follow(5)
	s.check("adapter.yaml", 0, "ok +tlcp.signing.certificate", "ok +gateway: it accepts our signature")
	s.call(0, "", "/http/whole")
	matches(t, s.call(0, "", "--dry-run", "/http/whole"), "Bank-Signature")

	conn := testkit.Must(s.handshake(secure.Client{TLCP: s.partner.TLCP}))
	if suite := conn.Conn.(*tlcp.Conn).ConnectionState().CipherSuite; suite != tlcp.ECDHEWithGCM || s.statusOn(conn) != 200 {
		t.Errorf("the suite is %v", suite)
	}
	s.check(s.variant("tls.yaml", "tls: {}"), 1, "FAIL +gateway: .*protocol version", "use tlcp in place of tls")
	gateway.stderr.Await(t, "the client speaks TLS, and this port only TLCP")
	if status := s.status(); status != 400 {
		t.Errorf("plain HTTP got %d", status)
	}
	close(upstream.stop)
	wait()
}

func TestInitTLSTalksMutualTLSAndNothingElse(t *testing.T) {
	t.Parallel()
	s, ca := initialise(t, newTicker(), "--tls"), devca.NewSM2("other")
	gateway := s.serve()
	s.call(0, "", "/http/whole")
	succeed(t, ca.Write(s.path("sm2")))
	good := s.read("adapter.yaml")
	s.edit("adapter.yaml", "  certificate: partner/tls.pem\n  private_key: partner/tls.key.pem\n", "")
	s.call(1, "certificate required", "/http/whole")
	s.write("adapter.yaml", regexp.MustCompile(`(?m)^tls:\n(  .*\n)*`).ReplaceAllString(good, "tlcp: {ca: sm2.pem}\n"))
	s.check("adapter.yaml", 1, "FAIL +gateway: .*does not speak TLCP, but TLS", "use tls in place of tlcp")
	gateway.stderr.Await(t, "the client speaks TLCP, and this port only TLS")
}

func TestOnePortServesBothAndAnAppCanBeHeldToTLCP(t *testing.T) {
	t.Parallel()
	s := initialise(t, newTicker(), "--tls", "--tlcp")
	s.edit("gateway.yaml", "cedar: policy.cedar", "cedar: policy.cedar\n  recheck_interval: 1h")
	gateway := s.serve()
	overTLS := s.path(s.variant("tls.yaml", "tls: {ca: bank/tls-ca.pem, certificate: partner/tls.pem, private_key: partner/tls.key.pem}"))
	stream := launch(t, "call", "-c", overTLS, "/http/ticks")
	stream.stdout.Await(t, "data: 1")
	s.call(0, "", "/http/whole")

	s.edit("gateway.yaml", "    certificates:\n", "    require_tlcp: true\n    certificates:\n")
	gateway.reload(t, reloaded)
	stream.expectExit(t, 3, "expired")
	matches(t, s.run(1, "status 403", "call", "-c", overTLS, "/http/whole"), "tlcp_required")
	s.call(0, "", "/http/whole")
	if status := s.statusOn(testkit.Must(s.handshake(secure.Client{TLCP: s.partner.TLCP}))); status != 200 {
		t.Errorf("HTTP/1.1 over TLCP got %d", status)
	}
}

func TestCBCSuitesServeOnlyWhenBothSidesListThem(t *testing.T) {
	t.Parallel()
	s := initialise(t, newTicker(), "--tlcp")
	gateway := s.serve()
	listing := func(more string) string {
		return s.variant("listing.yaml", "tlcp: {ca: bank/tlcp-ca.pem, "+pairEntry("partner/tlcp")+", "+more+"}")
	}
	s.check(listing("suites: [ECC_SM4_CBC_SM3, ECDHE_SM4_CBC_SM3]"), 1, "FAIL +gateway: .*no common suite")
	gateway.stderr.Await(t, "no common suite: the client offered [ECC_SM4_CBC_SM3 ECDHE_SM4_CBC_SM3]")
	s.check(listing("suites: [ecc-sm4-gcm-sm3]"), 0)

	s.edit("gateway.yaml", "  tlcp:\n", "  tlcp:\n    suites: [ECDHE_SM4_CBC_SM3, ECC_SM4_CBC_SM3]\n")
	gateway.reload(t, reloaded)
	s.check("adapter.yaml", 1, "no common suite")
	s.check(listing("suites: [ECC_SM4_CBC_SM3]"), 0)
	s.check(listing("suites: [ECDHE_SM4_CBC_SM3]"), 0)
}

func TestAnAdapterSpeaksTheDialectThatItIsGiven(t *testing.T) {
	t.Parallel()
	s := initialise(t, newTicker(), "--tlcp")
	s.serve()
	way := startProxy(t, s.gateway)
	// A message is known by its type and its length: a point's 69 bytes, with or without their own length.
	const bare, prefixed = "\x10\x00\x00\x45\x03\x00\x29", "\x10\x00\x00\x47\x00\x45\x03\x00\x29"
	for settings, want := range map[string]struct {
		exchange string
		named    bool
	}{"": {bare, true}, ", ecdhe_length_prefix: true, sign_transcript: true, no_extensions: true": {prefixed, false}} {
		s.variant("dialect.yaml", "tlcp: {ca: bank/tlcp-ca.pem, server_name: localhost, "+pairEntry("partner/tlcp")+settings+"}")
		s.edit("dialect.yaml", "https://"+s.gateway, "https://"+way.forwarder)
		way.sent.Store(new(testkit.Log))
		s.run(1, "", "call", "-c", s.path("dialect.yaml"), "/http/whole") // it signs for the forwarder
		if sent := way.sent.Load().String(); !strings.Contains(sent, want.exchange) || strings.Contains(sent, "localhost") != want.named || !strings.Contains(sent, "\x17\x01\x01") {
			t.Errorf("with %q it sent %q", settings, sent)
		}
	}
	for _, one := range []bool{false, true} {
		s.variant("one.yaml", fmt.Sprintf("tlcp: {ca: bank/tlcp-ca.pem, suites: [ECC_SM4_GCM_SM3], one_certificate: %t, %s}", one, pairEntry("partner/tlcp")))
		s.edit("one.yaml", "https://"+s.gateway, "https://"+way.forwarder)
		way.sent.Store(new(testkit.Log))
		s.run(1, "", "call", "-c", s.path("one.yaml"), "/http/whole")
		if sent := way.sent.Load().String(); strings.Contains(sent, string(s.partner.TLCP.Encrypt.Chain[0].Raw)) == one || !strings.Contains(sent, "\x17\x01\x01") {
			t.Errorf("with one_certificate: %t it sent %q", one, sent)
		}
	}
}

type underAnotherID struct{ crypto.Signer }

func (s underAnotherID) Sign(random io.Reader, message []byte, _ crypto.SignerOpts) ([]byte, error) {
	return s.Signer.Sign(random, message, sm2.NewSM2SignerOption(true, []byte("partner@example")))
}

func TestATLCPMistakeIsNamed(t *testing.T) {
	t.Parallel()
	s, ca, stranger := initialise(t, newTicker(), "--tlcp"), devca.NewSM2("bank"), devca.NewSM2("stranger")
	own := s.replaceSM2CA(ca)
	gateway := s.serve()
	succeed(t, errors.Join(stranger.Write(s.path("stranger")), stranger.ClientPair("demo-partner").Write(s.path("strange")),
		devca.Pair{Signing: own.Encryption, Encryption: own.Signing}.Write(s.path("swapped")),
		devca.Pair{Signing: own.Signing, Encryption: ca.Client("demo-partner")}.Write(s.path("usage")),
		devca.Pair{Signing: own.Signing, Encryption: ca.ClientPair("other").Encryption}.Write(s.path("mixed")),
		devca.Pair{Signing: own.Signing, Encryption: stranger.ClientPair("demo-partner").Encryption}.Write(s.path("half")),
		devca.New("plain").ClientPair("demo-partner").Write(s.path("p256"))))
	const trusting = "ca: bank/tlcp-ca.pem, "
	partner := pairEntry("partner/tlcp")
	for _, c := range []struct{ section, check, log string }{
		{trusting + pairEntry("swapped"), `config: .*:\d+: tlcp: the signing and encryption certificates are swapped`, ""},
		{trusting + pairEntry("usage"), "config: .*encryption certificate has a wrong key usage", ""},
		{trusting + pairEntry("mixed"), "config: .*different subjects", ""},
		{trusting + pairEntry("p256"), "config: .*tlcp.signing.certificate: is not an SM2 certificate", ""},
		{trusting + strings.Replace(partner, "tlcp-enc.key", "enc.key", 1), "config: .*encryption key is not that of", ""},
		{trusting + "signing: {certificate: partner/tlcp-sign.pem}", "config: .*needs both signing and encryption", ""},
		{trusting + "suites: [ECDHE_SM4_GCM_SM3]", "config: .*needs client certificates", ""},
		{trusting + "suites: [RSA_SM4_GCM_SM3]", "config: .*not one of the TLCP suites", ""},
		{partner, "config: .*tlcp.ca: is missing", ""},
		{"ca: stranger.pem, " + partner, "(?s)gateway: .*unknown authority.*as tlcp.ca", "does not trust the CA"},
		{trusting + "server_name: other.example, " + partner, "(?s)gateway: .*other.example.*tlcp.server_name", ""},
		{"ca: bank/tlcp-ca.pem", "gateway: .*asked for a client certificate", "sent no certificate"},
		{trusting + pairEntry("strange"), "gateway: .*refused our certificates", "unknown authority"},
		{trusting + pairEntry("half"), "gateway: .*refused our certificates", "its encryption certificate"},
	} {
		s.check(s.variant("mistaken.yaml", "tlcp: {"+c.section+"}"), 1, "FAIL +"+c.check)
		gateway.stderr.Await(t, c.log)
	}

	// No config of ours would send these.
	for says, pair := range map[string]devca.Pair{
		"certificates are swapped": {Signing: own.Encryption, Encryption: own.Signing},
		"wrong key usage":          {Signing: own.Signing, Encryption: ca.Client("demo-partner")},
		"another SM2 ID":           {Signing: &devca.Identity{Certificate: own.Signing.Certificate, Key: underAnotherID{own.Signing.Key}}, Encryption: own.Encryption},
	} {
		if _, err := s.handshake(secure.Client{TLCP: ca.TLCP(pair)}); err == nil {
			t.Errorf("%s: the handshake succeeded", says)
		}
		gateway.stderr.Await(t, says)
	}
}

func TestAnSM2CRLRevokesEitherCertificateAndAReloadRenewsThem(t *testing.T) {
	t.Parallel()
	s, ca := initialise(t, newTicker(), "--tlcp"), devca.NewSM2("bank")
	pair := s.replaceSM2CA(ca)
	s.edit("gateway.yaml", "cedar: policy.cedar", "cedar: policy.cedar\n  recheck_interval: 100ms")
	s.edit("gateway.yaml", "crls: [bank/clients.crl]", "crls: [bank/clients.crl]\n    crl_reload: 50ms")
	s.edit("gateway.yaml", "file: partner/tlcp-sign.pem", "subject: CN=demo-partner")
	gateway, adapter := s.serve(), s.serveAdapter()
	kept, stream := testkit.Must(s.handshake(secure.Client{TLCP: ca.TLCP(pair)})), launch(t, "call", "-c", s.path("adapter.yaml"), "/http/ticks")
	stream.stdout.Await(t, "data: 1")

	s.write("bank/clients.crl", string(ca.CRL(time.Now().Add(time.Hour), pair.Encryption)))
	testkit.Eventually(t, "the handshake is refused", func() bool {
		_, err := s.handshake(secure.Client{TLCP: ca.TLCP(pair)})
		return err != nil
	})
	s.write("bank/clients.crl", string(ca.CRL(time.Now().Add(time.Hour), pair.Signing)))
	stream.expectExit(t, 3, "denied")
	if status := s.statusOn(kept); status != 403 {
		t.Errorf("an open connection got %d", status)
	}

	renewed := ca.ServerPair("127.0.0.1")
	pair = ca.ClientPair("demo-partner")
	succeed(t, errors.Join(renewed.Write(s.path("bank/tlcp")), pair.Write(s.path("partner/tlcp"))))
	gateway.reload(t, reloaded)
	adapter.reload(t, reloaded)
	s.expectThroughAdapter(200, "")
	if conn := testkit.Must(s.handshake(secure.Client{TLCP: ca.TLCP(pair)})); !conn.Conn.(*tlcp.Conn).ConnectionState().PeerSign.Equal(renewed.Signing.Certificate) {
		t.Error("the gateway shows its old certificate")
	}
	if status := s.statusOn(testkit.Must(s.handshake(secure.Client{TLCP: ca.TLCP(ca.ClientPair("another"))}))); status != 403 {
		t.Errorf("another app's certificate got %d", status)
	}
}

// inDevices moves both keys of a pair into simulated devices, and returns those.
func (s *setup) inDevices(config, stem string, flags ...string) (devices []simulation) {
	for use, more := range map[string]string{"sign": "", "enc": ", mechanism: 0x8005000D"} {
		key := stem + "-" + use + ".key.pem"
		d := s.simulate(s.t.TempDir(), key, append(flags, "--latency=0")...)
		s.edit(config, "private_key: "+key, fmt.Sprintf(
			"devices: [{sessions: 2, pin_file: %[1]s/pin, pkcs11: {module: %[1]s/libqifeng-simulated.so, token: simulated, key: seal, preset: sansec%[2]s}}]", d.dir, more))
		s.write(key, "gone")
		devices = append(devices, d)
	}
	return devices
}

func TestTLCPKeysServeFromSimulatedDevicesOnBothSides(t *testing.T) {
	t.Parallel()
	s := initialise(t, newTicker(), "--tlcp")
	bank := s.inDevices("gateway.yaml", "bank/tlcp", "--max-sessions=4")
	s.inDevices("adapter.yaml", "partner/tlcp", "--max-sessions=4")
	gateway, adapter := s.serve(), s.serveAdapter()
	s.expectThroughAdapter(200, "")
	s.check("gateway.yaml", 0, "warn +channel.tlcp.signing in hsm-1: it signs, but it is simulated", "warn +channel.tlcp.encryption in hsm-1: it decrypts")
	s.check("adapter.yaml", 0, "warn +tlcp.signing in hsm-1", "ok +gateway")
	for range 3 { // the devices have no room for a second set of sessions
		gateway.reload(t, reloaded)
		adapter.reload(t, reloaded)
		s.expectThroughAdapter(200, "")
	}
	s.call(0, "", "/http/whole")
	for _, p := range []*process{gateway, adapter} {
		if opened := strings.Count(p.stderr.String(), "this device is simulated"); opened != 2 {
			t.Errorf("%d keys were opened:\n%s", opened, &p.stderr)
		}
	}

	s.edit("gateway.yaml", "  tlcp:\n", "  tlcp:\n    suites: [ECDHE_SM4_GCM_SM3]\n")
	gateway.reload(t, "needs the encryption key in a file")
	for _, d := range bank {
		d.kill()
	}
	gateway.stderr.Await(t, "the device is out")
	if _, err := s.handshake(secure.Client{TLCP: s.partner.TLCP}); err == nil {
		t.Error("a handshake succeeded without the devices")
	}
}

func TestTheGatewayDialsAnUpstreamByTLCP(t *testing.T) {
	t.Parallel()
	upstream, ca := newTicker(), devca.NewSM2("inside")
	s := initialise(t, http.NotFoundHandler())
	succeed(t, errors.Join(ca.Write(s.path("inside")), ca.ClientPair("gateway").Write(s.path("own"))))
	s.removeRoute(a2aRoute)
	s.removeRoute(mcpRoute)
	s.edit("gateway.yaml", s.upstream+`/http/"`, serveTLCP(t, ca, upstream)+"/http/\"\n    tlcp: {ca: inside.pem}")
	s.check("gateway.yaml", 1, "FAIL +route /http/: .*asked for a client certificate")
	gateway, _ := s.serve(), s.serveAdapter()
	s.expectThroughAdapter(502, "upstream_error")
	gateway.stderr.Await(t, "asked for a client certificate")

	s.edit("gateway.yaml", "ca: inside.pem", "ca: inside.pem, "+pairEntry("own"))
	s.check("gateway.yaml", 0, "ok +route /http/ tlcp.signing.certificate", "ok +route /http/: ")
	gateway.reload(t, reloaded)
	wait := s.follow(5)
	s.expectThroughAdapter(200, "")
	enough := upstream.ticks.Load() + 50
	testkit.Eventually(t, "the event loop has had some turns", func() bool { return upstream.ticks.Load() >= enough })
	close(upstream.stop)
	wait()
}

func TestATaskBehindTLCPIsCancelledAfterItsRouteHasGone(t *testing.T) {
	t.Parallel()
	b, ca := newBranch(t), devca.NewSM2("inside")
	succeed(t, errors.Join(ca.Write(b.path("inside")), ca.ClientPair("gateway").Write(b.path("own"))))
	b.edit("gateway.yaml", b.upstream+`/a2a/"`, serveTLCP(t, ca, b)+"/a2a/\"\n    tlcp: {ca: inside.pem, ecdhe_length_prefix: true, "+pairEntry("own")+"}")
	b.inDevices("gateway.yaml", "own")
	gateway := b.serve()
	b.customer().begins(`{"task":"of-agent"}`)
	gateway.kill()
	b.removeRoute(a2aRoute)
	b.awaitCancelled(b.serve(), new(int), "of-agent")
}

func TestATokenIsBoundToTheSigningCertificate(t *testing.T) {
	t.Parallel()
	s, ca := initialise(t, newTicker(), "--tlcp"), devca.NewSM2("bank")
	pair, issuer := s.replaceSM2CA(ca), sampleissuer.New("https://issuer.example", s.gateway)
	keys := httptest.NewServer(issuer)
	defer keys.Close()
	token := issuer.Mint(sampleissuer.Claims{"sub": "alice", "client_id": "web", "consent_exp": time.Now().Add(time.Hour).Unix(), "cnf": sampleissuer.BoundTo(pair.Signing.Certificate.Raw)})
	endpoint := serveTLCP(t, ca, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{"access_token":%q,"token_type":"Bearer","expires_in":300}`, token)
	}))
	succeed(t, errors.Join(keyfile.Generate(s.path("partner/users")), ca.ClientPair("demo-partner").Write(s.path("twin"))))
	s.edit("gateway.yaml", "\napps:\n  - id: demo-partner\n", fmt.Sprintf(`
issuers: [{name: bank, issuer: "https://issuer.example", audience: %q, jwks: {url: "%s/jwks"}}]
apps:
  - id: demo-partner
    issuer: bank
    client_ids: [web]
    signing_keys: [{public_key: partner/users.pub.pem}]
`, s.gateway, keys.URL))
	s.edit("gateway.yaml", "file: partner/tlcp-sign.pem", "subject: CN=demo-partner")
	s.serve()
	s.edit("adapter.yaml", "partner/sign.key.pem", "partner/users.key.pem")
	plain := s.read("adapter.yaml")
	s.write("adapter.yaml", plain+fmt.Sprintf("oauth: {token_endpoint: %q, client_id: web, grants: [client_credentials], binding: certificate, tlcp: {ca: bank/tlcp-ca.pem, %s}}\n",
		endpoint+"/token", pairEntry("partner/tlcp")))
	s.check("adapter.yaml", 0, "ok +oauth: the issuer gives a token")
	s.call(0, "", "/http/whole")

	s.write("adapter.yaml", strings.ReplaceAll(plain, "partner/tlcp", "twin"))
	matches(t, s.call(1, "status 401", "/http/whole", "-H", "Authorization: Bearer "+token), "invalid_token")
}

func TestATerminatorMayConnectByTLCP(t *testing.T) {
	t.Parallel()
	s, ca := initialise(t, newTicker(), "--tlcp"), devca.NewSM2("bank")
	partner, terminator := s.replaceSM2CA(ca), ca.ClientPair("terminator")
	succeed(t, terminator.Write(s.path("terminator")))
	s.edit("gateway.yaml", "  clients:\n", "  terminator: {certificates: [terminator-sign.pem]}\n  clients:\n")
	gateway := s.serve()
	if _, err := s.handshake(secure.Client{TLCP: ca.TLCP(partner)}); err == nil {
		t.Error("a partner went around the terminator")
	}
	report := func(client *smx509.Certificate) int {
		header := "\r\nX-Real-IP: 192.0.2.1\r\nX-Client-Certificate: " + strings.ReplaceAll(string((&devca.Identity{Certificate: client}).PEM()), "\n", " ") + "\r\n"
		wire := strings.Replace(testbed.Sign(s.partner, "GET", "/http/whole", "").Wire(), "\r\n", header, 1)
		return testkit.Must(s.handshake(secure.Client{TLCP: ca.TLCP(terminator)})).Send(wire).StatusCode
	}
	if signing, encryption := report(partner.Signing.Certificate), report(partner.Encryption.Certificate); signing != 200 || encryption != 403 {
		t.Errorf("the signing certificate got %d, and the encryption certificate %d", signing, encryption)
	}
	s.edit("gateway.yaml", "    certificates:\n", "    require_tlcp: true\n    certificates:\n")
	gateway.reload(t, "require_tlcp: needs channel.tlcp and no terminator")
}
