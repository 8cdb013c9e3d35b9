package hsmpool

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/qifeng-gateway/qifeng/envelope"
)

// A Form says what a device takes and returns. No standard settles that for SM2.
type Form struct {
	Input  Input
	Output Output
}

// An Input is what a device takes.
type Input string

// An Output is how a device writes a signature.
type Output string

// The inputs and outputs.
const (
	Digest  Input = "digest"  // e = SM3(Z || M)
	Message Input = "message" // M, to which the device adds Z

	Raw Output = "raw" // r || s
	DER Output = "der"
)

var errWrongSignature = errors.New("the device's signature does not verify")

func (f Form) input(key *envelope.PublicKey, message []byte) []byte {
	if f.Input == Message {
		return message
	}
	digest := key.Digest(message)
	return digest[:]
}

func (f Form) sign(session Session, key *envelope.PublicKey, message []byte) (envelope.Signature, error) {
	output, err := session.Sign(f.input(key, message))
	if err != nil {
		return envelope.Signature{}, err
	}
	signature, ok := f.Output.parse(output)
	if !ok {
		return signature, fmt.Errorf("%w: it is not in %s form", errWrongSignature, f.Output)
	}
	return signature, nil
}

// parse takes DER with needless leading zeros too, which some devices write and
// the standard parsers refuse.
func (o Output) parse(output []byte) (signature envelope.Signature, ok bool) {
	if o == Raw {
		copy(signature[:], output)
		return signature, len(output) == len(signature)
	}
	const sequence, integer = 0x30, 0x02
	pair, rest, ok := cutElement(output, sequence)
	r, pair, rOK := cutElement(pair, integer)
	s, pair, sOK := cutElement(pair, integer)
	r, s = bytes.TrimLeft(r, "\x00"), bytes.TrimLeft(s, "\x00")
	if !ok || !rOK || !sOK || len(rest)+len(pair) > 0 || max(len(r), len(s)) > 32 {
		return signature, false
	}
	copy(signature[32-len(r):], r)
	copy(signature[64-len(s):], s)
	return signature, true
}

func cutElement(der []byte, tag byte) (content, rest []byte, ok bool) {
	if len(der) < 2 || der[0] != tag || int(der[1]) > len(der)-2 {
		return nil, nil, false
	}
	end := 2 + int(der[1])
	return der[2:end], der[end:], true
}
