package envelope

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/emmansun/gmsm/sm2"
	"github.com/emmansun/gmsm/sm3"
	"github.com/gowebpki/jcs"
)

var (
	bankKey       = namedKey("bank-sign")
	partnerKey    = namedKey("partner-sign")
	encryptionKey = namedKey("partner-enc")
	testDigest    = sum([]byte("a request"))
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func namedKey(name string) *sm2.PrivateKey {
	scalar := sm3.Sum([]byte(name))
	return must(sm2.NewPrivateKey(scalar[:]))
}

func public(key *sm2.PrivateKey) *PublicKey { return must(NewPublicKey(key.Public())) }

func liveVerifier() *Verifier {
	return &Verifier{
		Keys:          NewKeyring(TrustedKey{Key: public(bankKey)}),
		AppID:         "demo-partner",
		RequestDigest: &testDigest,
		Decrypter:     encryptionKey,
	}
}

func sealOf(chainHash Digest) []byte {
	var tree Tree
	statement := tree.Build([]Digest{{1}, chainHash, {2}}, public(bankKey).ID(), time.Now())
	return tree.AppendSeal(nil, 1, must(Sign(bankKey, statement)))
}

// drain returns the data of the released events, and the final error.
func drain(v *Verifier, stream string) (released []string, err error) {
	r := v.Stream(strings.NewReader(stream))
	for {
		e, err := r.Next()
		if err != nil {
			return released, err
		}
		released = append(released, string(e.Data))
	}
}

type object = map[string]any

func canonical(v object) string { return string(must(jcs.Transform(must(json.Marshal(v))))) }

// A rogue holds the bank's key and seals whatever it is told to. It follows the
// profile's text on its own, without the package's writer.
type rogue struct {
	strings.Builder
	c0, last Digest
	events   int
	k        []byte
}

func newRogue(encrypt bool, changes object, sealed bool) *rogue {
	r := &rogue{k: []byte("sixteen byte key")}
	head := object{
		"app_id": "demo-partner", "headers": object{}, "request_digest": testDigest.String(),
		"response_id": strings.Repeat("00", 16), "status": 200, "suite": "SM2-SM3-SM4GCM", "version": 1,
	}
	if encrypt {
		head["encryption"] = encryptionOf(r.k, r.k, encryptionKey)
	}
	record := canonical(changed(head, changes))
	r.c0 = sum([]byte("BANK-SSE-STARTED-v1\n" + record))
	r.last = r.c0
	r.frame("bank.stream-started", sealed, record)
	return r
}

func encryptionOf(wrapped, committed []byte, recipient *sm2.PrivateKey) object {
	commitment := sum([]byte("BANK-KEY-v1\n" + strings.Repeat("\x00", 16) + string(committed)))
	return object{
		"key_commitment": commitment.String(),
		"key_id":         public(recipient).ID().String(),
		"wrapped_key":    must(sm2.Encrypt(rand.Reader, &recipient.PublicKey, wrapped, nil)),
	}
}

func changed(record, changes object) object {
	for name, value := range changes {
		record[name] = value
	}
	return record
}

func (r *rogue) frame(kind string, sealed bool, lines ...string) *rogue {
	seal := "{}"
	if sealed {
		seal = string(sealOf(r.last))
	}
	_, _ = fmt.Fprintf(r, "event: %s\ndata: %s\ndata: %s\n\n", kind, strings.Join(lines, "\ndata: "), seal)
	return r
}

func (r *rogue) link(meta string, hashed []byte) Digest {
	payload := sum(hashed)
	r.last = sum([]byte("BANK-SSE-EVENT-v1\n" + string(r.last[:]) + string(payload[:]) + meta))
	r.events++
	return payload
}

func (r *rogue) meta(mode string, changes object) string {
	return canonical(changed(object{"payload_mode": mode, "stream_chunk_seq": r.events + 1}, changes))
}

func (r *rogue) rawEvent(meta, data string, sealed bool) *rogue {
	r.link(meta, []byte(data))
	return r.frame("bank.signed-event", sealed, meta, data)
}

func (r *rogue) event(data string, changes object, sealed bool) *rogue {
	return r.rawEvent(r.meta("plaintext", changes), data, sealed)
}

func (r *rogue) redacted(data string) *rogue {
	meta := r.meta("plaintext", nil)
	return r.frame("bank.redacted-event", true, meta, r.link(meta, []byte(data)).String())
}

func (r *rogue) encrypted(data string, sealed bool) *rogue {
	meta := r.meta("ciphertext", nil)
	nonce := must(hex.DecodeString(fmt.Sprintf("%024x", r.events+1)))
	ciphertext := must(expandKey(r.k)).aead.Seal(nil, nonce, []byte(data), append(r.c0[:], meta...))
	r.link(meta, ciphertext)
	return r.frame("bank.signed-event", sealed, meta, base64.StdEncoding.EncodeToString(ciphertext))
}

func (r *rogue) end(changes object, sealed bool) *rogue {
	summary := canonical(changed(object{"event_count": r.events, "final_chain_hash": r.last.String(), "reason": "complete"}, changes))
	r.last = sum([]byte("BANK-SSE-COMPLETED-v1\n" + string(r.last[:]) + summary))
	return r.frame("bank.stream-completed", sealed, summary)
}

func (r *rogue) complete() string { return r.end(nil, true).String() }
