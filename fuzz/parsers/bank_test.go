package parsers

import (
	"bytes"
	"crypto/cipher"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"strings"
	"time"

	"github.com/emmansun/gmsm/sm2"
	"github.com/emmansun/gmsm/sm3"
	"github.com/emmansun/gmsm/sm4"

	"github.com/qifeng-gateway/qifeng/envelope"
)

// Keys and randomness are fixed, so that a saved input means the same in every process.
var (
	bankKey, bankPublic       = fixedKey(1)
	partnerKey, partnerPublic = fixedKey(2)
	bankKeys                  = envelope.NewKeyring(envelope.TrustedKey{Key: bankPublic})
	requestDigest             = envelope.Digest{7}
	signedAt                  = time.UnixMilli(1_790_000_000_000)
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func fixedKey(fill byte) (*sm2.PrivateKey, *envelope.PublicKey) {
	key := must(sm2.NewPrivateKey(bytes.Repeat([]byte{fill}, 32)))
	return key, must(envelope.NewPublicKey(key.Public()))
}

type notRandom struct{}

func (notRandom) Read(p []byte) (int, error) { return copy(p, bytes.Repeat([]byte{9}, len(p))), nil }

func base64Of(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func sm3Of(parts ...string) string {
	digest := sm3.Sum([]byte(strings.Join(parts, "")))
	return string(digest[:])
}

// sealOf seals a chain hash as one leaf of three.
func sealOf(chainHash string) string {
	var tree envelope.Tree
	statement := tree.Build([]envelope.Digest{{1}, envelope.Digest([]byte(chainHash)), {3}}, bankPublic.ID(), signedAt)
	e := bankPublic.Digest(statement)
	r, s, err := sm2.Sign(notRandom{}, &bankKey.PrivateKey, e[:])
	var signature envelope.Signature
	must(r, err).FillBytes(signature[:32])
	s.FillBytes(signature[32:])
	return string(tree.AppendSeal(nil, 1, signature))
}

// A handStream is written from the profile, and seals whatever records it is given.
type handStream struct {
	text     string
	c0, last string
	events   int
	seals    map[string]int // how many events each covers
	lastSeal string
}

const contentKey = "sixteen byte key"

func headOf(responseID byte, encrypted bool) string {
	id, encryption := strings.Repeat(string(rune(responseID)), 16), ""
	if encrypted {
		wrapped := must(sm2.Encrypt(notRandom{}, partnerPublic.Point(), []byte(contentKey), nil))
		encryption = fmt.Sprintf(`"encryption":{"key_commitment":"%x","key_id":"%s","wrapped_key":"%s"},`,
			sm3Of("BANK-KEY-v1\n", id, contentKey), partnerPublic.ID(), base64.StdEncoding.EncodeToString(wrapped))
	}
	return fmt.Sprintf(`{"app_id":"app",%s"headers":{"a":"\"1\"","b":"\\"},"request_digest":"%s","response_id":"%x",`+
		`"status":200,"suite":"SM2-SM3-SM4GCM","version":1}`, encryption, requestDigest, id)
}

func encrypt(plaintext string, seq int, associated string) string {
	nonce := binary.BigEndian.AppendUint64(make([]byte, 4), uint64(seq))
	return string(must(cipher.NewGCM(must(sm4.NewCipher([]byte(contentKey))))).Seal(nil, nonce, []byte(plaintext), []byte(associated)))
}

func startStream(head string, sealed bool) *handStream {
	c0 := sm3Of("BANK-SSE-STARTED-v1\n", head)
	s := &handStream{c0: c0, last: c0, seals: map[string]int{}}
	return s.frame("stream-started", head, sealed)
}

func (s *handStream) event(meta, payload string, sealed bool) *handStream {
	s.events++
	lines := payload
	if strings.Contains(meta, `"payload_mode":"ciphertext"`) {
		payload = encrypt(payload, s.events, s.c0+meta)
		lines = base64Of(payload)
	}
	s.last = sm3Of("BANK-SSE-EVENT-v1\n", s.last, sm3Of(payload), meta)
	return s.frame("signed-event", meta+"\n"+lines, sealed)
}

func (s *handStream) summary(reason string) string {
	return fmt.Sprintf(`{"event_count":%d,"final_chain_hash":"%x","reason":%q}`, s.events, s.last, reason)
}

func (s *handStream) end(summary string) *handStream {
	s.last = sm3Of("BANK-SSE-COMPLETED-v1\n", s.last, summary)
	return s.frame("stream-completed", summary, true)
}

func (s *handStream) frame(kind, data string, sealed bool) *handStream {
	if s.lastSeal = "{}"; sealed {
		s.lastSeal = sealOf(s.last)
		s.seals[s.lastSeal] = s.events
	}
	s.text += "event: bank." + kind + "\ndata: " + strings.ReplaceAll(data+"\n"+s.lastSeal, "\n", "\ndata: ") + "\n\n"
	return s
}

func liveVerifier() *envelope.Verifier {
	return &envelope.Verifier{Keys: bankKeys, AppID: "app", RequestDigest: &requestDigest, Decrypter: partnerKey}
}
