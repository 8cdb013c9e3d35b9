package parsers

import (
	"bytes"
	"crypto/elliptic"
	"encoding/asn1"
	"encoding/hex"
	"encoding/pem"
	"math/big"
	"regexp"
	"strings"
	"testing"

	"github.com/emmansun/gmsm/pkcs"
	"github.com/emmansun/gmsm/pkcs8"
	"github.com/emmansun/gmsm/sm2"
	"github.com/emmansun/gmsm/smx509"

	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
)

// textbookCurve does its arithmetic with math/big, and none with gmsm.
var textbookCurve elliptic.Curve = sm2.P256().Params()

// keyIn returns the point of a file's key and whether that is private, having checked both by the textbook.
//
//nolint:staticcheck // the coordinates are only read
func keyIn(t *testing.T, content []byte, password string) (point string, private bool) {
	public, publicErr := keyfile.ParsePublic(content)
	secret, secretErr := keyfile.ParsePrivate(content, password)
	for _, err := range []error{publicErr, secretErr} {
		if err != nil && quotation.MatchString(err.Error()) {
			t.Fatalf("the error may quote the file: %v", err)
		}
	}
	switch {
	case publicErr == nil && secretErr == nil:
		t.Fatal("it is taken for a public and for a private key")
	case publicErr == nil:
		if p := public.Point(); textbookCurve.IsOnCurve(p.X, p.Y) {
			return p.X.String() + " " + p.Y.String(), false
		}
		t.Fatal("the point is not on the curve")
	case secretErr == nil:
		x, y := textbookCurve.ScalarBaseMult(secret.D.Bytes())
		if above := new(big.Int).Add(secret.D, big.NewInt(1)); secret.D.Sign() <= 0 || above.Cmp(textbookCurve.Params().N) >= 0 {
			t.Fatalf("%x is not in [1, n-2]", secret.D)
		} else if x.Cmp(secret.X) != 0 || y.Cmp(secret.Y) != 0 {
			t.Fatal("the point is not that of the private key")
		}
		return x.String() + " " + y.String(), true
	}
	return "", false
}

var quotation = regexp.MustCompile(`[0-9A-Za-z+/]{20}`)

func FuzzKeyImport(f *testing.F) {
	const password = "open"
	spki, sec1 := must(smx509.MarshalPKIXPublicKey(bankKey.Public())), must(smx509.MarshalSM2PrivateKey(bankKey))
	template := &smx509.Certificate{SerialNumber: big.NewInt(1)}
	//nolint:staticcheck // old files are still read
	legacy := must(smx509.EncryptPEMBlock(notRandom{}, "EC PRIVATE KEY", sec1, []byte(password), smx509.PEMCipherSM4))
	seeds := [][]byte{
		spki, sec1, must(smx509.MarshalPKCS8PrivateKey(bankKey)), must(smx509.CreateCertificate(notRandom{}, template, template, bankKey.Public(), bankKey)),
		pem.EncodeToMemory(legacy), must(keyfile.EncodePublic(&bankKey.PublicKey)),
		[]byte("0x00" + strings.Repeat("Ab", 32)), []byte(hex.EncodeToString(spki[len(spki)-65:])), []byte(base64Of(string(spki[len(spki)-64:]))),
	}
	for _, encrypter := range []pkcs.PBESEncrypter{
		pkcs.NewPBESEncrypter(pkcs.AES256CBC, pkcs.NewPBKDF2Opts(pkcs.SHA256, 8, 2)),
		pkcs.NewPBESEncrypter(pkcs.SM4GCM, pkcs.NewSMPBKDF2Opts(8, 2)),
		pkcs.NewPBESEncrypter(pkcs.SM4ECB, pkcs.NewScryptOpts(8, 2, 1, 1)),
		must(pkcs.NewPbeWithSHA1AndDESCBC(notRandom{}, 8, 2)),
	} {
		seeds = append(seeds, must(pkcs8.MarshalPrivateKey(bankKey, []byte(password), encrypter)))
	}
	for _, seed := range seeds {
		f.Add(seed, uint16(0), int8(0))
	}
	f.Fuzz(func(t *testing.T, content []byte, element uint16, growth int8) {
		content = resize(content, new(int(element)), int(growth))
		if mayBeSlow(content) {
			return
		}
		point, private := keyIn(t, content, password)
		if rest, err := asn1.Unmarshal(content, new(asn1.RawValue)); err != nil || len(rest) > 0 || content[0] != 0x30 || len(content) <= 65 {
			return
		}
		// However DER is wrapped, it is the same key, or none.
		armoured := pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: content})
		for _, text := range []string{
			"\ufeff " + string(bytes.ReplaceAll(armoured, []byte("\n"), []byte(" \r\n"))),
			base64Of(string(content)) + "\n",
			strings.ToUpper(hex.EncodeToString(content)),
		} {
			if p, isPrivate := keyIn(t, []byte(text), password); p != point || isPrivate != private {
				t.Fatalf("as DER it is %q, but it is %q as %s", point, p, text)
			}
		}
	})
}

// resize lengthens or shortens the nth primitive of DER, and mends the lengths around it, as mutating bytes seldom would.
func resize(der []byte, nth *int, by int) (resized []byte) {
	for len(der) > 0 {
		var v asn1.RawValue
		rest, err := asn1.Unmarshal(der, &v)
		if err != nil {
			return append(resized, der...)
		}
		if v.IsCompound {
			v.Bytes = resize(v.Bytes, nth, by)
		} else if *nth--; *nth == -1 {
			v.Bytes = append(bytes.Clone(v.Bytes), make([]byte, max(0, by))...)[:max(0, len(v.Bytes)+by)]
		}
		v.FullBytes = nil
		resized, der = append(resized, must(asn1.Marshal(v))...), rest
	}
	return resized
}

// mayBeSlow finds a count of rounds that is allowed, and could take so long that the fuzzer would report a hang.
func mayBeSlow(der []byte) bool {
	var v asn1.RawValue
	rest, err := asn1.Unmarshal(der, &v)
	return err == nil && (v.Tag == asn1.TagInteger && (len(v.Bytes) == 2 || len(v.Bytes) == 3) || v.IsCompound && mayBeSlow(v.Bytes) || mayBeSlow(rest))
}
