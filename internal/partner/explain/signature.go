package explain

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math/big"
	"slices"
	"strings"

	"github.com/emmansun/gmsm/sm2"
	"github.com/emmansun/gmsm/sm3"

	"github.com/qifeng-gateway/qifeng/envelope"
)

// A guess is one way in which a step may have been done. The right way has no mistake, and comes first.
type guess[T any] struct {
	mistake string
	value   T
}

type pair struct{ r, s *big.Int }

// findSignature tries each form of signature with each way of hashing and each base.
func findSignature(r *Request, parsed *envelope.SignedRequest, key *envelope.PublicKey, hints Hints) (mistakes []string, found bool) {
	text := r.Header.Values("Bank-Signature")
	if len(text) != 1 {
		return []string{"Bank-Signature must be sent, once."}, true
	}
	pairs := pairsIn(text[0])
	if pairs == nil {
		return []string{"Bank-Signature is not base64 of 64 bytes, nor a signature in any other known form."}, true
	}
	try := func(bases []guess[string], hashings []guess[hashing]) bool {
		for _, base := range bases {
			for _, hashing := range hashings {
				e := hashing.value([]byte(base.value))
				for _, p := range pairs {
					if sm2.Verify(key.Point(), e, p.value.r, p.value.s) {
						mistakes = slices.DeleteFunc([]string{p.mistake, hashing.mistake, base.mistake}, func(m string) bool { return m == "" })
						return true
					}
				}
			}
		}
		return false
	}
	ways := hashings(key, parsed.AppID)
	if try(bases(r, parsed, hints), ways) || try(inMilliseconds(parsed), ways[:1]) {
		return mistakes, true
	}
	if pairs[0].mistake != "" {
		mistakes = append(mistakes, pairs[0].mistake)
	}
	return mistakes, false
}

func pairsIn(text string) []guess[pair] {
	var spelling string
	raw, err := base64.StdEncoding.Strict().DecodeString(text)
	if digits, notHex := hex.DecodeString(text); notHex == nil {
		raw, spelling = digits, "The signature is in hex. Send base64. "
	} else if err != nil {
		raw, _ = base64.RawURLEncoding.DecodeString(strings.NewReplacer("+", "-", "/", "_", "=", "", " ", "").Replace(text))
		spelling = "The signature's base64 is not the standard, padded kind. "
	} else if digits, notHex := hex.DecodeString(string(raw)); notHex == nil {
		raw, spelling = digits, "The signature is base64 of hex text. Encode its bytes. "
	}
	var pairs []guess[pair]
	add := func(mistake string, r, s []byte) {
		pairs = append(pairs, guess[pair]{strings.TrimSpace(spelling + mistake), pair{new(big.Int).SetBytes(r), new(big.Int).SetBytes(s)}})
	}
	if r, s, ok := fromDER(raw); ok {
		add("The signature is in DER, as BouncyCastle and Hutool give it by default. Send r and s as 64 raw bytes.", r, s)
	} else if len(raw) == 64 {
		add("", raw[:32], raw[32:])
		add("The signature has s before r.", raw[32:], raw[:32])
	}
	if 60 <= len(raw) && len(raw) <= 66 {
		for _, split := range []int{30, 31, 32, 33} {
			if split != 32 || len(raw) != 64 {
				add("In the signature, r or s is not padded to 32 bytes, or has a sign byte. Give each exactly 32, with zeros on the left.", raw[:split], raw[split:])
			}
		}
	}
	return pairs
}

// fromDER allows the needless zeros that some devices write, and that a real parser refuses.
func fromDER(der []byte) (r, s []byte, ok bool) {
	if len(der) < 8 || der[0] != 0x30 || int(der[1]) != len(der)-2 || der[2] != 2 || int(der[3]) > len(der)-7 {
		return nil, nil, false
	}
	r, rest := der[4:4+der[3]], der[4+der[3]:]
	return r, rest[2:], rest[0] == 2 && int(rest[1]) == len(rest)-2
}

// A hashing gives the number e that SM2 signs.
type hashing func(base []byte) []byte

// inputOfZ is spelt out, because gmsm takes an empty ID for the default one.
func inputOfZ(key *envelope.PublicKey, id string) []byte {
	curve, input := key.Point().Params(), append(binary.BigEndian.AppendUint16(nil, uint16(8*len(id))), id...)
	for _, number := range []*big.Int{new(big.Int).Sub(curve.P, big.NewInt(3)), curve.B, curve.Gx, curve.Gy} {
		input = append(input, number.FillBytes(make([]byte, 32))...)
	}
	return append(input, pointOf(key)[1:]...)
}

func pointOf(key *envelope.PublicKey) []byte {
	point, _ := sm2.PublicKeyToECDH(key.Point()) // it is a valid one
	return point.Bytes()
}

func hashings(key *envelope.PublicKey, app string) []guess[hashing] {
	hash := func(message []byte) []byte { return new(sm3.Sum(message))[:] }
	under := func(id string) hashing {
		z := hash(inputOfZ(key, id))
		return func(base []byte) []byte { return hash(slices.Concat(z, base)) }
	}
	const id, twice = "1234567812345678", "The base was hashed twice: %s. Give the library the base itself, and let it hash once, with Z."
	right := under(id)
	return []guess[hashing]{
		{"", right},
		{"The user ID was empty, as in OpenSSL before 4.0 without distid. Use " + id + ".", under("")},
		{"The user ID was the app's ID. Use " + id + ".", under(app)},
		{"The user ID was the hex of its digits. Use the 16 characters " + id + ".", under(hex.EncodeToString([]byte(id)))},
		{"Z was left out: the bare SM3 of the base was signed. Sign SM3(Z || base), with the user ID " + id + ".", hash},
		{"The base was not hashed at all, as in sm-crypto without hash: true.", func(base []byte) []byte {
			number := new(big.Int).SetBytes(base)
			return number.Mod(number, key.Point().Params().N).FillBytes(make([]byte, 32))
		}},
		{fmt.Sprintf(twice, "its SM3 was signed as the message"), func(base []byte) []byte { return right(hash(base)) }},
		{fmt.Sprintf(twice, "its SM3 in hex was signed as the message"), func(base []byte) []byte { return right(fmt.Appendf(nil, "%x", hash(base))) }},
		{fmt.Sprintf(twice, "its SM3 in upper-case hex was signed as the message"), func(base []byte) []byte { return right(fmt.Appendf(nil, "%X", hash(base))) }},
		{fmt.Sprintf(twice, "SM3(Z || base) was signed as the message"), func(base []byte) []byte { return right(right(base)) }},
		{fmt.Sprintf(twice, "SM3(Z || base) was hashed again"), func(base []byte) []byte { return hash(right(base)) }},
	}
}
