// Package keyfile reads and writes key files.
package keyfile

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/emmansun/gmsm/pkcs"
	"github.com/emmansun/gmsm/pkcs8"
	"github.com/emmansun/gmsm/sm2"
	"github.com/emmansun/gmsm/smx509"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/files/textfile"
)

// PasswordVariable names the environment variable that opens an encrypted key, if nothing else is given.
const PasswordVariable = "QIFENG_KEY_PASSWORD"

const passwordRounds = 600_000

// Public reads a public key.
func Public(path string) (*envelope.PublicKey, error) { return read(path, ParsePublic) }

// Publics reads the files that a flag names.
func Publics(flag string, paths []string) (keys []*envelope.PublicKey, err error) {
	for _, path := range paths {
		key, err := Public(path)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", flag, err)
		}
		keys = append(keys, key)
	}
	return keys, nil
}

// Trusted is Publics for keys that are trusted at any time.
func Trusted(flag string, paths []string) (trusted []envelope.TrustedKey, err error) {
	keys, err := Publics(flag, paths)
	for _, key := range keys {
		trusted = append(trusted, envelope.TrustedKey{Key: key})
	}
	return trusted, err
}

// Private reads a private key.
func Private(path string) (*sm2.PrivateKey, error) { return PrivateWith(path, "") }

// PrivateWith reads a private key that may be encrypted under a password.
func PrivateWith(path, password string) (*sm2.PrivateKey, error) {
	return read(path, func(content []byte) (*sm2.PrivateKey, error) {
		return ParsePrivate(content, orFromEnvironment(password))
	})
}

// Any reads a key of either kind.
func Any(path, password string) (Key, error) {
	return read(path, func(content []byte) (Key, error) { return Parse(content, orFromEnvironment(password)) })
}

func orFromEnvironment(password string) string { return cmp.Or(password, os.Getenv(PasswordVariable)) }

func read[K any](path string, parse func([]byte) (K, error)) (key K, _ error) {
	content, err := textfile.ReadBytes(path)
	if err != nil {
		return key, err
	}
	if key, err = parse(content); err != nil {
		err = fmt.Errorf("%s %w", path, err)
	}
	return key, err
}

// Generate writes a fresh key to stem.key.pem (PKCS#8, for its owner alone) and
// stem.pub.pem (SPKI). It overwrites nothing.
func Generate(stem string) error { return GenerateWith(stem, "") }

// GenerateWith is Generate, and encrypts the private key unless the password is empty.
func GenerateWith(stem, password string) error {
	if _, err := os.Lstat(stem + ".pub.pem"); err == nil {
		return fmt.Errorf("%s.pub.pem: %w", stem, os.ErrExist)
	}
	key, err := sm2.GenerateKey(rand.Reader)
	if err != nil {
		return err
	}
	private, privateErr := EncodePrivate(key, password)
	public, publicErr := EncodePublic(&key.PublicKey)
	if err := errors.Join(privateErr, publicErr, os.MkdirAll(filepath.Dir(stem), 0o755)); err != nil {
		return err
	}
	if err := textfile.Create(stem+".key.pem", private, 0o600); err != nil {
		return err
	}
	return textfile.Create(stem+".pub.pem", public, 0o644)
}

// EncodePublic returns the text of a public key's file.
func EncodePublic(key *ecdsa.PublicKey) ([]byte, error) {
	der, err := smx509.MarshalPKIXPublicKey(key)
	return pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der}), err
}

// EncodePrivate returns the text of a private key's file. A password encrypts it in the way that most tools can read.
func EncodePrivate(key *sm2.PrivateKey, password string) ([]byte, error) {
	if password == "" {
		der, err := smx509.MarshalPKCS8PrivateKey(key)
		return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), err
	}
	der, err := pkcs8.MarshalPrivateKey(key, []byte(password), pkcs.NewPBESEncrypter(pkcs.AES256CBC, pkcs.NewPBKDF2Opts(pkcs.SHA256, 16, passwordRounds)))
	return pem.EncodeToMemory(&pem.Block{Type: "ENCRYPTED PRIVATE KEY", Bytes: der}), err
}
