package keyfile

import (
	"bytes"
	"encoding/asn1"
	"encoding/base64"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/emmansun/gmsm/sm2"
	"github.com/emmansun/gmsm/smx509"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/files/textfile"
)

// A Key is what a file holds.
type Key struct {
	Public *envelope.PublicKey
	// Either of these may be nil.
	Private     *sm2.PrivateKey
	Certificate *smx509.Certificate
	// Form says how it was written, as in "PKCS#8 in PEM".
	Form string
}

// These errors, like all that Parse gives, follow a file's name and quote none of its content.
var (
	errNoKey         = errors.New("holds no key in PEM, DER, base64 or hex")
	errNeedsPassword = errors.New("is protected by a password; give it in a password file, or in " + PasswordVariable)
	errWrongPassword = errors.New("does not open with this password")
)

// ParsePublic refuses a private key, which should not have been handed over.
func ParsePublic(content []byte) (*envelope.PublicKey, error) {
	key, err := Parse(content, "")
	if errors.Is(err, errNeedsPassword) || err == nil && key.Private != nil {
		return nil, errors.New("holds a private key, where a public key belongs")
	}
	return key.Public, err
}

// ParsePrivate uses the password only if the key is encrypted.
func ParsePrivate(content []byte, password string) (*sm2.PrivateKey, error) {
	key, err := Parse(content, password)
	if err == nil && key.Private == nil {
		err = errors.New("holds a public key, where a private key belongs")
	}
	return key.Private, err
}

// Parse reads a key in any of the forms in which bank portals and libraries give one.
func Parse(content []byte, password string) (Key, error) {
	encoding, data := "DER", content
	if !isDER(content) {
		text, err := textfile.Decode(content)
		if err != nil {
			return Key{}, errNoKey
		}
		if encoding, data, err = unarmour(text, password); err != nil {
			return Key{}, err
		}
	}
	key, err := parseBare(data)
	if isDER(data) && key.Public == nil {
		key, err = parseDER(data, password)
	}
	key.Form += " in " + encoding
	return key, err
}

// isDER allows for a bare number that happens to look like a sequence, and is too short for one.
func isDER(data []byte) bool {
	var whole asn1.RawValue
	rest, err := asn1.Unmarshal(data, &whole)
	return err == nil && len(rest) == 0 && data[0] == 0x30 && whole.Bytes != nil && len(data) > 33 && (whole.Bytes[0] == 0x30 || whole.Bytes[0] == 0x02)
}

var (
	// Portals join a PEM file's lines, or write their ends as \n.
	pemBlock  = regexp.MustCompile(`(?s)-----BEGIN ([A-Z0-9 ]*(?:KEY|CERTIFICATE))-----(.*?)-----END `)
	pemCipher = regexp.MustCompile(`(?s)^.*DEK-Info:\s*(\S+)`)
	hexText   = regexp.MustCompile(`^(?:0[xX])?([0-9a-fA-F]+)$`)
)

func unarmour(text, password string) (encoding string, data []byte, err error) {
	text = strings.NewReplacer(`\r`, "", `\n`, "\n").Replace(text)
	if blocks := pemBlock.FindAllStringSubmatch(text, -1); blocks != nil {
		data, err = unarmourPEM(blocks, password)
		return "PEM", data, err
	} else if strings.Contains(text, "-----") {
		return "", nil, errors.New("holds no whole PEM block with a key or a certificate")
	}
	text = strings.Join(strings.Fields(text), "")
	if digits := hexText.FindStringSubmatch(strings.ReplaceAll(text, ":", "")); digits != nil {
		data, err = hex.DecodeString(strings.Repeat("0", len(digits[1])%2) + digits[1])
		if err != nil || !isDER(data) && !isBare(data) {
			err = fmt.Errorf("holds %d hex digits; a private key has 64, or from 59 without its leading zeros, and a public key 66, 128 or 130", len(digits[1]))
		}
		return "hex", data, err
	}
	if data, err = decodeBase64(text); err != nil {
		err = errNoKey
	}
	return "base64", data, err
}

func decodeBase64(text string) ([]byte, error) {
	return base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.Join(strings.Fields(text), ""), "="))
}

