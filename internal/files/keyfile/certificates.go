package keyfile

import (
	"crypto/sha256"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"os"
	"strings"

	"github.com/emmansun/gmsm/smx509"

	"github.com/qifeng-gateway/qifeng/internal/files/textfile"
)

// Certificates reads one certificate in DER, or several in PEM.
func Certificates(path string) ([]*smx509.Certificate, error) {
	blocks, err := ReadDER(path, "CERTIFICATE")
	if err != nil {
		return nil, err
	}
	certificates := make([]*smx509.Certificate, len(blocks))
	for i, der := range blocks {
		if certificates[i], err = smx509.ParseCertificate(der); err != nil {
			return nil, fmt.Errorf("%s: certificate %d: %w", path, i+1, err)
		}
	}
	return certificates, nil
}

// ReadDER returns a DER file whole, or a PEM file's blocks of one type.
func ReadDER(path, blockType string) ([][]byte, error) {
	raw, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if IsDER(raw) {
		return [][]byte{raw}, nil
	}
	text, err := textfile.ReadPEM(path)
	if err != nil {
		return nil, err
	}
	return DecodePEM(path, text, blockType)
}

// IsDER looks for a SEQUENCE of over 127 bytes.
func IsDER(raw []byte) bool { return len(raw) > 1 && raw[0] == 0x30 && raw[1] > 0x80 }

// DecodePEM returns the blocks of one type, and fails if one is damaged.
func DecodePEM(name string, text []byte, blockType string) (blocks [][]byte, err error) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == blockType {
			blocks = append(blocks, block.Bytes)
		}
	}
	switch begun := strings.Count(string(text), "-----BEGIN "+blockType+"-----"); {
	case begun == 0:
		return nil, fmt.Errorf(`%s is neither DER nor PEM with a "-----BEGIN %s-----" line`, name, blockType)
	case begun != len(blocks): // pem.Decode passes over such a block in silence
		return nil, fmt.Errorf("%s has a PEM block that is cut or damaged", name)
	}
	return blocks, nil
}

// Thumbprint returns RFC 8705's x5t#S256.
func Thumbprint(der []byte) string {
	digest := sha256.Sum256(der)
	return base64.RawURLEncoding.EncodeToString(digest[:])
}

// Subject returns a certificate's whole subject, or "" if it has none.
// pkix.Name would reorder it and drop a repeated attribute.
func Subject(certificate *smx509.Certificate) string {
	var name pkix.RDNSequence
	if _, err := asn1.Unmarshal(certificate.RawSubject, &name); err != nil {
		return ""
	}
	return name.String()
}
