package main

import (
	"bufio"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509/pkix"
	"encoding/asn1"
	"fmt"
	"io"
	"math/big"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/emmansun/gmsm/smx509"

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

func TestEveryPartitionOfACRLCounts(t *testing.T) {
	t.Parallel()
	s, ca := initialise(t, newTicker()), devca.New("partners")
	point := func(n int) string { return fmt.Sprintf("http://ca.invalid/%d.crl", n) }
	listedIn := func(n int) *devca.Identity {
		return ca.Client("agent", func(c *smx509.Certificate) { c.CRLDistributionPoints = []string{point(n)} })
	}
	lost := []*devca.Identity{listedIn(0), listedIn(1)}
	for n, client := range lost {
		name := testkit.Must(asn1.MarshalWithParams([]byte(point(n)), "tag:6"))
		for range 2 { // a fullName, in a distributionPoint
			name = testkit.Must(asn1.Marshal(asn1.RawValue{Class: asn1.ClassContextSpecific, IsCompound: true, Bytes: name}))
		}
		s.write(fmt.Sprint(n, ".crl"), string(testkit.Must(smx509.CreateRevocationList(rand.Reader, &smx509.RevocationList{
			Number: big.NewInt(int64(n + 1)), ThisUpdate: time.Now(), NextUpdate: time.Now().Add(time.Hour),
			RevokedCertificateEntries: []smx509.RevocationListEntry{{SerialNumber: client.Certificate.SerialNumber, RevocationTime: time.Now()}},
			ExtraExtensions:           []pkix.Extension{{Id: asn1.ObjectIdentifier{2, 5, 29, 28}, Value: testkit.Must(asn1.Marshal([]asn1.RawValue{{FullBytes: name}}))}},
		}, ca.Certificate, ca.Key))))
	}
	succeed(t, ca.Server("127.0.0.1").Write(s.path("server")))
	s.write("ca.pem", string(ca.PEM()))
	s.edit("gateway.yaml", "dev: true", "dev: true\nchannel:\n  tls: {certificate: server.pem, private_key: server.key.pem}\n  clients: {ca: ca.pem, crls: [0.crl], optional: true}")
	clients := []*devca.Identity{lost[0], lost[1], listedIn(0), listedIn(1), listedIn(2), ca.Client("agent")}
	expect := func(statuses string) {
		t.Helper()
		var got []string
		for _, client := range clients {
			conn := tls.Client(testbed.Dial(t, s.gateway), &tls.Config{RootCAs: ca.Pool(), ServerName: "127.0.0.1", Certificates: client.TLS()})
			_, _ = io.WriteString(conn, testbed.Sign(s.partner, "GET", "/http/whole", "").Wire()) // a refusal shows in the answer
			if answer, err := http.ReadResponse(bufio.NewReader(conn), nil); err == nil {
				got = append(got, fmt.Sprint(answer.StatusCode))
			} else if strings.Contains(err.Error(), "bad certificate") {
				got = append(got, "refused")
			}
		}
		if fmt.Sprint(got) != statuses {
			t.Errorf("got %v, want %s", got, statuses)
		}
	}
	gateway := s.serve()
	expect("[refused 503 200 503 503 200]") // the last names no partition, and no second one is known
	for _, edit := range [][2]string{{"[0.crl]", "[0.crl, 1.crl]"}, {"[0.crl, 1.crl]", "[1.crl, 0.crl]"}} {
		s.edit("gateway.yaml", edit[0], edit[1])
		gateway.reload(t, reloaded)
		expect("[refused refused 200 200 503 503]")
	}
}

// listWithItsPoint returns a CA's complete list with a critical issuingDistributionPoint, as step-ca writes it.
func listWithItsPoint(ca *devca.CA, url string, revoked *devca.Identity) []byte {
	point := asn1.RawValue{Class: asn1.ClassContextSpecific, Tag: 6, Bytes: []byte(url)}
	for range 2 { // as fullName, in distributionPoint
		point = asn1.RawValue{Class: asn1.ClassContextSpecific, IsCompound: true, Bytes: testkit.Must(asn1.Marshal(point))}
	}
	onlyUsers := asn1.RawValue{Class: asn1.ClassContextSpecific, Tag: 1, Bytes: []byte{0xff}}
	return testkit.Must(smx509.CreateRevocationList(rand.Reader, &smx509.RevocationList{
		Number: big.NewInt(1), ThisUpdate: time.Now(), NextUpdate: time.Now().Add(time.Hour),
		RevokedCertificateEntries: []smx509.RevocationListEntry{{SerialNumber: revoked.Certificate.SerialNumber, RevocationTime: time.Now()}},
		ExtraExtensions:           []pkix.Extension{{Id: asn1.ObjectIdentifier{2, 5, 29, 28}, Critical: true, Value: testkit.Must(asn1.Marshal([]asn1.RawValue{point, onlyUsers}))}},
	}, ca.Certificate, ca.Key))
}

func TestListsWithACriticalPointAreReadFromFilesAndDistributionPoints(t *testing.T) {
	t.Parallel()
	repository := http.NewServeMux()
	s, filed, fetched := initialise(t, repository), devca.New("filed"), devca.New("fetched")
	url := s.upstream + "/1.0/crl"
	listed := func(c *smx509.Certificate) { c.CRLDistributionPoints = []string{url} }
	revokedInFile, revokedAtPoint := filed.Client("agent"), fetched.Client("agent", listed)
	s.write("filed.crl", string(listWithItsPoint(filed, s.upstream+"/filed", revokedInFile)))
	repository.Handle("/1.0/crl", answering(200, string(listWithItsPoint(fetched, url, revokedAtPoint))))
	repository.Handle("/http/", newTicker())
	succeed(t, filed.Server("127.0.0.1").Write(s.path("server")))
	s.write("ca.pem", string(filed.PEM())+string(fetched.PEM()))
	s.edit("gateway.yaml", "dev: true", `dev: true
channel:
  tls: {certificate: server.pem, private_key: server.key.pem}
  clients: {ca: ca.pem, crls: [filed.crl], fetch_crls: {distribution_points: true}, optional: true}`)
	s.serve()

	for client, want := range map[*devca.Identity]string{filed.Client("agent"): "200 ", fetched.Client("agent", listed): "200 ", revokedInFile: "bad certificate", revokedAtPoint: "bad certificate"} {
		conn := tls.Client(testbed.Dial(t, s.gateway), &tls.Config{RootCAs: filed.Pool(), ServerName: "127.0.0.1", Certificates: client.TLS()})
		_, _ = io.WriteString(conn, testbed.Sign(s.partner, "GET", "/http/whole", "").Wire())
		status, err := bufio.NewReader(conn).ReadString('\n')
		has(t, fmt.Sprint(status, err), want)
	}
}
