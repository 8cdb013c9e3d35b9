package envelope

import (
	"crypto"
	"time"
)

// A Verifier says what an answer to one request must satisfy. It checks whole
// responses with Response, and streams with Stream.
type Verifier struct {
	// Keys are the trusted bank keys.
	Keys *Keyring
	// AppID and RequestDigest name the request. Only evidence may leave them out.
	AppID         string
	RequestDigest *Digest
	// TaskID is the task that the request names, if any.
	TaskID string
	// ResumeAfter is the sequence number in the request's cursor, if it has one.
	ResumeAfter uint64

	// Decrypter is the partner's encryption key, which behaves as gmsm's
	// *sm2.PrivateKey. Without it, only evidence may hold ciphertext.
	Decrypter crypto.Decrypter
	// RequireEncryption refuses plaintext content in answers below status 400.
	RequireEncryption bool

	// Evidence checks a stored answer rather than a live one: keys must be
	// valid when they signed, redaction is allowed, and nothing may follow the
	// completed frame.
	Evidence bool
	// ContentKey is a K that the partner disclosed, in place of a Decrypter.
	ContentKey []byte
	// Witness, if set, is shown the links under each seal before any of them is
	// released, and those that a failed check leaves over. Its error ends the answer.
	Witness func([]Link) error
}

// checkHead parses a head and holds it against the request.
func (v *Verifier) checkHead(record []byte) (*Head, error) {
	head, err := parseHead(record)
	switch {
	case err != nil:
		return nil, err
	case head.AppID != v.AppID && (!v.Evidence || v.AppID != ""):
		return nil, fail(ErrWrongRequest, "the answer is for app %s", head.AppID)
	case v.RequestDigest == nil && !v.Evidence, v.RequestDigest != nil && *v.RequestDigest != head.RequestDigest:
		return nil, fail(ErrWrongRequest, "the answer is to request %s", head.RequestDigest)
	}
	return head, nil
}

func (v *Verifier) checkSeal(record []byte, chainHash Digest) error {
	s, err := parseSeal(record, make([]byte, 0, maxPath))
	if err != nil {
		return err
	}
	s.findRoot()
	return v.checkClimbed(&s, chainHash)
}

func (v *Verifier) checkClimbed(s *seal, chainHash Digest) error {
	at := time.Now()
	if v.Evidence {
		at = time.UnixMilli(int64(s.signedAt))
	}
	return v.Keys.check(s, chainHash, at)
}

// contentKey returns K for a verified head, or nil if there is none to be had.
func (v *Verifier) contentKey(head *Head) (*contentKey, error) {
	switch {
	case head.Encrypted() && v.ContentKey != nil:
		return head.commitsTo(v.ContentKey)
	case !head.Encrypted(), v.Decrypter == nil && v.Evidence:
		return nil, nil
	case v.Decrypter == nil:
		return nil, fail(ErrDecryption, "the answer is encrypted, and there is no decryption key")
	}
	return head.unwrap(v.Decrypter)
}
