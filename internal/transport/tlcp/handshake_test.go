package tlcp

import (
	"bytes"
	"context"
	"crypto"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"fmt"
	"io"
	"math/big"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/emmansun/gmsm/sm2"
	"github.com/emmansun/gmsm/smx509"
)

// inDevice has only what a key in a device has.
type inDevice struct {
	crypto.Decrypter
	calls int
}

func (d *inDevice) Decrypt(rand io.Reader, ciphertext []byte, options crypto.DecrypterOpts) ([]byte, error) {
	if d.calls++; len(ciphertext) != ciphertextSize {
		panic("a device got a ciphertext of another size")
	}
	must(sm2.ParseUncompressedPublicKey(ciphertext[:pointSize]))
	return d.Decrypter.Decrypt(rand, ciphertext, options)
}

func moveToDevice(c *Config) *inDevice {
	device := &inDevice{Decrypter: c.Encrypt.Key.(crypto.Decrypter)}
	c.Encrypt.Key = device
	return device
}

// underID signs as a peer does that has another SM2 ID.
type underID struct {
	*sm2.PrivateKey
	id string
}

func (u underID) Sign(rand io.Reader, message []byte, _ crypto.SignerOpts) ([]byte, error) {
	return sm2.SignASN1(rand, u.PrivateKey, digest(zOf(&u.PublicKey, u.id), message), nil)
}

func signUnder(id string, c *Config) { c.Sign.Key = underID{c.Sign.Key.(*sm2.PrivateKey), id} }

func TestWhatIsNegotiated(t *testing.T) {
	t.Parallel()
	optional := func(_, s *Config) { s.ClientAuth = tls.VerifyClientCertIfGiven }
	for name, c := range map[string]struct {
		change   func(client, server *Config)
		suite    Suite
		protocol string
		known    bool // the client, to the server
	}{
		"by default":                    {func(_, _ *Config) {}, ECDHEWithGCM, "", true},
		"with no client certificates":   {withoutCertificates, ECCWithGCM, "", false},
		"with none asked for":           {func(_, s *Config) { s.ClientAuth = tls.NoClientCert }, ECCWithGCM, "", false},
		"with optional ones given":      {optional, ECDHEWithGCM, "", true},
		"with optional ones not given":  {func(c, s *Config) { withoutCertificates(c, s); optional(c, s) }, ECCWithGCM, "", false},
		"with ECDHE offered last":       {func(c, _ *Config) { c.CipherSuites = []Suite{ECCWithGCM, ECDHEWithGCM} }, ECDHEWithGCM, "", true},
		"with that, and optional ones":  {func(c, s *Config) { c.CipherSuites = []Suite{ECCWithGCM, ECDHEWithGCM}; optional(c, s) }, ECCWithGCM, "", true},
		"with a server's device":        {func(_, s *Config) { moveToDevice(s) }, ECCWithGCM, "", true},
		"with a client's device":        {func(c, _ *Config) { moveToDevice(c) }, ECCWithGCM, "", true},
		"with a signer of another kind": {func(c, _ *Config) { signUnder(defaultID, c) }, ECDHEWithGCM, "", true},
		"with one certificate":          {func(c, _ *Config) { c.Dialect.OneCertificate, c.CipherSuites = true, []Suite{ECCWithGCM} }, ECCWithGCM, "", true},
		"in the other dialect":          {func(c, _ *Config) { c.Dialect = Dialect{SignTranscript: true, PrefixECDHE: true, OneCertificate: true} }, ECDHEWithGCM, "", true},
		"with protocols": {func(c, s *Config) {
			c.NextProtos, s.NextProtos = []string{"http/1.1", "h2"}, []string{"h2", "http/1.1"}
		}, ECDHEWithGCM, "h2", true},
		"with no extensions": {func(c, s *Config) {
			c.NextProtos, s.NextProtos, c.Dialect.NoExtensions = []string{"h2"}, []string{"h2"}, true
		}, ECDHEWithGCM, "", true},
	} {
		t.Run(name, func(t *testing.T) {
			clientConfig, serverConfig := configs()
			c.change(clientConfig, serverConfig)
			client, server := connect(t, clientConfig, serverConfig)
			near, far := client.ConnectionState(), server.ConnectionState()
			for _, state := range []ConnectionState{near, far} {
				if !state.HandshakeComplete || state.CipherSuite != c.suite || state.NegotiatedProtocol != c.protocol {
					t.Errorf("got %v and %q", state.CipherSuite, state.NegotiatedProtocol)
				}
			}
			if !near.PeerSign.Equal(serverSign.Chain[0]) || !near.PeerEncrypt.Equal(serverEncrypt.Chain[0]) || len(near.VerifiedEncryptChains[0]) != 3 {
				t.Error("the client does not have the server's certificates")
			}
			if far.PeerSign.Equal(clientSign.Chain[0]) != c.known || (len(far.VerifiedChains) > 0) != c.known {
				t.Errorf("the server has %d chains", len(far.VerifiedChains))
			}
			if (far.ServerName == "localhost") == clientConfig.Dialect.NoExtensions {
				t.Errorf("the server was called %q", far.ServerName)
			}
		})
	}
}

