package onboarding

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/emmansun/gmsm/sm2"
	"github.com/emmansun/gmsm/smx509"

	"github.com/qifeng-gateway/qifeng/envelope"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func newKey() (*sm2.PrivateKey, Key) {
	key := must(sm2.GenerateKey(rand.Reader))
	return key, Key{must(envelope.NewPublicKey(key.Public()))}
}

func csr(template x509.CertificateRequest) []byte {
	return must(x509.CreateCertificateRequest(rand.Reader, &template, must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))))
}

func sm2CSR(template smx509.CertificateRequest) []byte {
	return must(smx509.CreateCertificateRequest(rand.Reader, &template, must(sm2.GenerateKey(rand.Reader))))
}

func saved(t *testing.T, text []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, text, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func expectRefusal(t *testing.T, err error, says string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), says) || strings.ContainsAny(err.Error(), "\x1b\n") {
		t.Errorf("got %q, want %s", err, says)
	}
}

func TestARequestMustProveItsKeysAndHoldOnlyPlainWords(t *testing.T) {
	signing, signingKey := newKey()
	decrypting, encryptionKey := newKey()
	_, strangers := newKey()
	acme := pkix.Name{CommonName: "acme"}
	// Go passes over Microsoft's way of asking for extensions, and OpenSSL does not.
	toBeCA := []pkix.AttributeTypeAndValueSET{{
		Type:  asn1.ObjectIdentifier{1, 3, 6, 1, 4, 1, 311, 2, 1, 14},
		Value: [][]pkix.AttributeTypeAndValue{{{Type: asn1.ObjectIdentifier{2, 5, 29, 19}, Value: []byte{0x30, 3, 1, 1, 0xff}}}},
	}}
	for _, c := range []struct {
		change func(*Request)
		says   string
	}{
		{func(r *Request) { r.SigningKey = strangers }, "(signing_key)"},
		{func(r *Request) { r.EncryptionKey = strangers }, "(encryption_key)"},
		{func(r *Request) { r.Replaces = strangers }, "(replaces)"},
		{func(r *Request) { r.EncryptionKey = signingKey }, "another to decrypt"},
		{func(r *Request) { r.App = "../../etc" }, "app ID"},
		{func(r *Request) { r.App = "a\ndev: true" }, "app ID"},
		{func(r *Request) { r.App = "\x1b[2J" }, "app ID"},
		{func(r *Request) { r.CertificateRequest[len(r.CertificateRequest)-1] ^= 1 }, "holds the TLS key"},
		{func(r *Request) {
			r.CertificateRequest = csr(x509.CertificateRequest{Subject: pkix.Name{CommonName: "other"}})
		}, "CN=acme"},
		{func(r *Request) {
			r.CertificateRequest = csr(x509.CertificateRequest{Subject: acme, DNSNames: []string{"bank.example"}})
		}, "nothing more"},
		{func(r *Request) {
			r.CertificateRequest = csr(x509.CertificateRequest{Subject: acme, Attributes: toBeCA})
		}, "nothing more"},
		{func(r *Request) {
			r.TLCP = &TLCPRequests{Signing: sm2CSR(smx509.CertificateRequest{Subject: acme}), Encryption: sm2CSR(smx509.CertificateRequest{Subject: acme, Attributes: toBeCA})}
		}, "for TLCP must be"},
	} {
		r := &Request{App: "acme", SigningKey: signingKey, EncryptionKey: encryptionKey, CertificateRequest: csr(x509.CertificateRequest{Subject: acme})}
		c.change(r)
		_, err := ReadRequest(saved(t, must(r.Encode([]crypto.Signer{signing, decrypting}...))))
		expectRefusal(t, err, c.says)
	}
}

func TestAReplyHoldsOnlyPlainWords(t *testing.T) {
	_, key := newKey()
	for _, c := range []struct {
		change func(*Reply)
		says   string
	}{
		{func(r *Reply) { r.Gateway += "\ndev: true" }, "its gateway"},
		{func(r *Reply) { r.Gateway = "file:///etc/passwd" }, "its gateway"},
		{func(r *Reply) { r.Routes[0].Path = "/\x1b[2J" }, "its routes"},
		{func(r *Reply) { r.BankKeys = nil }, "the bank's key"},
		{func(r *Reply) { r.ServerCA = Chain{{1}} }, "a certificate"},
	} {
		r := &Reply{Gateway: "https://bank.example", BankKeys: []BankKey{{Key: key}}, Routes: []Route{{Path: "/mcp", Kind: "mcp"}}}
		c.change(r)
		_, err := ReadReply(saved(t, must(r.Encode())))
		expectRefusal(t, err, c.says)
	}
}

// The files in testdata are frozen: every later version must read them.
var frozen = map[string]struct {
	fingerprint Fingerprint
	read        func(string) (Fingerprint, error)
}{
	"format1.request": {"befc-f98f-a0d0-2a57-84f9-020f-43d5-17e2", func(path string) (Fingerprint, error) {
		r, err := ReadRequest(path)
		return cmp.Or(r, new(Request)).Fingerprint, err
	}},
	"format1.reply": {"bf25-0831-3a84-ff13-4179-d689-800f-04f0", func(path string) (Fingerprint, error) {
		r, err := ReadReply(path)
		return cmp.Or(r, new(Reply)).Fingerprint, err
	}},
}

func TestFormat1IsReadAsPeoplePassItOn(t *testing.T) {
	for name, file := range frozen {
		text := string(must(os.ReadFile("testdata/" + name)))
		for _, form := range []string{text, "\ufeff" + strings.ReplaceAll(text, "\n", " \r\n"), "Dear bank,\n\n" + strings.ReplaceAll(text, "\n", "\n\n  ") + "Regards"} {
			if got, err := file.read(saved(t, []byte(form))); got != file.fingerprint {
				t.Errorf("%s: got %s, %v", name, got, err)
			}
		}
	}
}

func TestADamagedFileIsNeverReadAsAnother(t *testing.T) {
	for name, file := range frozen {
		text := must(os.ReadFile("testdata/" + name))
		for i := 0; i < len(text)-1; i += 23 {
			changed := bytes.Clone(text)
			changed[i] ^= 1
			if got, err := file.read(saved(t, changed)); err == nil && got != file.fingerprint {
				t.Errorf("%s is read with byte %d changed", name, i)
			}
			if _, err := file.read(saved(t, text[:i])); err == nil {
				t.Errorf("%s is read when cut at %d", name, i)
			}
		}
		block, _ := pem.Decode(text)
		block.Bytes = bytes.Replace(block.Bytes, []byte(`"format":1`), []byte(`"format":2`), 1)
		_, err := file.read(saved(t, pem.EncodeToMemory(block)))
		expectRefusal(t, err, "has format 2")
		_, err = file.read(saved(t, bytes.Repeat(text, 2)))
		expectRefusal(t, err, "joined together")
	}
}

// A CA's tools take the first block with either label for the certificate request.
func TestARequestHoldsNoOtherBlock(t *testing.T) {
	other := pem.EncodeToMemory(&pem.Block{Type: "NEW CERTIFICATE REQUEST", Bytes: csr(x509.CertificateRequest{DNSNames: []string{"bank.example"}})})
	_, err := ReadRequest(saved(t, append(other, must(os.ReadFile("testdata/format1.request"))...)))
	expectRefusal(t, err, "a PEM block was added")
}
