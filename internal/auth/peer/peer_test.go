package peer_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"math/big"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/emmansun/gmsm/smx509"

	"github.com/qifeng-gateway/qifeng/internal/auth/peer"
	"github.com/qifeng-gateway/qifeng/internal/config/settings"
	"github.com/qifeng-gateway/qifeng/internal/dev/devca"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

const reload = 10 * time.Second

var from = &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}

func inAnHour() time.Time { return time.Now().Add(time.Hour) }

func write(t *testing.T, path string, parts ...[]byte) string {
	t.Helper()
	if err := os.WriteFile(path, slices.Concat(parts...), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// trusting returns settings whose CRLs, all empty, are in one file.
func trusting(t *testing.T, cas ...*devca.CA) (s peer.Settings, crlPath string) {
	var authorities []*smx509.Certificate
	var lists [][]byte
	for _, ca := range cas {
		authorities, lists = append(authorities, ca.Certificate), append(lists, ca.CRL(inAnHour()))
	}
	crlPath = write(t, filepath.Join(t.TempDir(), "crl.pem"), lists...)
	s.Clients = testkit.Must(peer.NewTrust(authorities))
	s.Clients.CRLs = testkit.Must(peer.LoadCRLs(settings.CRLSources{Files: []string{crlPath}, Reload: reload}, authorities))
	return s, crlPath
}

func arrive(s peer.Settings, client *devca.Identity) (peer.Peer, error) {
	return s.Peer(peer.Arrival{From: from, Certificate: client.Certificate.Raw})
}

func expect(t *testing.T, what string, s peer.Settings, client *devca.Identity, want error) {
	t.Helper()
	if peer, err := arrive(s, client); !errors.Is(err, want) || (err == nil) != (peer.Thumbprint != "") {
		t.Errorf("%s: got %q, %v; want %v", what, peer.Subject, err, want)
	}
}

// eachKind runs a test on a make-believe clock, with P-256 and with SM2.
func eachKind(t *testing.T, test func(t *testing.T, newCA func(string) *devca.CA)) {
	for name, newCA := range map[string]func(string) *devca.CA{"P-256": devca.New, "SM2": devca.NewSM2} {
		t.Run(name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, newCA) }) })
	}
}