func TestAFailureSaysWhatWasWrongOnBothSides(t *testing.T) {
	t.Parallel()
	stranger := issue("Another root", smx509.KeyUsageCertSign, nil)
	impostor := intermediate
	impostor.Key = underID{intermediate.Key.(*sm2.PrivateKey), ""}
	onlyForServers := func(c *smx509.Certificate) { c.ExtKeyUsage = []smx509.ExtKeyUsage{smx509.ExtKeyUsageServerAuth} }
	noSubject := func(c *smx509.Certificate) { c.Subject.CommonName = "" }
	expired := func(c *smx509.Certificate) { c.NotAfter = fixedTime().AddDate(0, 0, -1) }
	for name, c := range map[string]struct {
		change         func(client, server *Config)
		client, server string
	}{
		"the server's swapped": {func(_, s *Config) { s.Sign, s.Encrypt = s.Encrypt, s.Sign }, "certificates are swapped", "swapped"},
		"the client's swapped": {func(c, _ *Config) { c.Sign, c.Encrypt = c.Encrypt, c.Sign }, "swapped", "certificates are swapped"},
		"two for signing":      {func(_, s *Config) { s.Encrypt = s.Sign }, "encryption certificate has a wrong key usage", "key usage"},
		"two for encryption":   {func(c, _ *Config) { c.Sign = c.Encrypt }, "key usage", "signing certificate has a wrong key usage"},
		"two subjects":         {func(c, _ *Config) { c.Encrypt = serverEncrypt }, "alert 43", `different subjects, "CN=partner" and "CN=localhost"`},
		"CBC is not a default": {func(c, _ *Config) { c.CipherSuites = []Suite{ECCWithCBC} }, "no common suite, as we offered only [ECC_SM4_CBC_SM3]",
			"no common suite: the client offered [ECC_SM4_CBC_SM3], and we have [ECDHE_SM4_GCM_SM3 ECC_SM4_GCM_SM3]"},
		"ECDHE with a device":  {func(c, s *Config) { c.CipherSuites = []Suite{ECDHEWithGCM}; moveToDevice(s) }, "no common suite", "key that can agree"},
		"no common protocol":   {func(c, s *Config) { c.NextProtos, s.NextProtos = []string{"a"}, []string{"b"} }, "none of our application", "none of the application"},
		"an empty SM2 ID":      {func(_, s *Config) { signUnder("", s) }, `another SM2 ID, ""`, "another SM2 ID"},
		"an unknown SM2 ID":    {func(c, _ *Config) { signUnder("partner", c) }, "another SM2 ID", "under another SM2 ID than 1234567812345678"},
		"another signing key":  {func(c, _ *Config) { c.Sign.Key = serverSign.Key }, "could not verify our signature", "another key than its signing"},
		"the server's too":     {func(_, s *Config) { s.Sign.Key = clientSign.Key }, "another key than its signing", "could not verify our signature"},
		"another agreeing key": {func(c, _ *Config) { c.Encrypt.Key = serverEncrypt.Key }, "could not decrypt", "another key than its encryption certificate's"},
		"another decrypting key": {func(c, s *Config) { withoutCertificates(c, s); s.Encrypt.Key = clientEncrypt.Key },
			"could not decrypt", "premaster secret cannot be decrypted"},
		"a CA under another ID": {func(c, _ *Config) { c.Sign = signedAgain(c.Sign, impostor) }, "does not trust", "signed under another SM2 ID"},
		"an unknown CA":         {func(c, _ *Config) { c.RootCAs = poolOf(stranger) }, "signing certificate: x509: certificate signed by unknown", "does not trust"},
		"one of an unknown CA":  {func(c, _ *Config) { c.Encrypt = issue("partner", forEncryption, &stranger) }, "does not trust", "encryption certificate: x509"},
		"another name":          {func(c, _ *Config) { c.ServerName = "bank.example" }, "not bank.example", "refused our certificates"},
		"no subject to share": {func(_, s *Config) {
			s.Sign, s.Encrypt = issue("localhost", forSigning, &root, noSubject), issue("another", forEncryption, &root, noSubject)
		}, "encryption certificate: x509: certificate is not valid for any names", "refused our certificates"},
		"one that has expired":   {func(_, s *Config) { s.Encrypt = issue("localhost", forEncryption, &root, expired) }, "expired", "expired"},
		"one only for servers":   {func(c, _ *Config) { c.Sign = issue("partner", forSigning, &root, onlyForServers) }, "refused our", "incompatible key usage"},
		"no client certificates": {func(c, _ *Config) { c.Sign = Certificate{} }, "asked for a client certificate, and we have none", "sent no certificate"},
		"no CAs for clients":     {func(_, s *Config) { s.ClientCAs = nil }, "a fault of its own", "no CAs"},
		"a key that cannot sign": {func(_, s *Config) { s.Sign.Key = nil }, "a fault of its own", "no key that can sign"},
		"the server's own check": {func(_, s *Config) { s.VerifyConnection = revoke }, "refused our", "CN=partner is revoked"},
		"the client's own check": {func(c, _ *Config) { c.VerifyConnection = revoke }, "CN=localhost is revoked", "refused our"},
	} {
		t.Run(name, func(t *testing.T) {
			clientConfig, serverConfig := configs()
			c.change(clientConfig, serverConfig)
			near, far := sockets(t)
			client, server := Client(near, clientConfig), Server(far, serverConfig)
			if clientErr, serverErr := shake(client, server); !says(clientErr, c.client) || !says(serverErr, c.server) {
				t.Errorf("the client got: %v\nthe server got: %v", clientErr, serverErr)
			}
			if _, err := server.Write([]byte("x")); err == nil || server.ConnectionState().PeerSign != nil {
				t.Error("the connection is of use all the same")
			}
		})
	}
}

