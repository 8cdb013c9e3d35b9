package peer

import (
	"encoding/pem"
	"fmt"
	"os"
	"strings"

	"github.com/emmansun/gmsm/smx509"

	"github.com/qifeng-gateway/qifeng/internal/files/textfile"
)

// ReadCertificates reads one certificate in DER, or several in PEM.
func ReadCertificates(path string) ([]*smx509.Certificate, error) {
	blocks, err := readDER(path, "CERTIFICATE")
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

// readDER returns a DER file whole, or a PEM file's blocks of one type.
func readDER(path, blockType string) ([][]byte, error) {
	raw, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if isDER(raw) {
		return [][]byte{raw}, nil
	}
	text, err := textfile.ReadPEM(path)
	if err != nil {
		return nil, err
	}
	return decodePEM(path, text, blockType)
}

// isDER looks for a SEQUENCE of over 127 bytes.
func isDER(raw []byte) bool { return len(raw) > 1 && raw[0] == 0x30 && raw[1] > 0x80 }

func decodePEM(name string, text []byte, blockType string) (blocks [][]byte, err error) {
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
