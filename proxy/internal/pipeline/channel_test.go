package pipeline_test

import (
	"bufio"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/auth/peer"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/config/settings"
	"github.com/qifeng-gateway/qifeng/internal/dev/devca"
	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/proxy/behind"
)

// The parts of a channel in gateway.yaml.
const (
	withTLS        = "tls: {certificate: gateway.pem, private_key: gateway.key.pem}"
	withClients    = "clients: {ca: partners-ca.pem, crls: [partners.crl], crl_reload: 20ms}"
	withTerminator = "terminator: {certificates: [terminator.pem]}"
	withSecret     = "terminator: {secret_file: terminator.secret}"

	terminatorSecret = "0123456789abcdef0123456789abcdef"
)

// A secured gateway ties its app to the subject CN=agent, if it knows clients.
// Its upstream streams at /http/stream, and elsewhere tells what was vouched for.
type secured struct {
	gateway
	files             testbed.Folder
	bank, partners    *devca.CA
	agent, terminator *devca.Identity
}

func startSecured(t *testing.T, partners *devca.CA, parts ...string) *secured {
	s := &secured{bank: devca.New("bank"), partners: partners, agent: partners.Client("agent")}
	s.terminator = s.bank.Client("terminator")
	var upstream http.Handler
	s.gateway = start(t, func(w http.ResponseWriter, r *http.Request) { upstream.ServeHTTP(w, r) }, testbed.Options{
		Files: func(f testbed.Folder) { s.files = f; s.setUp(strings.Join(parts, ", ")) },
		Config: func(c *config.Gateway) {
			c.Policy.Recheck = 500 * time.Millisecond
			key := testkit.Must(behind.ReadKey(s.files.Path(devsetup.ContextKeyFile)))
			upstream = testkit.Must(behind.Require(behind.Options{Keys: []behind.Key{key}, Audience: c.Routes[0].Upstream.Host}))(http.HandlerFunc(tellClient))
		},
	})
	return s
}

func (s *secured) setUp(settings string) {
	s.files.Keep(map[string]*devca.Identity{
		"bank-ca": &s.bank.Identity, "partners-ca": &s.partners.Identity, "gateway": s.bank.Server("gateway.internal"), "terminator": s.terminator,
	})
	s.publishCRL(time.Hour)
	s.files.Write("terminator.secret", terminatorSecret+"\r\n")
	s.files.Edit(devsetup.GatewayFile, "\nauthorities:", "\nchannel: {"+settings+"}\nauthorities:\n  - bank.invalid")
	if strings.Contains(settings, withClients) {
		s.files.Edit(devsetup.GatewayFile, "    encryption_keys:", "    certificates: [{subject: CN=agent}]\n    encryption_keys:")
	}
}

func tellClient(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/http/stream" {
		_ = send(w, "data: open\n\n")
		<-r.Context().Done()
		return
	}
	vouched := behind.From(r.Context())
	_, _ = fmt.Fprintf(w, "%s %s %s", r.RequestURI, vouched.Address, vouched.Certificate)
	for name := range r.Header {
		if strings.HasPrefix(name, "X-") {
			_, _ = io.WriteString(w, " "+name)
		}
	}
}

// served is the outcome of a request from this client.
func served(address string, client *devca.Identity) string {
	if client == nil {
		return "200 /http/ " + address + " "
	}
	return "200 /http/ " + address + " " + keyfile.Thumbprint(client.Certificate.Raw)
}

func (s *secured) publishCRL(validFor time.Duration, revoked ...*devca.Identity) {
	s.files.Write("partners.crl", string(s.partners.CRL(time.Now().Add(validFor), revoked...)))
}

// revokeAgent returns once the gateway has read the list.
func (s *secured) revokeAgent() {
	s.publishCRL(time.Hour, s.agent)
	s.awaitRefusalOfAgent()
}

func (s *secured) awaitRefusalOfAgent() {
	testkit.Eventually(s.t, "the CRL is read", func() bool {
		return s.Config.Channel.Recheck(peer.Peer{Certificate: s.agent.Certificate.Raw}) != nil
	})
}

func (s *secured) tlsAs(client *devca.Identity) *tls.Config {
	config := &tls.Config{RootCAs: s.bank.Pool(), ServerName: "gateway.internal"}
	if client != nil { // whichever CAs the server names
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &client.TLS()[0], nil }
	}
	return config
}

func (s *secured) dialTLS(address string, config *tls.Config) *testbed.Conn {
	conn := tls.Client(testbed.Dial(s.t, address), config)
	return &testbed.Conn{Conn: conn, Reader: bufio.NewReader(conn)}
}

func (s *secured) connectAs(client *devca.Identity) *testbed.Conn {
	return s.dialTLS(s.Address, s.tlsAs(client))
}