func revoke(state ConnectionState) error { return fmt.Errorf("%v is revoked", state.PeerSign.Subject) }

// signedAgain gives a certificate another signature, which smx509 would not make.
func signedAgain(c, ca Certificate) Certificate {
	leaf := *c.Chain[0]
	for old := leaf.Signature; ; {
		if signature := must(ca.Key.(crypto.Signer).Sign(seeded(string(randomBytes(8))), leaf.RawTBSCertificate, nil)); len(signature) == len(old) {
			leaf.Raw = bytes.Replace(leaf.Raw, old, signature, 1)
			return Certificate{Chain: append([]*smx509.Certificate{&leaf}, ca.Chain...), Key: c.Key}
		}
	}
}

func TestCheckPair(t *testing.T) {
	t.Parallel()
	with := func(c Certificate, key crypto.PrivateKey) Certificate { return Certificate{c.Chain, key} }
	if err := CheckPair(serverSign, with(serverEncrypt, &inDevice{Decrypter: serverEncrypt.Key.(crypto.Decrypter)})); err != nil {
		t.Error(err)
	}
	for want, pair := range map[string][2]Certificate{
		"needs both":                 {serverSign, {}},
		"certificates are swapped":   {serverEncrypt, serverSign},
		"keys are swapped":           {with(serverSign, serverEncrypt.Key), with(serverEncrypt, serverSign.Key)},
		"lacks digitalSignature":     {serverEncrypt, serverEncrypt},
		"lacks keyEncipherment":      {serverSign, serverSign},
		"different subjects":         {serverSign, clientEncrypt},
		"signing key is not that":    {with(serverSign, clientSign.Key), serverEncrypt},
		"encryption key is not that": {serverSign, with(serverEncrypt, clientEncrypt.Key)},
		"no key that can decrypt":    {serverSign, with(serverEncrypt, nil)},
		"is not SM2":                 {{Chain: []*smx509.Certificate{{}}}, serverEncrypt},
	} {
		if err := CheckPair(pair[0], pair[1]); !says(err, want) {
			t.Errorf("got %v, and not %q", err, want)
		}
	}
}

func TestTLSIsToldApart(t *testing.T) {
	t.Parallel()
	clientConfig, serverConfig := configs()
	client, server := sides(clientConfig, serverConfig)
	ours, _ := client.play()
	theirs := playing(nil)
	_ = tls.Client(theirs, &tls.Config{ServerName: "localhost"}).Handshake()
	request := []byte("GET / HTTP/1.1\r\n")
	if !Sniff(ours[:SniffLen]) || Sniff(ours[:SniffLen-1]) || Sniff(theirs.sent) || Sniff(request) {
		t.Error("Sniff is wrong")
	}
	if _, err := server.play(theirs.sent); !errors.Is(err, ErrNotTLCP) || !says(err, "but TLS") {
		t.Errorf("a TLS client gave %v", err)
	}
	if _, err := server.play(request); !errors.Is(err, ErrNotTLCP) {
		t.Errorf("an HTTP client gave %v", err)
	}
	answer := playing(ours)
	_ = tls.Server(answer, &tls.Config{}).Handshake()
	if _, err := client.play(answer.sent); !errors.Is(err, ErrNotTLCP) {
		t.Errorf("a TLS server gave %v", err)
	}
}