// unarmourPEM takes the private key, or else the public key, or else the first certificate.
func unarmourPEM(blocks [][]string, password string) ([]byte, error) {
	for _, kind := range []string{"PRIVATE KEY", "PUBLIC KEY", "CERTIFICATE"} {
		found := slices.DeleteFunc(slices.Clone(blocks), func(block []string) bool { return !strings.HasSuffix(block[1], kind) })
		if len(found) == 0 {
			continue
		} else if len(found) > 1 && kind != "CERTIFICATE" {
			return nil, fmt.Errorf("holds %d keys; keep each in a file of its own", len(found))
		}
		body, cipher := found[0][2], pemCipher.FindStringSubmatch(found[0][2])
		if cipher != nil {
			body = body[len(cipher[0]):]
		}
		der, err := decodeBase64(body)
		switch {
		case err != nil || cipher == nil && !isDER(der):
			return nil, errors.New("holds a PEM block that is cut short or damaged")
		case cipher == nil:
			return der, nil
		case password == "":
			return nil, errNeedsPassword
		}
		//nolint:staticcheck // it is only read, so that it can be converted
		if der, err = smx509.DecryptPEMBlock(&pem.Block{Headers: map[string]string{"DEK-Info": cipher[1]}, Bytes: der}, []byte(password)); err != nil || !isDER(der) {
			return nil, errWrongPassword
		}
		return der, nil
	}
	return nil, errNoKey
}

// shortestNumber allows for leading zeros that were dropped. Only one key in 16 million has more, so less is a cut file.
const shortestNumber = 30

func isBare(data []byte) bool {
	return shortestNumber <= len(data) && len(data) <= 33 || len(data) == 64 || len(data) == 65
}

// parseBare reads a private number or a public point.
func parseBare(data []byte) (Key, error) {
	switch {
	case shortestNumber <= len(data) && len(data) < 32:
		data = append(make([]byte, 32-len(data)), data...)
	case len(data) == 33 && data[0] == 0: // the sign byte of Java's BigInteger
		data = data[1:]
	case len(data) == 64:
		data = append([]byte{4}, data...)
	}
	switch len(data) {
	case 32:
		private, err := sm2.NewPrivateKey(data)
		if err != nil {
			return Key{}, errors.New("holds a number outside the range of SM2 private keys")
		}
		return newKey("a bare number", private, nil)
	case 33:
		return decompress("a compressed point", data)
	case 65:
		point, err := sm2.NewPublicKey(data)
		if err != nil {
			return Key{}, errors.New("holds a point that is not on the SM2 curve")
		}
		return newKey("a bare point", point, nil)
	}
	return Key{}, errNoKey
}

func parseDER(der []byte, password string) (Key, error) {
	if key, err := smx509.ParsePKIXPublicKey(der); err == nil {
		return newKey("SPKI", key, der)
	} else if key, err := smx509.ParsePKCS8PrivateKey(der); err == nil {
		return newKey("PKCS#8", key, der)
	} else if key, err := smx509.ParseTypedECPrivateKey(der); err == nil {
		return newKey("SEC1", key, der)
	} else if certificate, err := smx509.ParseCertificate(der); err == nil {
		key, err := newKey("a certificate", certificate.PublicKey, certificate.RawSubjectPublicKeyInfo)
		key.Certificate = certificate
		return key, err
	} else if form, point := compressedIn(der); point != nil {
		return decompress(form, point)
	} else if key, encrypted := parseEncrypted(der); encrypted {
		return key.decrypt(password)
	}
	return Key{}, notSM2(der)
}

func newKey(form string, parsed any, der []byte) (Key, error) {
	key := Key{Form: form}
	if private, ok := parsed.(*sm2.PrivateKey); ok {
		key.Private, parsed = private, private.Public()
	}
	var err error
	if key.Public, err = envelope.NewPublicKey(parsed); err != nil && der == nil {
		return Key{}, errors.New("holds a key that is not on the SM2 curve")
	} else if err != nil {
		return Key{}, notSM2(der)
	}
	return key, nil
}

// holds looks for an object identifier, for an error's sake only.
func holds(der []byte, identifierInHex string) bool {
	identifier, _ := hex.DecodeString(identifierInHex)
	return bytes.Contains(der, identifier)
}

// notSM2 names what a key is instead, by the object identifier in it.
func notSM2(der []byte) error {
	for _, other := range [][2]string{
		{"a P-256", "06082a8648ce3d030107"}, {"a secp256k1", "06052b8104000a"}, {"a P-384", "06052b81040022"}, {"a P-521", "06052b81040023"},
		{"an RSA", "06092a864886f70d010101"}, {"an Ed25519", "06032b6570"},
	} {
		if holds(der, other[1]) {
			return fmt.Errorf("holds %s key, which is not on the SM2 curve", other[0])
		}
	}
	return errors.New("holds no readable SM2 key: it is damaged, is not on the SM2 curve, or is a container such as PKCS#12")
}
