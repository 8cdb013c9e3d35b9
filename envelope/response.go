package envelope

import "cmp"

// The response headers of the profile.
const (
	HeaderHead  = "Bank-Head"
	HeaderSeal  = "Bank-Seal"
	HeaderError = "Bank-Error"
)

// A Response is a whole response as it travels.
type Response struct {
	Status int
	// Head and Seal are the values of the Bank-Head and Bank-Seal headers.
	Head, Seal string
	Body       []byte
}

// NewResponse prepares an answer, encrypted if there is a recipient. The caller
// has the chain hash sealed, and finishes with SetSeal.
func NewResponse(head Head, body []byte, recipient *PublicKey) (*Response, Digest, error) {
	size := len(body) + tagSize
	if recipient == nil || len(body) == 0 {
		size, recipient = len(body), nil
	}
	if size > MaxBody {
		return nil, Digest{}, fail(ErrTooLarge, "the body is over 64 MiB")
	}
	head.ResumeAfter = 0
	record, key, err := head.issue(recipient)
	if err != nil {
		return nil, Digest{}, err
	}
	c0 := hash(domainResponse, record)
	if key != nil {
		body = key.encrypt(nil, body, 0, c0, nil)
	}
	response := &Response{Status: head.Status, Head: strictBase64.EncodeToString(record), Body: body}
	return response, bodyChainHash(c0, sum(body)), nil
}

// SetSeal attaches the seal record.
func (r *Response) SetSeal(record []byte) { r.Seal = strictBase64.EncodeToString(record) }

func bodyChainHash(c0, body Digest) Digest { return hash(domainBody, c0[:], body[:]) }

// Response verifies a whole response and returns its head and plaintext body.
// The body is nil for encrypted evidence that is checked without a key.
func (v *Verifier) Response(r *Response) (*Head, []byte, error) {
	if len(r.Body) > MaxBody {
		return nil, nil, fail(ErrTooLarge, "the body is over 64 MiB")
	}
	link, err := v.sealedLink(r, r.Body, sum(r.Body))
	if err != nil {
		return nil, nil, err
	}
	head := link.Head
	var body []byte
	switch {
	case link.key != nil:
		body, err = link.key.decrypt(nil, r.Body, 0, link.C0, nil)
	case !head.Encrypted():
		body = r.Body
		if v.RequireEncryption && head.Status < 400 && len(body) > 0 {
			err = fail(ErrPlaintext, "the body is not encrypted")
		}
	}
	if err == nil && head.Encrypted() && len(r.Body) <= tagSize {
		err = fail(ErrMalformed, "the head of an empty body has encryption")
	}
	if err != nil {
		return nil, nil, err
	}
	return head, body, nil
}

// RedactedResponse verifies evidence in which only the SM3 of the body was
// kept. It ignores r.Body.
func (v *Verifier) RedactedResponse(r *Response, body Digest) (*Head, error) {
	if !v.Evidence {
		return nil, fail(ErrMalformed, "only evidence may be redacted")
	}
	link, err := v.sealedLink(r, nil, body)
	if err != nil {
		return nil, err
	}
	return link.Head, nil
}

// sealedLink checks the head and the seal, gets the content key, and tells the Witness.
func (v *Verifier) sealedLink(r *Response, body []byte, digest Digest) (*Link, error) {
	if r.Head == "" || r.Seal == "" {
		return nil, fail(ErrUnsealed, "the answer lacks %s or %s", HeaderHead, HeaderSeal)
	}
	headRecord, headOK := decodeBase64(nil, []byte(r.Head))
	sealRecord, sealOK := decodeBase64(nil, []byte(r.Seal))
	if !headOK || !sealOK {
		return nil, fail(ErrMalformed, "%s or %s is not canonical base64", HeaderHead, HeaderSeal)
	}
	head, err := v.checkHead(headRecord)
	if err != nil {
		return nil, err
	}
	if head.ResumeAfter != 0 {
		return nil, fail(ErrMalformed, "the head of a whole response has resume_after")
	}
	if head.Status != r.Status {
		return nil, fail(ErrBrokenChain, "the status is %d, but the head says %d", r.Status, head.Status)
	}
	c0 := hash(domainResponse, headRecord)
	link := &Link{
		Head: head, Record: headRecord, Seal: sealRecord, Payload: body, PayloadDigest: &digest,
		C0: c0, ChainHash: bodyChainHash(c0, digest), encrypted: head.Encrypted(),
	}
	if err = v.checkSeal(sealRecord, link.ChainHash); err == nil {
		link.Verified = true
		link.key, err = v.contentKey(head)
	}
	if v.Witness != nil {
		err = cmp.Or(err, v.Witness([]Link{*link}))
	}
	return link, err
}
