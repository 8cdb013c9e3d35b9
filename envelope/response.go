package envelope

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
	head, c0, err := v.sealedHead(r, sum(r.Body))
	if err != nil {
		return nil, nil, err
	}
	key, err := v.contentKey(head)
	var body []byte
	switch {
	case err != nil:
	case key != nil:
		body, err = key.decrypt(nil, r.Body, 0, c0, nil)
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
	head, _, err := v.sealedHead(r, body)
	return head, err
}

func (v *Verifier) sealedHead(r *Response, body Digest) (head *Head, c0 Digest, err error) {
	if r.Head == "" || r.Seal == "" {
		return nil, c0, fail(ErrUnsealed, "the answer lacks %s or %s", HeaderHead, HeaderSeal)
	}
	headRecord, headOK := decodeBase64(nil, []byte(r.Head))
	sealRecord, sealOK := decodeBase64(nil, []byte(r.Seal))
	if !headOK || !sealOK {
		return nil, c0, fail(ErrMalformed, "%s or %s is not canonical base64", HeaderHead, HeaderSeal)
	}
	if head, err = v.checkHead(headRecord); err != nil {
		return nil, c0, err
	}
	if head.ResumeAfter != 0 {
		return nil, c0, fail(ErrMalformed, "the head of a whole response has resume_after")
	}
	if head.Status != r.Status {
		return nil, c0, fail(ErrBrokenChain, "the status is %d, but the head says %d", r.Status, head.Status)
	}
	c0 = hash(domainResponse, headRecord)
	if err := v.checkSeal(sealRecord, bodyChainHash(c0, body)); err != nil {
		return nil, c0, err
	}
	return head, c0, nil
}
