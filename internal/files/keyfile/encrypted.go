package keyfile

import (
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"strings"

	"github.com/emmansun/gmsm/pkcs"
	"github.com/emmansun/gmsm/pkcs8"
)

// A file says how much work its password takes, so a damaged one could ask for years, or for all memory.
const (
	maxRounds     = 10_000_000
	maxScryptWork = 1 << 23 // N·r·p, in blocks of 128 bytes
)

var (
	errDamagedEncryption = errors.New("holds an encrypted key that is cut short or damaged")
	errTooCostly         = errors.New("is damaged, or its password takes over 10,000,000 rounds, or scrypt with N*r*p over 2^23")
	errUnknownEncryption = errors.New("is encrypted in a way that cannot be read; write it again with openssl pkcs8 -topk8 -v2 aes256")

	scryptID = asn1.ObjectIdentifier{1, 3, 6, 1, 4, 1, 11591, 4, 11}
	// HMAC-SM3 has two identifiers, and gmsm knows only the first.
	hmacSM3ID        = asn1.ObjectIdentifier{1, 2, 156, 10197, 1, 401, 2}
	opensslHMACSM3ID = asn1.ObjectIdentifier{1, 2, 156, 10197, 1, 401, 3, 1}
)

// pkcs12Ciphers starts the identifiers of what older Java encrypts keys with.
const pkcs12Ciphers = "060a2a864886f70d010c01"

// An encryptedKey is encrypted PKCS#8.
type encryptedKey struct {
	Scheme pkix.AlgorithmIdentifier
	Data   []byte
}

func parseEncrypted(der []byte) (key encryptedKey, encrypted bool) {
	_, err := asn1.Unmarshal(der, &key)
	return key, err == nil
}

func (k encryptedKey) decrypt(password string) (_ Key, err error) {
	if password == "" {
		return Key{}, errNeedsPassword
	} else if err := checkCost(k.Scheme); err != nil {
		return Key{}, err
	}
	k.Scheme.Parameters = renameHMACSM3(k.Scheme.Parameters)
	der, err := asn1.Marshal(k)
	if err != nil {
		return Key{}, errDamagedEncryption
	}
	defer func() {
		if recover() != nil { // as gmsm does at an IV or a ciphertext of the wrong length
			err = errDamagedEncryption
		}
	}()
	key, _, err := pkcs8.ParsePrivateKey(der, []byte(password))
	if err != nil && (strings.Contains(err.Error(), "unsupported") || holds(der, pkcs12Ciphers)) {
		return Key{}, errUnknownEncryption
	} else if err != nil {
		return Key{}, errWrongPassword
	}
	return newKey("encrypted PKCS#8", key, nil)
}

// renameHMACSM3 returns a scheme's parameters with the identifier that gmsm knows.
func renameHMACSM3(parameters asn1.RawValue) asn1.RawValue {
	var pbes2 struct {
		Derivation struct {
			Algorithm asn1.ObjectIdentifier
			PBKDF2    struct {
				Salt      []byte
				Rounds    int
				KeyLength int `asn1:"optional"`
				PRF       pkix.AlgorithmIdentifier
			}
		}
		Cipher asn1.RawValue
	}
	prf := &pbes2.Derivation.PBKDF2.PRF
	if _, err := asn1.Unmarshal(parameters.FullBytes, &pbes2); err != nil || !prf.Algorithm.Equal(opensslHMACSM3ID) {
		return parameters
	}
	prf.Algorithm = hmacSM3ID
	renamed, _ := asn1.Marshal(pbes2) // what was just read can be written
	return asn1.RawValue{FullBytes: renamed}
}

func checkCost(scheme pkix.AlgorithmIdentifier) error {
	derivation := scheme // as in PBES1
	if pkcs.IsPBES2(scheme) || pkcs.IsSMPBES(scheme) {
		var params pkcs.PBES2Params
		if _, err := asn1.Unmarshal(scheme.Parameters.FullBytes, &params); err != nil {
			return errDamagedEncryption
		}
		derivation = params.KeyDerivationFunc
	}
	var cost struct {
		Salt []byte
		N    int64 // rounds, unless it is scrypt's
		R, P int64 `asn1:"optional"`
	}
	if _, err := asn1.Unmarshal(derivation.Parameters.FullBytes, &cost); err != nil {
		return errUnknownEncryption
	}
	if cost.N > maxRounds || derivation.Algorithm.Equal(scryptID) && float64(cost.N)*float64(cost.R)*float64(cost.P) > maxScryptWork {
		return errTooCostly
	}
	return nil
}
