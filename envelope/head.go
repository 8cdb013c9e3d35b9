package envelope

import (
	"crypto/rand"
	"maps"
	"slices"
	"strings"
)

const (
	suite   = "SM2-SM3-SM4GCM"
	version = 1
)

// A Head opens every sealed answer and binds it to one request.
type Head struct {
	AppID         string
	RequestDigest Digest
	Status        int
	// Headers has lower-case names. A writer drops what a record cannot hold.
	Headers map[string]string
	// ResumeAfter is the task event that a resumed stream continues from, or 0.
	ResumeAfter uint64

	responseID [16]byte
	encryption *encryption
}

// Encrypted reports whether the answer has a content key.
func (h *Head) Encrypted() bool { return h.encryption != nil }

// Sealable reports whether a head may carry the response header of this
// lower-case name.
func Sealable(name string) bool {
	switch name {
	case "content-length", "content-encoding", "set-cookie":
		return false
	}
	return isToken(name) && name == strings.ToLower(name) && !isHopByHop(name)
}

// issue makes the head that of a new answer, and returns its record and, if
// there is a recipient, its content key.
func (h *Head) issue(recipient *PublicKey) (record []byte, key *contentKey, err error) {
	if !ValidAppID(h.AppID) || h.Status < 200 || h.Status > 599 || h.ResumeAfter > maxNumber {
		return nil, nil, fail(ErrMalformed, "the head's app, status or resume point is out of range")
	}
	_, _ = rand.Read(h.responseID[:]) // never fails
	h.encryption = nil
	if recipient != nil {
		if key, h.encryption, err = newContentKey(recipient, h.responseID); err != nil {
			return nil, nil, err
		}
	}
	if record = h.record(); len(record) > maxRecord {
		return nil, nil, fail(ErrTooLarge, "the response headers do not fit a 2,048-byte head")
	}
	return record, key, nil
}

func (h *Head) record() []byte {
	w := beginRecord(make([]byte, 0, 384)).text("app_id", []byte(h.AppID))
	if e := h.encryption; e != nil {
		w = w.object("encryption").
			hex("key_commitment", e.commitment[:]).
			hex("key_id", e.keyID[:]).
			base64("wrapped_key", e.wrappedKey[:]).
			end()
	}
	w = w.object("headers")
	for _, name := range slices.Sorted(maps.Keys(h.Headers)) {
		if value := h.Headers[name]; Sealable(name) && value != "" && printable(value) {
			w = w.text(name, []byte(value))
		}
	}
	w = w.end().hex("request_digest", h.RequestDigest[:]).hex("response_id", h.responseID[:])
	if h.ResumeAfter > 0 {
		w = w.number("resume_after", h.ResumeAfter)
	}
	return w.number("status", uint64(h.Status)).text("suite", []byte(suite)).number("version", version).end()
}

func parseHead(record []byte) (*Head, error) {
	h := &Head{Headers: map[string]string{}}
	r := readRecord("head", record)
	h.AppID = string(r.member("app_id").text())
	r.require(ValidAppID(h.AppID), "has an invalid app_id")
	if r.has("encryption") {
		h.encryption = new(encryption)
		r.begin()
		r.member("key_commitment").hex(h.encryption.commitment[:])
		r.member("key_id").hex(h.encryption.keyID[:])
		r.member("wrapped_key").exactBase64(h.encryption.wrappedKey[:])
		r.require(h.encryption.wrappedKey[0] == 0x04, "has a wrapped_key that does not start with 0x04")
		r.end()
	}
	r.member("headers").begin()
	previous := ""
	for name, ok := r.anyName(); ok; name, ok = r.anyName() {
		r.require(string(name) > previous, "has headers that are repeated or out of order")
		previous = string(name)
		r.require(Sealable(previous), "has a header that may not be sealed")
		h.Headers[previous] = string(r.text())
	}
	r.end()
	r.member("request_digest").hex(h.RequestDigest[:])
	r.member("response_id").hex(h.responseID[:])
	if r.has("resume_after") {
		h.ResumeAfter = r.number(1, maxNumber)
	}
	h.Status = int(r.member("status").number(200, 599))
	gotSuite, gotVersion := r.member("suite").text(), r.member("version").number(0, maxNumber)
	if err := r.finish(); err != nil {
		return nil, err
	}
	if string(gotSuite) != suite || gotVersion != version {
		return nil, fail(ErrUnsupported, "suite %q, version %d", gotSuite, gotVersion)
	}
	return h, nil
}
