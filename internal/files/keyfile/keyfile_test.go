package keyfile_test

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/asn1"
	"encoding/base64"
	"encoding/hex"
	"encoding/pem"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/emmansun/gmsm/pkcs"
	"github.com/emmansun/gmsm/sm2"
	"github.com/emmansun/gmsm/smx509"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func generate(t *testing.T) (private, public string) {
	stem := filepath.Join(t.TempDir(), "k")
	if err := keyfile.Generate(stem); err != nil || keyfile.Generate(stem) == nil {
		t.Fatalf("Generate gave %v, or overwrote a key", err)
	}
	return string(testkit.Must(os.ReadFile(stem + ".key.pem"))), string(testkit.Must(os.ReadFile(stem + ".pub.pem")))
}

func save(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "key.pem")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func encode(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

func TestKeysAsPeopleSaveThem(t *testing.T) {
	private, public := generate(t)
	key := testkit.Must(keyfile.Private(save(t, private)))
	sec1 := encode("EC PARAMETERS", []byte{6}) + encode("EC PRIVATE KEY", testkit.Must(smx509.MarshalSM2PrivateKey(key)))
	messy := func(text string) string { return "\ufeff  " + strings.ReplaceAll(text, "\n", " \r\n\r\n\t") }
	for _, text := range []string{messy(private), sec1, strings.TrimSpace(private)} {
		if !key.Equal(testkit.Must(keyfile.Private(save(t, text)))) {
			t.Errorf("another key was read from %q", text)
		}
	}
	if testkit.Must(keyfile.Public(save(t, messy(public)))).ID() != testkit.Must(envelope.NewPublicKey(key.Public())).ID() {
		t.Error("the halves do not match")
	}
}

func TestNumbersMayHaveLostTheirLeadingZeros(t *testing.T) {
	for digits := 59; digits <= 64; digits++ {
		text := strings.Repeat("9", digits)
		number := testkit.Must(hex.DecodeString(strings.Repeat("0", 64-digits) + text))
		want := testkit.Must(sm2.NewPrivateKey(number))
		for _, form := range []string{text, "0x" + text + "\r\n", base64.StdEncoding.EncodeToString(bytes.TrimLeft(number, "\x00"))} {
			if got, err := keyfile.ParsePrivate([]byte(form), ""); err != nil || !got.Equal(want) {
				t.Errorf("%d digits: got %v", digits, err)
			}
		}
	}
}

func TestACompressedPointKeepsItsSign(t *testing.T) {
	const x = "32c4ae2c1f1981195f9904466a39c9948fe30bbff2660be1715a4589334c74c7" // of the generator, whose y is even
	generator := testkit.Must(keyfile.Parse([]byte(strings.Repeat("0", 63)+"1"), "")).Public.ID()
	for prefix, same := range map[string]bool{"02": true, "2": true, "03": false} {
		if got := testkit.Must(keyfile.ParsePublic([]byte(prefix + x))); (got.ID() == generator) != same {
			t.Errorf("the prefix %s gave the other point", prefix)
		}
	}
}

func TestDamagedEncryptionIsNamed(t *testing.T) {
	type sequence = []any
	pbes2 := func(derivation sequence, iv, ciphertext int) sequence {
		aes := sequence{pkcs.AES256CBC.OID(), make([]byte, iv)}
		return sequence{sequence{asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 5, 13}, sequence{derivation, aes}}, make([]byte, ciphertext)}
	}
	salt := make([]byte, 8)
	pbkdf2 := func(rounds int) sequence {
		return sequence{asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 5, 12}, sequence{salt, rounds, 32, sequence{asn1.ObjectIdentifier{1, 2, 840, 113549, 2, 9}}}}
	}
	scrypt := func(n, r, p int) sequence {
		return sequence{asn1.ObjectIdentifier{1, 3, 6, 1, 4, 1, 11591, 4, 11}, sequence{salt, n, r, p}}
	}
	pbes1 := func(rounds, ciphertext int) sequence {
		return sequence{sequence{asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 5, 10}, sequence{salt, rounds}}, make([]byte, ciphertext)}
	}
	for i, c := range []struct {
		file sequence
		want string
	}{
		{pbes2(pbkdf2(2), 16, 48), "does not open"},
		{pbes2(scrypt(2, 1, 1), 16, 48), "does not open"},
		{pbes2(pbkdf2(2), 15, 48), "cut short or damaged"},
		{pbes2(pbkdf2(2), 16, 47), "cut short or damaged"},
		{pbes1(2, 47), "cut short or damaged"},
		{pbes1(1<<30, 48), "10,000,000 rounds"},
		{pbes2(pbkdf2(10_000_001), 16, 48), "10,000,000 rounds"},
		{pbes2(scrypt(1<<20, 8, 2), 16, 48), "scrypt"},
	} {
		if _, err := keyfile.ParsePrivate(testkit.Must(asn1.Marshal(c.file)), "password"); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%d: got %v, want %q", i, err, c.want)
		}
	}
}

func TestWrongKeysAreNamedAsSuch(t *testing.T) {
	private, public := generate(t)
	p256 := testkit.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	for text, want := range map[string]string{
		public:                           "holds a public key",
		"abcd":                           "holds 4 hex digits",
		strings.Repeat("7", 58):          "holds 58 hex digits",
		"02" + strings.Repeat("f", 64):   "not a compressed point on the SM2 curve",
		private + private:                "holds 2 keys",
		private[:100]:                    "no whole PEM block",
		strings.Repeat("f", 64):          "outside the range",
		strings.Repeat("1", 128):         "not on the SM2 curve",
		"a key, please!":                 "holds no key",
		encode("PRIVATE KEY", []byte{1}): "cut short or damaged",
		encode("PRIVATE KEY", testkit.Must(x509.MarshalPKCS8PrivateKey(p256))): "not on the SM2 curve",
	} {
		if _, err := keyfile.Private(save(t, text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	for text, want := range map[string]string{
		private: "holds a private key",
		encode("PUBLIC KEY", testkit.Must(x509.MarshalPKIXPublicKey(p256.Public()))): "not on the SM2 curve",
	} {
		if _, err := keyfile.Public(save(t, text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
