package hsmpool

import (
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"math/big"
	"strings"

	"github.com/emmansun/gmsm/sm2"
	"github.com/emmansun/gmsm/sm3"

	"github.com/qifeng-gateway/qifeng/envelope"
)

// SelfTest has a session sign, and verifies the result in software. If that
// fails, the error says what the device seems to do instead.
func (f Form) SelfTest(session Session, key *envelope.PublicKey) error {
	// A domain of its own, so that the signature is good for nothing.
	message := []byte("QIFENG-SELF-TEST-v1\n" + strings.Repeat(rand.Text(), 6))
	// A device that wants a digest signs 32 bytes too, and so shows its hand.
	if err := f.test(session, key, message[:32]); err != nil || f.Input == Digest {
		return err
	}
	return f.test(session, key, message) // as long as a statement
}

func (f Form) test(session Session, key *envelope.PublicKey, message []byte) error {
	input := f.input(key, message)
	output, err := session.Sign(input)
	if err != nil {
		return err
	}
	if signature, ok := f.Output.parse(output); ok && key.Verify(message, signature) {
		return nil
	}
	return fmt.Errorf("%w: %s", errWrongSignature, f.diagnose(key, input, output))
}

// A habit is something that a device may do with its input.
type habit struct {
	digest [32]byte
	verify func(key *ecdsa.PublicKey, digest, der []byte) bool
	input  Input // if the habit is usable
	says   string
}

func habits(key *envelope.PublicKey, input []byte) []habit {
	const plainECDSA = "makes plain ECDSA signatures, which are not SM2; choose another mechanism"
	return []habit{
		{[32]byte(input), sm2.VerifyASN1, Digest, "signs its input as the digest (input: digest)"},
		{key.Digest(input), sm2.VerifyASN1, Message, "adds Z and hashes by itself (input: message)"},
		{sm3.Sum(input), sm2.VerifyASN1, "", "hashes with no Z, which cannot be used; choose another mechanism"},
		{sm3.Sum(append(zOfEmptyID(key), input...)), sm2.VerifyASN1, "", "makes Z from an empty user ID; choose a mechanism that takes a digest"},
		{[32]byte(input), ecdsa.VerifyASN1, "", plainECDSA},
		{sha256.Sum256(input), ecdsa.VerifyASN1, "", plainECDSA},
		{sm3.Sum(input), ecdsa.VerifyASN1, "", plainECDSA},
	}
}

// zOfEmptyID is spelt out, since gmsm takes an empty user ID to mean the default.
func zOfEmptyID(key *envelope.PublicKey) []byte {
	curve := sm2.P256().Params()
	fields := []byte{0, 0} // the ID's length
	for _, n := range []*big.Int{new(big.Int).Sub(curve.P, big.NewInt(3)), curve.B, curve.Gx, curve.Gy} {
		fields = append(fields, n.FillBytes(make([]byte, 32))...)
	}
	point, _ := sm2.PublicKeyToECDH(key.Point())
	z := sm3.Sum(append(fields, point.Bytes()[1:]...))
	return z[:]
}

func (f Form) diagnose(key *envelope.PublicKey, input, output []byte) string {
	parsed := false
	for encoding, says := range map[Output]string{Raw: "returns r || s (output: raw)", DER: "returns DER (output: der)"} {
		signature, ok := encoding.parse(output)
		if !ok {
			continue
		}
		parsed = true
		for _, h := range habits(key, input) {
			if !h.verify(key.Point(), h.digest[:], signature.DER()) {
				continue
			}
			var findings []string
			if h.input != f.Input {
				findings = append(findings, h.says)
			}
			if h.input != "" && encoding != f.Output {
				findings = append(findings, says)
			}
			return "it seems that it " + strings.Join(findings, ", and ")
		}
	}
	if !parsed {
		return fmt.Sprintf("its %d bytes are neither r || s nor DER", len(output))
	}
	return fmt.Sprintf("it seems to hold another key than %s, or to be faulty", key.ID())
}