func TestAHandshakeEndsWithItsContext(t *testing.T) {
	t.Parallel()
	near, far := sockets(t)
	config, _ := configs()
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		_, _ = far.Read(make([]byte, 1))
		cancel()
	}()
	if err := Client(near, config).HandshakeContext(ctx); !errors.Is(err, context.Canceled) || !errors.Is(near.Close(), net.ErrClosed) {
		t.Errorf("got %v", err)
	}
}

func TestSuitesAreParsedByName(t *testing.T) {
	for _, suite := range allSuites {
		if got, err := ParseSuite(strings.ToLower(suite.String())); got != suite {
			t.Errorf("got %v, %v", got, err)
		}
	}
	if _, err := ParseSuite("RSA_SM4_GCM_SM3"); !says(err, "ECC_SM4_GCM_SM3") {
		t.Errorf("got %v", err)
	}
}

func TestTheEncryptionCertificateMayComeAfterTheCAs(t *testing.T) {
	list := certificateList{serverSign.Chain[0].Raw, intermediate.Chain[0].Raw, serverEncrypt.Chain[0].Raw}
	var state, lone ConnectionState
	if err := state.takeCertificates(list, true); err != nil || !state.PeerEncrypt.Equal(serverEncrypt.Chain[0]) {
		t.Errorf("got %v", err)
	}
	if err := lone.takeCertificates(slices.Clip(list[:2]), true); !says(err, "no encryption certificate") {
		t.Errorf("got %v", err)
	}
}

func TestAKeyThatIsSlowToVerifyWithIsRefused(t *testing.T) {
	for bits, refused := range map[uint]bool{8192: false, 8193: true, 200_000: true} {
		key := &rsa.PublicKey{N: new(big.Int).SetBit(big.NewInt(1), int(bits-1), 1), E: 65537}
		ca := &smx509.Certificate{SerialNumber: big.NewInt(1), BasicConstraintsValid: true, IsCA: true}
		list := certificateList{serverSign.Chain[0].Raw, must(smx509.CreateCertificate(seeded(""), ca, root.Chain[0], key, root.Key))}
		if err := new(ConnectionState).takeCertificates(list, false); says(err, "RSA key") != refused {
			t.Errorf("%d bits: got %v", bits, err)
		}
	}
}

func TestNamesThatAreSlowToPrintAreRefused(t *testing.T) {
	for _, c := range []struct {
		subject, addresses int
		refused            bool
	}{{2000, 256, false}, {2048, 0, true}, {10, 257, true}} {
		leaf := issue(strings.Repeat("x", c.subject), forSigning, &root, func(template *smx509.Certificate) {
			template.IPAddresses = slices.Repeat([]net.IP{{127, 0, 0, 1}}, c.addresses)
		})
		if err := new(ConnectionState).takeCertificates(certificateList{leaf.Chain[0].Raw}, false); says(err, "more than 2048 bytes") != c.refused {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestAPairsSubjectsAreComparedWhole(t *testing.T) {
	of := func(holder string, usage smx509.KeyUsage) *smx509.Certificate {
		commonName := asn1.ObjectIdentifier{2, 5, 4, 3}
		return issue("", usage, &root, func(template *smx509.Certificate) {
			template.Subject.ExtraNames = []pkix.AttributeTypeAndValue{{Type: commonName, Value: holder}, {Type: commonName, Value: "api"}}
		}).Chain[0]
	}
	if err := CheckCertificates(of("a", forSigning), of("a", forEncryption)); err != nil {
		t.Error(err)
	}
	if err := CheckCertificates(of("a", forSigning), of("b", forEncryption)); !says(err, `"CN=api,CN=a" and "CN=api,CN=b"`) {
		t.Errorf("got %v", err)
	}
}

func TestAPeerCannotFillTheLog(t *testing.T) {
	t.Parallel()
	clientConfig, serverConfig := configs()
	clientConfig.Encrypt = issue(strings.Repeat("x", 2000), forEncryption, &root)
	_, server := takes(clientConfig, serverConfig)
	if _, err := server.play(server.records...); !says(err, "different subjects") || len(err.Error()) > 2000 {
		t.Errorf("got %d bytes: %.100v", len(fmt.Sprint(err)), err)
	}
}
