package tlcp

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509/pkix"
	"io"
	"math/big"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/emmansun/gmsm/sm2"
	"github.com/emmansun/gmsm/smx509"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// fixedRand is a seeded stream. gmsm reads a lone byte half of the time, to keep
// its callers from doing just this, so such a read leaves the stream as it is.
type fixedRand struct{ state []byte }

func seeded(seed string) io.Reader { return &fixedRand{[]byte(seed)} }

func (r *fixedRand) Read(p []byte) (n int, _ error) {
	for len(p) > 1 && n < len(p) {
		r.state = digest(r.state)
		n += copy(p[n:], r.state)
	}
	return len(p), nil
}

const (
	forSigning    = smx509.KeyUsageDigitalSignature
	forEncryption = smx509.KeyUsageKeyEncipherment | smx509.KeyUsageDataEncipherment | smx509.KeyUsageKeyAgreement
)

// issue makes the same certificate in every run, as the transcripts need. Without a parent, it signs itself.
func issue(name string, usage smx509.KeyUsage, parent *Certificate, changes ...func(*smx509.Certificate)) Certificate {
	seed := digest([]byte(name), []byte{byte(usage)})
	key := must(sm2.NewPrivateKey(seed))
	template := &smx509.Certificate{
		SerialNumber: new(big.Int).SetBytes(seed[:8]), Subject: pkix.Name{CommonName: name}, KeyUsage: usage, SubjectKeyId: seed[8:16],
		NotBefore: time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC), NotAfter: time.Date(2034, 1, 1, 0, 0, 0, 0, time.UTC),
	}
	if usage&smx509.KeyUsageCertSign != 0 { // GmSSL refuses the constraint CA:FALSE
		template.BasicConstraintsValid, template.IsCA = true, true
	}
	if name == "localhost" {
		template.DNSNames = []string{name}
	}
	for _, change := range changes {
		change(template)
	}
	issuer, issuerKey := template, any(key)
	if parent != nil {
		issuer, issuerKey = parent.Chain[0], parent.Key
	}
	der := must(smx509.CreateCertificate(seeded(string(seed)), template, issuer, key.Public(), issuerKey))
	issued := Certificate{Chain: []*smx509.Certificate{must(smx509.ParseCertificate(der))}, Key: key}
	if parent != nil && issuer.Subject.CommonName != issuer.Issuer.CommonName {
		issued.Chain = append(issued.Chain, parent.Chain...)
	}
	return issued
}

var (
	root          = issue("Test root", smx509.KeyUsageCertSign, nil)
	intermediate  = issue("Test CA", smx509.KeyUsageCertSign, &root)
	serverSign    = issue("localhost", forSigning, &intermediate)
	serverEncrypt = issue("localhost", forEncryption, &intermediate)
	clientSign    = issue("partner", forSigning, &intermediate)
	clientEncrypt = issue("partner", forEncryption, &intermediate)
)

func poolOf(ca Certificate) *smx509.CertPool {
	pool := smx509.NewCertPool()
	pool.AddCert(ca.Chain[0])
	return pool
}

func fixedTime() time.Time { return time.Date(2026, 6, 1, 0, 0, 0, 0, time.UTC) }

// configs returns two that authenticate each other.
func configs(suites ...Suite) (client, server *Config) {
	client = &Config{Sign: clientSign, Encrypt: clientEncrypt, RootCAs: poolOf(root), ServerName: "localhost", CipherSuites: suites, Time: fixedTime}
	server = &Config{Sign: serverSign, Encrypt: serverEncrypt, ClientCAs: poolOf(root), ClientAuth: tls.RequireAndVerifyClientCert, CipherSuites: suites, Time: fixedTime}
	return client, server
}

func withoutCertificates(client, server *Config) {
	client.Sign, client.Encrypt, server.ClientAuth = Certificate{}, Certificate{}, tls.NoClientCert
}

// sockets returns the two ends of a connection on loopback.
func sockets(t testing.TB) (near, far net.Conn) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer func() { _ = listener.Close() }()
	near, far = must(net.Dial("tcp", listener.Addr().String())), must(listener.Accept())
	for _, conn := range []net.Conn{near, far} {
		_ = conn.SetDeadline(time.Now().Add(time.Minute))
		t.Cleanup(func() { _ = conn.Close() })
	}
	return near, far
}

// shake runs both handshakes.
func shake(client, server *Conn) (clientErr, serverErr error) {
	done := make(chan error)
	go func() { done <- server.Handshake() }()
	return client.Handshake(), <-done
}

func connect(t testing.TB, clientConfig, serverConfig *Config) (client, server *Conn) {
	t.Helper()
	near, far := sockets(t)
	client, server = Client(near, clientConfig), Server(far, serverConfig)
	if clientErr, serverErr := shake(client, server); clientErr != nil || serverErr != nil {
		t.Fatalf("the client got %v, and the server %v", clientErr, serverErr)
	}
	return client, server
}

func says(err error, text string) bool { return err != nil && strings.Contains(err.Error(), text) }

func randomBytes(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.Read(data)
	return data
}