func watch(t *testing.T, s peer.Settings) *testkit.Log {
	log := &testkit.Log{}
	ctx, stop := context.WithCancel(t.Context())
	t.Cleanup(stop)
	go s.Watch(ctx, log.Logger())
	synctest.Wait()
	return log
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func TestOnlyAClientCertificateOfTheCAPasses(t *testing.T) {
	eachKind(t, func(t *testing.T, newCA func(string) *devca.CA) {
		ca := newCA("partners")
		s, _ := trusting(t, ca)
		good := ca.Client("agent")
		got, err := arrive(s, good)
		if err != nil || got.Subject != "CN=agent" || got.Address.String() != "127.0.0.1" ||
			!bytes.Equal(got.Certificate, good.Certificate.Raw) || !got.NotAfter.Equal(good.Certificate.NotAfter) {
			t.Errorf("got %+v, %v", got, err)
		}
		altered := bytes.Replace(good.Certificate.Raw, []byte("agent"), []byte("admin"), 1)
		for what, client := range map[string]*devca.Identity{
			"from a CA of the same name": newCA("partners").Client("agent"),
			"from an unlisted CA below":  ca.Intermediate("branch").Client("agent"),
			"altered":                    {Certificate: &smx509.Certificate{Raw: altered}},
			"with bytes after it":        {Certificate: &smx509.Certificate{Raw: slices.Concat(good.Certificate.Raw, []byte{0})}},
			"expired":                    ca.Client("agent", devca.Until(time.Now().Add(-time.Second))),
			"not yet valid":              ca.Client("agent", func(c *smx509.Certificate) { c.NotBefore = inAnHour() }),
			"for encryption":             ca.Client("agent", func(c *smx509.Certificate) { c.KeyUsage = smx509.KeyUsageKeyEncipherment }),
			"a server's":                 ca.Server("agent"),
			"the CA's own":               &ca.Identity,
		} {
			expect(t, what, s, client, peer.ErrBadCertificate)
		}
	})
}

func TestASubjectThatIsSlowToPrintIsRefused(t *testing.T) {
	ca := devca.New("ca")
	s, _ := trusting(t, ca)
	expect(t, "under the limit", s, ca.Client(strings.Repeat("x", 2000)), nil)
	if _, err := arrive(s, devca.New("another").Client(strings.Repeat("x", 2048))); !errors.Is(err, peer.ErrBadCertificate) || !strings.HasSuffix(err.Error(), "more than 2048 bytes") {
		t.Errorf("got %.200v", err)
	}
}

func TestARememberedCertificateExpiresWithItsChain(t *testing.T) {
	eachKind(t, func(t *testing.T, newCA func(string) *devca.CA) {
		root := newCA("root")
		issuing := root.Intermediate("issuing", devca.Until(time.Now().Add(time.Minute)))
		s, _ := trusting(t, root, issuing)
		got, err := arrive(s, issuing.Client("agent"))
		if err != nil || !got.NotAfter.Equal(issuing.Certificate.NotAfter) || s.Recheck(got) != nil {
			t.Fatalf("got %v, %v", got.NotAfter, err)
		}
		pass(time.Minute + time.Second)
		if err := s.Recheck(got); !errors.Is(err, peer.ErrBadCertificate) {
			t.Errorf("got %v", err)
		}
	})
}

func TestRevocationFollowsTheFileButNeverBack(t *testing.T) {
	eachKind(t, func(t *testing.T, newCA func(string) *devca.CA) {
		ca := newCA("partners")
		s, path := trusting(t, ca)
		log, before := watch(t, s), ca.CRL(inAnHour())
		lost, kept := ca.Client("lost"), ca.Client("kept")
		expect(t, "at first", s, lost, nil)

		write(t, path, ca.CRL(inAnHour(), lost))
		pass(reload)
		for complaint, content := range map[string][]byte{
			"older than the one in use": before,
			"cut or damaged":            ca.CRL(inAnHour())[:100],
			"neither DER nor PEM":       nil,
			"not signed by any":         newCA("partners").CRL(inAnHour()),
		} {
			write(t, path, content)
			pass(3 * reload)
			expect(t, complaint, s, lost, peer.ErrBadCertificate)
			expect(t, complaint, s, kept, nil)
			if n := strings.Count(log.String(), complaint); n != 1 {
				t.Errorf("%q was logged %d times", complaint, n)
			}
		}
	})
}

func TestAStaleCRLLetsNobodyIn(t *testing.T) {
	eachKind(t, func(t *testing.T, newCA func(string) *devca.CA) {
		ca := newCA("partners")
		s, path := trusting(t, ca)
		log, client := watch(t, s), ca.Client("agent")
		admitted := testkit.Must(arrive(s, client))
		pass(time.Hour + reload)
		expect(t, "stale", s, client, peer.ErrStaleCRL)
		if err := s.Recheck(admitted); peer.Fault(err).Status != http.StatusServiceUnavailable || err == nil || !strings.Contains(log.String(), "was due at") {
			t.Errorf("got %v, and the log %s", err, log)
		}
		block, _ := pem.Decode(ca.CRL(inAnHour()))
		write(t, path, block.Bytes)
		pass(reload)
		expect(t, "renewed, in DER", s, client, nil)
	})
}

func TestEveryLinkIsCheckedAgainstItsOwnIssuersList(t *testing.T) {
	eachKind(t, func(t *testing.T, newCA func(string) *devca.CA) {
		root := newCA("root")
		issuing := root.Intermediate("issuing")
		client := issuing.Client("agent")
		alone, _ := trusting(t, issuing)
		expect(t, "with the issuing CA as the anchor", alone, client, nil)

		s, path := trusting(t, issuing, root)
		watch(t, s)
		write(t, path, root.CRL(inAnHour(), client))
		pass(reload)
		expect(t, "its serial number on another CA's list", s, client, nil)
		write(t, path, root.CRL(time.Now()))
		pass(reload)
		expect(t, "the root's list stale", s, client, peer.ErrStaleCRL)
		write(t, path, root.CRL(inAnHour(), &issuing.Identity))
		pass(reload)
		expect(t, "its issuer revoked", s, client, peer.ErrBadCertificate)
	})
}

func TestAPartialCRLIsRefused(t *testing.T) {
	ca := devca.New("partners")
	delta := pkix.Extension{Id: asn1.ObjectIdentifier{2, 5, 29, 27}, Critical: true, Value: testkit.Must(asn1.Marshal(1))}
	list := &smx509.RevocationList{Number: big.NewInt(2), NextUpdate: inAnHour(), ExtraExtensions: []pkix.Extension{delta}}
	path := write(t, filepath.Join(t.TempDir(), "delta.crl"), testkit.Must(smx509.CreateRevocationList(rand.Reader, list, ca.Certificate, ca.Key)))
	if _, err := peer.LoadCRLs(settings.CRLSources{Files: []string{path}, Reload: reload}, []*smx509.Certificate{ca.Certificate}); err == nil || !strings.Contains(err.Error(), "complete list") {
		t.Errorf("got %v", err)
	}
}

func TestPinsMatchTheWholeSubjectOrTheOneCertificate(t *testing.T) {
	ca := devca.New("partners")
	s, _ := trusting(t, ca)
	first, renewed := testkit.Must(arrive(s, ca.Client("agent"))), testkit.Must(arrive(s, ca.Client("agent")))
	twoNames := testkit.Must(arrive(s, ca.Client("", func(c *smx509.Certificate) {
		commonName := asn1.ObjectIdentifier{2, 5, 4, 3}
		c.Subject.ExtraNames = []pkix.AttributeTypeAndValue{{Type: commonName, Value: "other"}, {Type: commonName, Value: "agent"}}
	})))
	for pin, want := range map[settings.Pin][]bool{
		{Thumbprint: first.Thumbprint}: {true, false, false, false},
		{Subject: "CN=agent"}:          {true, true, false, false},
		{}:                             {false, false, false, false},
	} {
		for i, shown := range []peer.Peer{first, renewed, twoNames, {}} {
			if (settings.Pins{pin}).Match(shown.Thumbprint, shown.Subject) != want[i] {
				t.Errorf("%+v and peer %d: want %v", pin, i, want[i])
			}
		}
	}
}

func TestATerminatorIsBelievedOnlyWithEveryCredential(t *testing.T) {
	bank := devca.New("bank")
	known, other := bank.Client("terminator").Certificate, bank.Client("terminator").Certificate
	expired := bank.Client("terminator", devca.Until(time.Now().Add(-time.Second))).Certificate
	both := peer.Terminator{Certificates: []*smx509.Certificate{expired, known}, Secret: "right"}
	for what, c := range map[string]struct {
		terminator  peer.Terminator
		certificate []byte
		secrets     []string
		want        error
	}{
		"both":                   {both, known.Raw, []string{"right"}, nil},
		"only the certificate":   {both, known.Raw, nil, peer.ErrNotTerminator},
		"only the secret":        {both, nil, []string{"right"}, peer.ErrNotTerminator},
		"a wrong secret":         {both, known.Raw, []string{"righ"}, peer.ErrNotTerminator},
		"two secrets":            {both, known.Raw, []string{"right", "wrong"}, peer.ErrNotTerminator},
		"another certificate":    {both, other.Raw, []string{"right"}, peer.ErrNotTerminator},
		"an expired certificate": {both, expired.Raw, []string{"right"}, peer.ErrNotTerminator},
		"none set":               {peer.Terminator{}, nil, []string{""}, peer.ErrNotTerminator},
	} {
		c.terminator.AddressHeader = "Address"
		header := http.Header{"Address": {"192.0.2.7"}, peer.SecretHeader: c.secrets}
		got, err := peer.Settings{Terminator: &c.terminator}.Peer(peer.Arrival{From: from, Certificate: c.certificate, Header: header})
		if !errors.Is(err, c.want) || (err == nil) != (got.Address.String() == "192.0.2.7") {
			t.Errorf("%s: got %v, %v", what, got.Address, err)
		}
	}
}

func TestATerminatorsReport(t *testing.T) {
	ca := devca.NewSM2("partners")
	s, _ := trusting(t, ca)
	s.Terminator = &peer.Terminator{Secret: "right", AddressHeader: "Address", CertificateHeader: "Certificate"}
	client := ca.Client("agent")
	bare, escaped := base64.StdEncoding.EncodeToString(client.Certificate.Raw), url.PathEscape(string(client.PEM()))
	report := func(addresses, certificates []string) (peer.Peer, error) {
		return s.Peer(peer.Arrival{From: from, Header: http.Header{peer.SecretHeader: {"right"}, "Address": addresses, "Certificate": certificates}})
	}
	address := []string{"::ffff:192.0.2.7"}
	for _, form := range []string{bare, escaped, ":" + bare + ":", strings.ReplaceAll(string(client.PEM()), "\n", " ")} {
		if peer, err := report(address, []string{form}); err != nil || peer.Subject != "CN=agent" || peer.Address.String() != "192.0.2.7" {
			t.Errorf("%.40s: got %v, %v", form, peer.Address, err)
		}
	}
	for _, bad := range [][]string{nil, {""}, {"192.0.2.7", "192.0.2.8"}, {"192.0.2.7, 192.0.2.8"}, {"192.0.2.7:80"}, {"fe80::1%text"}} {
		if _, err := report(bad, []string{bare}); !errors.Is(err, peer.ErrBadReport) {
			t.Errorf("%q: got %v", bad, err)
		}
	}
	s.Optional = true // what is unreadable must not pass for none
	for _, bad := range [][]string{{bare, bare}, {"", bare}, {bare + "," + bare}, {escaped + escaped}, {"(null)"}, {"::"}, {"%zz"}, {"AAAA"}} {
		if _, err := report(address, bad); !errors.Is(err, peer.ErrBadReport) && !errors.Is(err, peer.ErrBadCertificate) {
			t.Errorf("%.40q: got %v", bad, err)
		}
	}
	for optional, want := range map[bool]error{true: nil, false: peer.ErrNoCertificate} {
		s.Optional = optional
		if peer, err := report(address, []string{""}); !errors.Is(err, want) || peer.Certificate != nil {
			t.Errorf("none, with optional %v: got %v", optional, err)
		}
	}
}
