package envelope

import (
	"slices"
	"sync"
	"time"
)

// A statement is what the bank's key signs.
type statement struct {
	keyID    KeyID
	root     Digest
	signedAt uint64
	size     uint64
}

func (s *statement) message() []byte {
	return beginRecord(append(make([]byte, 0, 192), domainSeal...)).
		hex("key_id", s.keyID[:]).
		hex("root", s.root[:]).
		number("signed_at", s.signedAt).
		number("size", s.size).
		end()
}

// A seal ties one chain hash to a signed statement. The root does not travel.
type seal struct {
	statement
	chainHash Digest
	index     uint64
	path      []byte
	signature Signature
	fits      bool // the path has led to the root
}

func (s *seal) append(dst []byte) []byte {
	return beginRecord(dst).
		hex("chain_hash", s.chainHash[:]).
		number("index", s.index).
		hex("key_id", s.keyID[:]).
		base64("path", s.path).
		base64("signature", s.signature[:]).
		number("signed_at", s.signedAt).
		number("size", s.size).
		end()
}

// parseSeal appends the path to room.
func parseSeal(record, room []byte) (s seal, err error) {
	r := readRecord("seal", record)
	r.member("chain_hash").hex(s.chainHash[:])
	s.index = r.member("index").number(0, maxNumber)
	r.member("key_id").hex(s.keyID[:])
	s.path = r.member("path").base64(room)
	r.member("signature").exactBase64(s.signature[:])
	s.signedAt = r.member("signed_at").number(0, maxNumber)
	s.size = r.member("size").number(1, MaxLeaves)
	return s, r.finish()
}

// A Keyring holds the bank keys that a partner trusts. Share one between
// verifiers: it remembers recent signatures, so that a root which seals many
// streams costs one SM2 verification, and their streams are hashed side by side.
type Keyring struct {
	keys    []TrustedKey
	streams meeting

	source func(KeyID) []TrustedKey // if set, in place of keys

	verified [256]struct { // by the root's first byte
		sync.Mutex // held during a verification, so that others wait for its result
		signedStatement
	}
}

type signedStatement struct {
	statement
	signature Signature
}

// NewKeyring trusts each key for its period.
func NewKeyring(keys ...TrustedKey) *Keyring {
	return &Keyring{keys: slices.Clone(keys)}
}

// NewLiveKeyring trusts the keys that source returns at each seal. Source is told
// which key the seal names, and may take its time to find out about that key.
func NewLiveKeyring(source func(KeyID) []TrustedKey) *Keyring { return &Keyring{source: source} }

// CheckSeal verifies a stored seal over a hash that is no answer's, such as the
// bank's audit log's, and returns when it was signed. The caller must compute
// that hash itself, under a domain that does not start with "BANK-".
func (k *Keyring) CheckSeal(record []byte, leaf Digest) (signedAt time.Time, err error) {
	s, err := parseSeal(record, nil)
	if err != nil {
		return signedAt, err
	}
	s.findRoot()
	signedAt = time.UnixMilli(int64(s.signedAt))
	return signedAt, k.check(&s, leaf, signedAt)
}

// check verifies that the seal, whose root has been sought, is over chainHash, by a key that is valid at the given time.
func (k *Keyring) check(s *seal, chainHash Digest, at time.Time) error {
	if s.chainHash != chainHash {
		return fail(ErrBrokenChain, "the content is not what the bank sealed")
	}
	if !s.fits {
		return fail(ErrBadSeal, "the path does not fit leaf %d of %d", s.index, s.size)
	}
	key, err := k.find(s.keyID, at)
	if err != nil {
		return err
	}
	signed, slot := signedStatement{s.statement, s.signature}, &k.verified[s.root[0]]
	slot.Lock()
	defer slot.Unlock()
	if slot.signedStatement == signed {
		return nil
	}
	if !key.Verify(s.message(), s.signature) {
		return fail(ErrBadSeal, "the signature of key %s does not verify", s.keyID)
	}
	slot.signedStatement = signed
	return nil
}

func (k *Keyring) find(id KeyID, at time.Time) (*PublicKey, error) {
	keys, known := k.keys, false
	if k.source != nil {
		keys = k.source(id)
	}
	for _, trusted := range keys {
		if trusted.Key.id == id && trusted.Covers(at) {
			return trusted.Key, nil
		}
		known = known || trusted.Key.id == id
	}
	if known {
		return nil, fail(ErrUntrustedKey, "key %s is not valid at %s", id, at.UTC().Format(time.RFC3339))
	}
	return nil, fail(ErrUntrustedKey, "sealed by key %s, which is not a trusted bank key", id)
}
