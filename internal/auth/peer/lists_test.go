package peer_test

import (
	"crypto/rand"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"fmt"
	"math/big"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/emmansun/gmsm/smx509"

	"github.com/qifeng-gateway/qifeng/internal/auth/peer"
	"github.com/qifeng-gateway/qifeng/internal/config/settings"
	"github.com/qifeng-gateway/qifeng/internal/dev/devca"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

const first, second = "http://ca.invalid/1.crl", "http://ca.invalid/2.crl"

var crlNumber atomic.Int64

func tagged(tag int, compound bool, content []byte) asn1.RawValue {
	return asn1.RawValue{Class: asn1.ClassContextSpecific, Tag: tag, IsCompound: compound, Bytes: content}
}

func der(value any) []byte { return testkit.Must(asn1.Marshal(value)) }

func pointNamed(name asn1.RawValue) asn1.RawValue {
	return tagged(0, true, der(tagged(0, true, der(name))))
}

func pointAt(url string) asn1.RawValue { return pointNamed(tagged(6, false, []byte(url))) }

func asserted(tag int) asn1.RawValue { return tagged(tag, false, []byte{0xff}) }

func issuingPoint(critical bool, fields ...asn1.RawValue) pkix.Extension {
	return pkix.Extension{Id: asn1.ObjectIdentifier{2, 5, 29, 28}, Critical: critical, Value: der(fields)}
}

// scoped returns a list in PEM that is good for an hour.
func scoped(ca *devca.CA, scope pkix.Extension, revoked ...*devca.Identity) []byte {
	list := &smx509.RevocationList{Number: big.NewInt(crlNumber.Add(1)), ThisUpdate: time.Now(), NextUpdate: inAnHour(), ExtraExtensions: []pkix.Extension{scope}}
	for _, id := range revoked {
		list.RevokedCertificateEntries = append(list.RevokedCertificateEntries, smx509.RevocationListEntry{SerialNumber: id.Certificate.SerialNumber, RevocationTime: time.Now()})
	}
	return pem.EncodeToMemory(&pem.Block{Type: "X509 CRL", Bytes: testkit.Must(smx509.CreateRevocationList(rand.Reader, list, ca.Certificate, ca.Key))})
}

func listedAt(urls ...string) devca.Change {
	return func(c *smx509.Certificate) { c.CRLDistributionPoints = urls }
}

func withPoint(fields ...asn1.RawValue) devca.Change {
	return func(c *smx509.Certificate) {
		c.ExtraExtensions = []pkix.Extension{{Id: asn1.ObjectIdentifier{2, 5, 29, 31}, Value: der([][]asn1.RawValue{fields})}}
	}
}

func files(t *testing.T, lists ...[]byte) (paths []string) {
	for i, list := range lists {
		paths = append(paths, write(t, filepath.Join(t.TempDir(), fmt.Sprint(i, ".crl")), list))
	}
	return paths
}

func load(paths []string, fetching *settings.CRLFetching, cas ...*devca.CA) (s peer.Settings, err error) {
	var authorities []*smx509.Certificate
	for _, ca := range cas {
		authorities = append(authorities, ca.Certificate)
	}
	s.Clients = testkit.Must(peer.NewTrust(authorities))
	s.Clients.CRLs, err = peer.LoadCRLs(settings.CRLSources{Files: paths, Reload: reload, Fetching: fetching}, authorities)
	return s, err
}

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestACAsOneListMayNameItsDistributionPoint(t *testing.T) {
	eachKind(t, func(t *testing.T, newCA func(string) *devca.CA) {
		ca := newCA("step")
		lost := ca.Client("lost")
		s := testkit.Must(load(files(t, scoped(ca, issuingPoint(true, pointAt(first)), lost)), nil, ca))
		expect(t, "with that point", s, ca.Client("agent", listedAt(second, first)), nil)
		expect(t, "with no point", s, ca.Client("agent"), nil)
		expect(t, "revoked", s, lost, peer.ErrBadCertificate)
		expect(t, "with another point", s, ca.Client("agent", listedAt(second)), peer.ErrStaleCRL)
		keyCompromise := tagged(1, false, []byte{6, 0x40})
		expect(t, "with that point for one reason", s, ca.Client("agent", withPoint(pointAt(first), keyCompromise)), peer.ErrStaleCRL)

		s = testkit.Must(load(files(t, scoped(ca, issuingPoint(true, pointAt("https://ca.invalid/1.0/crl"), asserted(1)))), nil, ca))
		expect(t, "with no point, under step-ca's list", s, ca.Client("agent"), nil)
	})
}

func TestEveryPartitionCounts(t *testing.T) {
	eachKind(t, func(t *testing.T, newCA func(string) *devca.CA) {
		for _, critical := range []bool{false, true} {
			ca := newCA("partners")
			lost1, lost2, kept1, kept2 := ca.Client("a", listedAt(first)), ca.Client("b", listedAt(second)), ca.Client("c", listedAt(first)), ca.Client("d", listedAt(second))
			one, two := scoped(ca, issuingPoint(critical, pointAt(first)), lost1), scoped(ca, issuingPoint(critical, pointAt(second)), lost2)
			for _, paths := range [][]string{files(t, one, two), files(t, two, one), files(t, append(two, one...))} {
				s := testkit.Must(load(paths, nil, ca))
				expect(t, "revoked in the first", s, lost1, peer.ErrBadCertificate)
				expect(t, "revoked in the second", s, lost2, peer.ErrBadCertificate)
				expect(t, "in the first", s, kept1, nil)
				expect(t, "in the second", s, kept2, nil)
				expect(t, "in a third", s, ca.Client("e", listedAt("http://ca.invalid/3.crl")), peer.ErrStaleCRL)
				expect(t, "in none", s, ca.Client("f"), peer.ErrStaleCRL)
			}

			paths := files(t, one, two)
			s := testkit.Must(load(paths, nil, ca))
			watch(t, s)
			pass(time.Hour)
			write(t, paths[1], scoped(ca, issuingPoint(critical, pointAt(second))))
			pass(reload)
			expect(t, "its own partition stale", s, kept1, peer.ErrStaleCRL)
			expect(t, "another partition stale", s, kept2, nil)
		}
	})
}

func TestPartitionsMayHaveDirectoryNamesOrNone(t *testing.T) {
	ca := devca.New("partners")
	named := func(name string) asn1.RawValue {
		return pointNamed(tagged(4, true, der(pkix.Name{CommonName: name}.ToRDNSequence())))
	}
	s := testkit.Must(load(files(t, scoped(ca, issuingPoint(true, named("CRL1")))), nil, ca))
	expect(t, "the same name", s, ca.Client("a", withPoint(named("CRL1"))), nil)
	expect(t, "another name", s, ca.Client("a", withPoint(named("CRL2"))), peer.ErrStaleCRL)

	lost := ca.Client("lost")
	s = testkit.Must(load(files(t, ca.CRL(inAnHour(), lost), ca.CRL(inAnHour())), nil, ca))
	expect(t, "in the earlier of two files", s, lost, peer.ErrBadCertificate)
}

func TestAListMayBeForUsersOrForCAsOnly(t *testing.T) {
	root := devca.New("root")
	issuing := root.Intermediate("issuing")
	users, cas := issuingPoint(true, asserted(1)), issuingPoint(true, asserted(2))
	for i, c := range []struct {
		ofRoot, ofIssuing pkix.Extension
		want              error
	}{{cas, users, nil}, {users, users, peer.ErrStaleCRL}, {cas, cas, peer.ErrStaleCRL}} {
		s := testkit.Must(load(files(t, scoped(root, c.ofRoot), scoped(issuing, c.ofIssuing)), nil, root, issuing))
		expect(t, fmt.Sprint(i), s, issuing.Client("agent"), c.want)
	}
}

func TestAListThatProvesNothingIsRefusedCriticalOrNot(t *testing.T) {
	ca := devca.New("partners")
	for want, extension := range map[string]pkix.Extension{
		"only some reasons":      issuingPoint(false, pointAt(first), tagged(3, false, []byte{6, 0x40})),
		"an indirect one":        issuingPoint(false, asserted(4)),
		"attribute certificates": issuingPoint(false, asserted(5)),
		"is malformed":           issuingPoint(false, asserted(2), pointAt(first)),
		"Point is malformed":     issuingPoint(false, tagged(0, true, der(1))),
		"is a delta":             {Id: asn1.ObjectIdentifier{2, 5, 29, 27}, Value: der(1)},
		"critical extension 1.2": {Id: asn1.ObjectIdentifier{1, 2, 3}, Critical: true, Value: der(1)},
	} {
		_, err := load(files(t, scoped(ca, extension)), nil, ca)
		expectError(t, err, want)
	}
}

func TestANewerKeySignsForTheOlder(t *testing.T) {
	eachKind(t, func(t *testing.T, newCA func(string) *devca.CA) {
		old := newCA("partners")
		pass(time.Minute)
		next := newCA("partners")
		lost, kept := old.Client("lost"), old.Client("kept")
		s := testkit.Must(load(files(t, next.CRL(inAnHour(), lost)), nil, old, next))
		expect(t, "the old key's", s, kept, nil)
		expect(t, "the old key's, revoked", s, lost, peer.ErrBadCertificate)
		expect(t, "the new key's", s, next.Client("agent"), nil)

		_, err := load(files(t, old.CRL(inAnHour())), nil, old, next)
		expectError(t, err, "no file holds a CRL")
		_, err = load(files(t, next.CRL(inAnHour())), nil, old)
		expectError(t, err, "not signed by any")

		paths := files(t, old.CRL(inAnHour()), next.CRL(inAnHour().Add(time.Hour)))
		s = testkit.Must(load(paths, nil, old, next))
		log := watch(t, s)
		pass(time.Hour + reload)
		expect(t, "while the old key has a list of its own", s, kept, peer.ErrStaleCRL)
		write(t, paths[0], next.CRL(inAnHour()))
		pass(reload)
		expect(t, "once that has given way", s, kept, nil)
		if !strings.Contains(log.String(), "in order again") || s.CRLsDue()["CN=partners"].Before(time.Now()) {
			t.Errorf("due %v, with the log %s", s.CRLsDue(), log)
		}
	})
}

func TestANamesakeOrARevokedKeySignsForNobody(t *testing.T) {
	root, stranger := devca.New("root"), devca.New("stranger")
	old, namesake := root.Intermediate("issuing"), stranger.Intermediate("issuing")
	_, err := load(files(t, root.CRL(inAnHour()), stranger.CRL(inAnHour()), namesake.CRL(inAnHour())), nil, root, stranger, old, namesake)
	expectError(t, err, `no file holds a CRL of "CN=issuing"`)

	next := root.Intermediate("issuing")
	for want, ofRoot := range map[error][]byte{nil: root.CRL(inAnHour()), peer.ErrStaleCRL: root.CRL(inAnHour(), &next.Identity)} {
		s := testkit.Must(load(files(t, ofRoot, next.CRL(inAnHour())), nil, root, old, next))
		expect(t, "the old key's", s, old.Client("agent"), want)
	}
}

func TestAReloadTakesNoPartitionBack(t *testing.T) {
	ca := devca.New("partners")
	partition := func(url string) []byte { return scoped(ca, issuingPoint(true, pointAt(url))) }
	before, one, two, after := partition(first), partition(first), partition(second), partition(first)
	running := testkit.Must(load(files(t, one, two), nil, ca))
	if err := testkit.Must(load(files(t, two, after), nil, ca)).TakeOver(running); err != nil {
		t.Error(err)
	}
	expectError(t, testkit.Must(load(files(t, before, two), nil, ca)).TakeOver(running), "older than the one in use")
}