// gets sends a good request, with these header lines besides.
func (s *secured) gets(want string, conn *testbed.Conn, lines ...string) {
	s.t.Helper()
	request := s.sign("GET", "/http/", "")
	s.expectOutcome(want, conn, request, request.Wire(lines...))
}

// expectOutcome requires that the upstream heard of a 200, and of nothing else.
func (s *secured) expectOutcome(want string, conn *testbed.Conn, request *testbed.Request, wire string) {
	s.t.Helper()
	before := s.Forwarded.Load()
	got := s.outcome(conn, request, wire)
	if forwarded := s.Forwarded.Load() > before; got != want || forwarded != strings.HasPrefix(want, "200") {
		s.t.Errorf("got %q, forwarded: %v; want %q", got, forwarded, want)
	}
}

func (s *secured) outcome(conn *testbed.Conn, request *testbed.Request, wire string) string {
	s.t.Helper()
	if _, err := io.WriteString(conn, wire); err != nil {
		return err.Error()
	}
	response, err := http.ReadResponse(conn.Reader, nil)
	if err != nil {
		return err.Error()
	} else if response.Header.Get("Bank-Seal") == "" {
		return fmt.Sprint(response.StatusCode, " unsealed")
	}
	head, body := s.verify(request, response)
	var refusal struct{ Error string }
	if json.Unmarshal([]byte(body), &refusal) == nil {
		body = refusal.Error
	}
	return fmt.Sprint(head.Status, " ", body)
}

func (s *secured) openOn(conn *testbed.Conn, lines ...string) stream {
	request := s.sign("GET", "/http/stream", "")
	opened := stream{testbed.Verifier(s.Partner, request.SignedRequest).Stream(conn.Send(request.Wire(lines...)).Body), conn}
	opened.expect(s.t, "open")
	return opened
}

func reportOf(client *devca.Identity) string {
	return "X-Client-Certificate: " + url.PathEscape(string(client.PEM()))
}

func TestListenerSpeaksOnlyCurrentTLS(t *testing.T) {
	s := startSecured(t, devca.New("partners"), withTLS)
	stalled := s.dial() // must hold nobody up
	for version, want := range map[uint16]string{
		tls.VersionTLS11: "remote error: tls: protocol version not supported",
		tls.VersionTLS12: served("127.0.0.1", nil),
		tls.VersionTLS13: served("127.0.0.1", nil),
	} {
		config := s.tlsAs(nil)
		config.MinVersion, config.MaxVersion = version, version
		s.gets(want, s.dialTLS(s.Address, config))
	}
	s.gets("400 unsealed", stalled)

	// Without a terminator these are the client's own words, signed or not.
	claiming := s.sign("GET", "/http/", "", "X-Real-IP", "192.0.2.7", "X-Client-Certificate", "AAAA", peer.SecretHeader, "x")
	s.expectOutcome(served("127.0.0.1", nil), s.connectAs(nil), claiming, claiming.Wire())
}

func TestClientCertificateIsTiedToItsApp(t *testing.T) {
	s := startSecured(t, devca.New("partners"), withTLS, withClients)
	const badCertificate = "remote error: tls: bad certificate"
	renewed := s.partners.Client("agent")
	s.gets(served("127.0.0.1", s.agent), s.connectAs(s.agent))
	s.gets(served("127.0.0.1", renewed), s.connectAs(renewed))

	s.gets("403 wrong_certificate", s.connectAs(s.partners.Client("rival")), reportOf(s.agent))
	s.gets("remote error: tls: certificate required", s.connectAs(nil), reportOf(s.agent))
	s.gets(badCertificate, s.connectAs(devca.New("partners").Client("agent")))
	s.gets(badCertificate, s.connectAs(s.partners.Client("agent", devca.Until(time.Now().Add(-time.Second)))))
	s.gets("remote error: tls: error decrypting message", s.connectAs(&devca.Identity{Certificate: s.agent.Certificate, Key: renewed.Key}))
	s.Log.Await(t, "certificate has expired")
}

func TestOptionalCertificateIsStillNeededByAnAppThatHasOne(t *testing.T) {
	s := startSecured(t, devca.New("partners"), withTLS, strings.Replace(withClients, "}", ", optional: true}", 1))
	s.gets(served("127.0.0.1", nil), s.connectAs(nil))
	s.gets("remote error: tls: bad certificate", s.connectAs(devca.New("partners").Client("agent")))
	s.Stop()
	s.Config.Partners[devsetup.AppID].Certificates = settings.Pins{{Subject: "CN=agent"}}
	s.Restart()
	s.gets("403 wrong_certificate", s.connectAs(nil))
}

