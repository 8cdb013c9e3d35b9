package tlcp

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/hmac"
	"crypto/subtle"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/big"
	"slices"

	"github.com/emmansun/gmsm/ecdh"
	"github.com/emmansun/gmsm/sm2"
	"github.com/emmansun/gmsm/sm3"
	"github.com/emmansun/gmsm/sm4"
)

const (
	// defaultID is the SM2 ID of every signature and key agreement.
	defaultID = "1234567812345678"

	secretSize   = 48 // of the premaster and the master secret
	finishedSize = 12
	pointSize    = 65

	ciphertextSize = pointSize + sm3.Size + secretSize // of a premaster secret, in C1C3C2
)

// An Agreer is an encryption key that can do its part of the SM2 key agreement, as an *ecdh.PrivateKey does.
type Agreer interface {
	SM2MQV(ephemeral *ecdh.PrivateKey, peer, peerEphemeral *ecdh.PublicKey) (*ecdh.PublicKey, error)
}

// agreer returns nil if this side cannot serve ECDHE.
func (c *Config) agreer() Agreer {
	if software, ok := c.Encrypt.Key.(*sm2.PrivateKey); ok {
		if key, err := software.ECDH(); err == nil {
			return key
		}
	}
	agreer, _ := c.Encrypt.Key.(Agreer)
	return agreer
}

// agree returns the premaster secret of an ECDHE suite, in which the server is the initiator.
func (c *Config) agree(isClient bool, ephemeral *ecdh.PrivateKey, peer *ecdsa.PublicKey, peerEphemeral *ecdh.PublicKey) ([]byte, error) {
	ours, ourErr := sm2.PublicKeyToECDH(keyOf(c.Encrypt.Chain[0]))
	theirs, theirErr := sm2.PublicKeyToECDH(peer)
	if err := errors.Join(ourErr, theirErr); err != nil {
		return nil, refuse(alertBadCertificate, "an encryption certificate's key: %w", err)
	}
	shared, err := c.agreer().SM2MQV(ephemeral, theirs, peerEphemeral)
	if err != nil {
		return nil, refuse(alertHandshakeFailure, "the key agreement failed: %w", err)
	}
	return shared.SM2SharedKey(isClient, secretSize, ours, theirs, []byte(defaultID), []byte(defaultID))
}

// newPremaster returns that of an ECC suite: the version, and random bytes.
func (c *Config) newPremaster() ([]byte, error) {
	premaster := make([]byte, secretSize)
	premaster[0], premaster[1] = Version>>8, Version&0xff
	_, err := io.ReadFull(c.rand(), premaster[2:])
	return premaster, err
}

// decryptPremaster overwrites a random premaster with the client's, if that is sound. If not, the handshake must
// go on with the random one, and fail as for any wrong key. So the error is for the log, and must change nothing else.
func (c *Config) decryptPremaster(premaster, der []byte) error {
	decrypter, ok := c.Encrypt.Key.(crypto.Decrypter)
	if !ok {
		return errCannotDecrypt
	}
	ciphertext, malformed := ciphertextOf(der)
	plaintext, err := decrypter.Decrypt(c.rand(), ciphertext, nil)
	if malformed != nil {
		return malformed
	} else if err != nil {
		return fmt.Errorf("the premaster secret cannot be decrypted: %w", err)
	} else if len(plaintext) == secretSize {
		subtle.ConstantTimeCopy(subtle.ConstantTimeCompare(plaintext[:2], premaster[:2]), premaster, plaintext)
	}
	return nil
}

// ciphertextOf returns C1C3C2. With an error it returns a decoy, so that the key takes its usual time all the same.
func ciphertextOf(der []byte) ([]byte, error) {
	ciphertext, err := sm2.ASN1Ciphertext2Plain(der, nil)
	if err != nil || len(ciphertext) != ciphertextSize {
		return decoyCiphertext(), errors.New("the premaster secret is not 48 bytes in an SM2 ciphertext in ASN.1")
	} else if _, err := ecdh.P256().NewPublicKey(ciphertext[:pointSize]); err != nil { // a careless device would leak its key
		return decoyCiphertext(), errors.New("the premaster secret's point is not on the SM2 curve")
	}
	return ciphertext, nil
}

