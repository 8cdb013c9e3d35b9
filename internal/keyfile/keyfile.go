// Package keyfile reads and writes SM2 keys as PEM files.
package keyfile

import (
	"crypto/ecdsa"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/emmansun/gmsm/sm2"
	"github.com/emmansun/gmsm/smx509"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/textfile"
)

// Public reads a public key in SPKI form.
func Public(path string) (*envelope.PublicKey, error) {
	block, err := read(path)
	if err != nil {
		return nil, err
	}
	if !isPublic(block) {
		return nil, fmt.Errorf("%s holds a private key, where a public key belongs", path)
	}
	parsed, err := smx509.ParsePKIXPublicKey(block.Bytes)
	if err != nil {
		return nil, fmt.Errorf("%s holds no readable SM2 public key: %w", path, err)
	}
	key, err := envelope.NewPublicKey(parsed)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return key, nil
}

// Private reads an unencrypted private key in PKCS#8 or SEC1 form.
func Private(path string) (*sm2.PrivateKey, error) {
	block, err := read(path)
	if err != nil {
		return nil, err
	}
	parse := smx509.ParseTypedECPrivateKey
	switch {
	case isPublic(block):
		return nil, fmt.Errorf("%s holds a public key, where a private key belongs", path)
	case strings.HasPrefix(block.Type, "ENCRYPTED") || block.Headers["DEK-Info"] != "":
		return nil, fmt.Errorf("%s is protected by a password; an unencrypted key is needed", path)
	case block.Type == "PRIVATE KEY":
		parse = smx509.ParsePKCS8PrivateKey
	}
	parsed, err := parse(block.Bytes)
	if err != nil {
		return nil, fmt.Errorf("%s holds no readable SM2 private key", path)
	}
	key, ok := parsed.(*sm2.PrivateKey)
	if !ok {
		return nil, fmt.Errorf("%s: the key is not on the SM2 curve", path)
	}
	return key, nil
}

func isPublic(block *pem.Block) bool { return strings.HasSuffix(block.Type, "PUBLIC KEY") }

// read returns the file's first key, passing over blocks such as curve parameters.
func read(path string) (*pem.Block, error) {
	text, err := textfile.ReadPEM(path)
	if err != nil {
		return nil, err
	}
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if strings.HasSuffix(block.Type, " KEY") {
			return block, nil
		}
	}
	return nil, fmt.Errorf(`%s holds no PEM key: base64 between "-----BEGIN ... KEY-----" and its END line`, path)
}

// Generate writes a fresh key to stem.key.pem (PKCS#8, for its owner alone) and
// stem.pub.pem (SPKI). It overwrites nothing.
func Generate(stem string) error {
	key, err := sm2.GenerateKey(rand.Reader)
	if err != nil {
		return err
	}
	private, privateErr := smx509.MarshalPKCS8PrivateKey(key)
	public, publicErr := EncodePublic(&key.PublicKey)
	if err := errors.Join(privateErr, publicErr, os.MkdirAll(filepath.Dir(stem), 0o755)); err != nil {
		return err
	}
	if err := textfile.Create(stem+".key.pem", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600); err != nil {
		return err
	}
	return textfile.Create(stem+".pub.pem", public, 0o644)
}

// EncodePublic returns the text of a public key's file.
func EncodePublic(key *ecdsa.PublicKey) ([]byte, error) {
	der, err := smx509.MarshalPKIXPublicKey(key)
	return pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der}), err
}