func TestRevokedCertificateLosesItsConnectionsSessionsAndStreams(t *testing.T) {
	s := startSecured(t, devca.New("partners"), withTLS, withClients)
	resuming := s.tlsAs(s.agent)
	resuming.ClientSessionCache = tls.NewLRUClientSessionCache(1)
	s.gets(served("127.0.0.1", s.agent), s.dialTLS(s.Address, resuming))
	kept := s.dialTLS(s.Address, resuming)
	if s.gets(served("127.0.0.1", s.agent), kept); !kept.Conn.(*tls.Conn).ConnectionState().DidResume {
		t.Fatal("the session was not resumed")
	}
	open := s.openOn(s.connectAs(s.agent))

	s.revokeAgent()
	open.sees(t, "denied")
	s.gets("403 bad_certificate", kept)
	s.gets("remote error: tls: bad certificate", s.dialTLS(s.Address, resuming))
	renewed := s.partners.Client("agent")
	s.gets(served("127.0.0.1", renewed), s.connectAs(renewed))
}

func TestStaleCRLStopsService(t *testing.T) {
	s := startSecured(t, devca.New("partners"), withTLS, withClients)
	open := s.openOn(s.connectAs(s.agent))
	s.publishCRL(-time.Minute)
	s.awaitRefusalOfAgent()
	s.gets("503 unavailable", s.connectAs(s.agent))
	open.sees(t, "unavailable")
	s.publishCRL(time.Hour)
	s.Log.Await(t, "in order again")
	s.gets(served("127.0.0.1", s.agent), s.connectAs(s.agent))
}

func TestOnlyTheTerminatorsCertificateOpensTheGateway(t *testing.T) {
	s := startSecured(t, devca.New("partners"), withTLS, withClients, withTerminator)
	report := []string{"X-Real-IP: 192.0.2.7", reportOf(s.agent)}
	s.gets(served("192.0.2.7", s.agent), s.connectAs(s.terminator), report...)
	s.gets("remote error: tls: certificate required", s.connectAs(nil), report...)
	s.gets("remote error: tls: bad certificate", s.connectAs(s.agent), report...)
	s.gets("remote error: tls: bad certificate", s.connectAs(s.bank.Client("terminator")), report...)
}

func TestReportsOfSM2ClientsOnOneConnection(t *testing.T) {
	s := startSecured(t, devca.NewSM2("partners"), withClients, withSecret)
	secret, address, agent := peer.SecretHeader+": "+terminatorSecret, "x-real-ip: 2001:db8::7", reportOf(s.agent)
	conn := s.dial()
	s.gets(served("2001:db8::7", s.agent), conn, secret, address, agent)
	s.gets("403 not_terminator", conn, address, agent)
	s.gets("403 not_terminator", conn, secret+"0", address, agent)
	s.gets("403 bad_terminator_report", conn, secret, agent)
	s.gets("403 bad_terminator_report", conn, secret, address, agent, agent)
	s.gets("403 no_certificate", conn, secret, address)
	s.gets("403 wrong_certificate", conn, secret, address, reportOf(s.partners.Client("rival")))
	s.gets("403 bad_certificate", conn, secret, address, reportOf(devca.NewSM2("partners").Client("agent")))

	trailing := s.sign("POST", "/http/", "x")
	s.expectOutcome("403 no_certificate", conn, trailing, trailing.Head(secret, address, "Transfer-Encoding: chunked")+"1\r\nx\r\n0\r\n"+agent+"\r\n\r\n")
	if strings.Contains(s.Log.String(), terminatorSecret) {
		t.Error("the secret is in the log")
	}
}

func TestUpstreamIsReachedOverMutualTLS(t *testing.T) {
	bank := devca.New("bank")
	core := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.TLS.PeerCertificates[0].Subject.CommonName)
	}))
	core.TLS = &tls.Config{Certificates: bank.Server("core.internal").TLS(), ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: bank.Pool()}
	core.StartTLS()
	t.Cleanup(core.Close)
	g := start(t, nil, testbed.Options{Files: func(f testbed.Folder) {
		f.Keep(map[string]*devca.Identity{"ca": &bank.Identity, "ours": bank.Client("gateway")})
		const route = "\n  - {path: /%s/, kind: http, methods: [GET], upstream: %q, tls: {ca: ca.pem, certificate: ours.pem, private_key: ours.key.pem, server_name: %[1]s.internal}}"
		f.Edit(devsetup.GatewayFile, "\nroutes:", "\nroutes:"+fmt.Sprintf(route, "core", core.URL)+fmt.Sprintf(route, "other", core.URL))
	}})
	if head, body := g.call("GET", "/core/", ""); head.Status != 200 || body != "gateway" {
		t.Errorf("got %d %s", head.Status, body)
	}
	if head, body := g.call("GET", "/other/", ""); head.Status != 502 {
		t.Errorf("under another name: got %d %s", head.Status, body)
	}
	g.Log.Await(t, "not other.internal")
}
