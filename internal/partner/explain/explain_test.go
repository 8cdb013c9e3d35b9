package explain_test

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"testing"

	"github.com/emmansun/gmsm/sm2"
	"github.com/emmansun/gmsm/sm3"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/partner/explain"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

const body, defaultID = `{"a": 1}`, "1234567812345678"

var key = testkit.Must(sm2.GenerateKey(rand.Reader))

// An attempt is a partner's signing code, with its mistakes.
type attempt struct {
	// These are pairs to replace: in the base before it is signed, in the request afterwards, and in both.
	base, wire, both []string
	digest           func(base []byte) []byte
	encode           func(r, s *big.Int) string
	hints            explain.Hints
}

func under(id string) func([]byte) []byte {
	return func(message []byte) []byte {
		return new(sm3.Sum(slices.Concat(testkit.Must(sm2.CalculateZA(&key.PublicKey, []byte(id))), message)))[:]
	}
}

func raw(r, s *big.Int) (signature envelope.Signature) {
	r.FillBytes(signature[:32])
	s.FillBytes(signature[32:])
	return signature
}

func (a attempt) mistakes() []string {
	signed := testkit.Must(envelope.SignRequest(envelope.Request{Method: "POST", Target: "/a2a/tasks?b=1&a=2", Header: map[string][]string{
		"Host": {"bank.example:9443"}, "Authorization": {"DPoP secret"},
	}}, []byte(body), "acme", key))
	replace := func(text string, pairs ...[]string) string {
		return strings.NewReplacer(slices.Concat(pairs...)...).Replace(strings.ReplaceAll(text, signed.Header["bank-timestamp"], "1800000000"))
	}
	if a.digest == nil {
		a.digest = under(defaultID)
	}
	if a.encode == nil {
		a.encode = func(r, s *big.Int) string { return base64.StdEncoding.EncodeToString(new(raw(r, s))[:]) }
	}
	for signed.Header["bank-signature"] = ""; signed.Header["bank-signature"] == ""; {
		r, s, _ := sm2.Sign(rand.Reader, &key.PrivateKey, a.digest([]byte(replace(string(signed.Base), a.base, a.both))))
		signed.Header["bank-signature"] = a.encode(r, s)
	}
	wire := "\ufeffPOST /a2a/tasks?b=1&a=2 HTTP/1.1\r\n"
	for name, value := range signed.Header {
		wire += name + ": " + value + "\n"
	}
	request := testkit.Must(explain.ReadRequest([]byte(replace(wire+"Content-Length: 8\n\n"+body+"\r\n", a.wire, a.both))))
	return explain.Explain(request, testkit.Must(envelope.NewPublicKey(key.Public())), a.hints).Mistakes
}

func TestEachMistakeIsNamedAndNoOther(t *testing.T) {
	der := func(r, s *big.Int) string { return base64.StdEncoding.EncodeToString(raw(r, s).DER()) }
	bare := func(base []byte) []byte { return new(sm3.Sum(base))[:] }
	digestOf := func(text string) string { return hex.EncodeToString(bare([]byte(text))) }
	id := testkit.Must(envelope.NewPublicKey(key.Public())).ID().String()
	point := testkit.Must(sm2.PublicKeyToECDH(&key.PublicKey)).Bytes()
	for want, a := range map[string]attempt{
		"":                         {},
		"in DER":                   {encode: der},
		"in hex":                   {encode: func(r, s *big.Int) string { return fmt.Sprintf("%X", raw(r, s)) }},
		"not the standard, padded": {encode: func(r, s *big.Int) string { return base64.RawURLEncoding.EncodeToString(new(raw(r, s))[:]) }},
		"not padded to 32": {encode: func(r, s *big.Int) string {
			return map[bool]string{true: base64.StdEncoding.EncodeToString(append(r.Bytes(), s.Bytes()...))}[r.BitLen() <= 248]
		}},
		"the app's ID":                        {digest: under("acme")},
		"Z was left out":                      {digest: bare},
		"its SM3 was signed":                  {digest: func(base []byte) []byte { return under(defaultID)(bare(base)) }},
		"its SM3 in hex":                      {digest: func(base []byte) []byte { return under(defaultID)([]byte(digestOf(string(base)))) }},
		`Host "bank.example"`:                 {base: []string{":9443", ""}},
		`Host "api.example"`:                  {base: []string{"bank.example:9443", "api.example"}, hints: explain.Hints{Authorities: []string{"api.example"}}},
		`"/tasks?b=1&a=2"`:                    {base: []string{"/a2a", ""}},
		`"/a2a/tasks?a=2&b=1"`:                {base: []string{"b=1&a=2", "a=2&b=1"}},
		"end in CRLF":                         {base: []string{"\n", "\r\n"}},
		"is in milliseconds":                  {both: []string{"1800000000", "1800000000123"}},
		"base has the timestamp in milli":     {base: []string{"1800000000", "1800000000123"}},
		"without its spaces":                  {both: []string{digestOf(body), digestOf(`{"a":1}`)}},
		"SHA-256":                             {both: []string{digestOf(body), fmt.Sprintf("%x", sha256.Sum256([]byte(body)))}},
		"body changed after":                  {wire: []string{body, `{"a": 2}`}},
		"without its 04":                      {both: []string{id, digestOf(string(point[1:]))[:32]}},
		"another key signed":                  {wire: []string{id, strings.Repeat("0", 32)}},
		"lower-case hex":                      {both: []string{id, strings.ToUpper(id) + "A"}},
		"No known mistake":                    {base: []string{"acme", "other"}},
		"in DER + the app's ID + lacks its ?": {encode: der, digest: under("acme"), base: []string{":?", ":"}},
	} {
		got, wanted := a.mistakes(), slices.DeleteFunc(strings.Split(want, " + "), func(w string) bool { return w == "" })
		if !slices.EqualFunc(got, wanted, strings.Contains) || strings.Contains(fmt.Sprint(got), "secret") {
			t.Errorf("got %q, want %q", got, wanted)
		}
	}
}