// decoyCiphertext has the curve's generator for its point, and a wrong hash.
func decoyCiphertext() []byte {
	curve, decoy := sm2.P256().Params(), make([]byte, ciphertextSize)
	decoy[0] = 4 // uncompressed
	curve.Gx.FillBytes(decoy[1:33])
	curve.Gy.FillBytes(decoy[33:pointSize])
	return decoy
}

func (c *Config) sign(message []byte) ([]byte, error) {
	signer, ok := c.Sign.Key.(crypto.Signer)
	if !ok {
		return nil, &refusal{alertInternalError, errCannotSign}
	}
	signature, err := signer.Sign(c.rand(), message, sm2.DefaultSM2SignerOpts)
	if err != nil {
		return nil, refuse(alertInternalError, "signing the handshake: %w", err)
	}
	return signature, nil
}

// verifySignature accepts a signature over any of the messages.
func verifySignature(key *ecdsa.PublicKey, signature []byte, messages ...[]byte) error {
	if slices.ContainsFunc(messages, func(m []byte) bool { return sm2.VerifyASN1WithSM2(key, []byte(defaultID), m, signature) }) {
		return nil
	}
	for _, id := range []string{"", "TLSv1.3+GM+Cipher+Suite"} { // the usual mistakes: OpenSSL's default, and that of RFC 8998
		if slices.ContainsFunc(messages, func(m []byte) bool { return sm2.VerifyASN1(key, digest(zOf(key, id), m), signature) }) {
			return refuse(alertDecryptError, "the peer signed under another SM2 ID, %q, and not under %s", id, defaultID)
		}
	}
	return refuse(alertDecryptError, "the peer's signature is wrong: it was made with another key than its signing certificate's, or under another SM2 ID than %s", defaultID)
}

// zOf only helps to explain a refusal. gmsm's own would take an empty ID for the default.
func zOf(key *ecdsa.PublicKey, id string) []byte {
	curve := key.Params()
	input := append(binary.BigEndian.AppendUint16(nil, uint16(8*len(id))), id...)
	for _, n := range []*big.Int{new(big.Int).Sub(curve.P, big.NewInt(3)), curve.B, curve.Gx, curve.Gy} {
		input = append(input, n.FillBytes(make([]byte, 32))...)
	}
	point, err := sm2.PublicKeyToECDH(key)
	if err != nil {
		return nil
	}
	return digest(input, point.Bytes()[1:])
}

func digest(parts ...[]byte) []byte {
	h := sm3.New()
	for _, part := range parts {
		h.Write(part)
	}
	return h.Sum(nil)
}

// prf is that of TLS 1.2 (RFC 5246, section 5), with SM3.
func prf(size int, secret []byte, label string, seeds ...[]byte) (out []byte) {
	seed := append([]byte(label), slices.Concat(seeds...)...)
	mac := hmac.New(sm3.New, secret)
	for a := seed; len(out) < size; {
		mac.Reset()
		mac.Write(a)
		a = mac.Sum(nil)
		mac.Reset()
		mac.Write(a)
		mac.Write(seed)
		out = mac.Sum(out)
	}
	return out[:size]
}

// deriveKeys sets the master secret, and returns the protections of what each side writes.
func (h *handshake) deriveKeys(premaster []byte) (client, server protection) {
	h.master = prf(secretSize, premaster, "master secret", h.clientRandom, h.serverRandom)
	block := prf(2*(sm3.Size+sm4.BlockSize), h.master, "key expansion", h.serverRandom, h.clientRandom)
	take := func(size int) (forClient, forServer []byte) {
		forClient, forServer, block = block[:size], block[size:2*size], block[2*size:]
		return forClient, forServer
	}
	if h.state.CipherSuite.gcm() {
		clientKey, serverKey := take(sm4.BlockSize)
		clientSalt, serverSalt := take(saltSize)
		return newGCM(clientKey, clientSalt), newGCM(serverKey, serverSalt)
	}
	clientMAC, serverMAC := take(sm3.Size)
	clientKey, serverKey := take(sm4.BlockSize)
	return newCBC(clientKey, clientMAC, h.config.rand()), newCBC(serverKey, serverMAC, h.config.rand())
}
