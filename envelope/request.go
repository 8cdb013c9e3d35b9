package envelope

import (
	"crypto"
	"crypto/rand"
	"encoding/hex"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/emmansun/gmsm/sm3"
)

// A Request is an HTTP request up to its body, as it is on the wire.
type Request struct {
	Method string
	// Target is the path and query, byte for byte.
	Target string
	// Header includes Host. Names may be in any letter case.
	Header map[string][]string
}

// A SignedRequest is a well-formed request. From ParseRequest it is a mere
// claim until Verify and ReadBody have passed.
type SignedRequest struct {
	Method, Target string
	Authority      string
	AppID          string
	KeyID          KeyID
	Timestamp      int64 // Unix seconds
	Nonce          [16]byte
	BodyDigest     Digest
	// Header holds what the signature covers, and the Bank-* headers, under
	// lower-case names.
	Header    map[string]string
	Base      []byte
	Signature Signature
}

// SignRequest signs r and body under a fresh timestamp and nonce. It lists the
// headers that must be listed, and those in alsoSign (lower case) that are
// present. The caller sends the result's Header in place of r's.
func SignRequest(r Request, body []byte, appID string, key crypto.Signer, alsoSign ...string) (*SignedRequest, error) {
	public, err := NewPublicKey(key.Public())
	if err != nil {
		return nil, err
	}
	header := foldHeader(r.Header)
	maps.DeleteFunc(header, func(name string, _ []string) bool { return strings.HasPrefix(name, "bank-") })
	var listed []string
	for name, values := range header {
		if name == "accept" || name == "a2a-extensions" {
			header[name] = []string{strings.Trim(strings.Join(values, ", "), " ")}
		}
		if mustBeListed(name) || slices.Contains(alsoSign, name) {
			listed = append(listed, name)
		}
	}
	if slices.Sort(listed); len(listed) > 0 {
		header[headerSignedHeaders] = []string{strings.Join(listed, ";")}
	}
	var nonce [16]byte
	_, _ = rand.Read(nonce[:]) // never fails
	header[headerAppID] = []string{appID}
	header[headerKeyID] = []string{public.id.String()}
	header[headerTimestamp] = []string{strconv.FormatInt(time.Now().Unix(), 10)}
	header[headerNonce] = []string{hex.EncodeToString(nonce[:])}
	header[headerBodyDigest] = []string{sum(body).String()}

	s, err := parseUnsigned(r.Method, r.Target, header)
	if err != nil {
		return nil, err
	}
	if s.Signature, err = Sign(key, s.Base); err != nil {
		return nil, err
	}
	s.Header[headerSignature] = strictBase64.EncodeToString(s.Signature[:])
	return s, nil
}

// ParseRequest applies the profile's rules of form. Its errors wrap MalformedRequest.
func ParseRequest(r Request) (*SignedRequest, error) {
	header := foldHeader(r.Header)
	if header[headerSignature] == nil {
		return nil, fail(MalformedRequest, "the request is not signed: it has no %s header", headerSignature)
	}
	s, err := parseUnsigned(r.Method, r.Target, header)
	if err != nil {
		return nil, err
	}
	signature, ok := decodeBase64(nil, []byte(s.Header[headerSignature]))
	if !ok || len(signature) != len(s.Signature) {
		return nil, badHeader(headerSignature, "base64 of 64 bytes")
	}
	s.Signature = Signature(signature)
	return s, nil
}

func parseUnsigned(method, target string, header map[string][]string) (*SignedRequest, error) {
	if err := checkTarget(target); err != nil {
		return nil, err
	}
	h, listed, err := coveredHeaders(header)
	if err != nil {
		return nil, err
	}
	s := &SignedRequest{Method: method, Target: target, Authority: Authority(h["host"]), AppID: h[headerAppID], Header: h}
	scheme, token, _ := strings.Cut(h["authorization"], " ")
	switch {
	case !isToken(method):
		return nil, fail(MalformedRequest, "the method is not a token")
	case s.Authority == "":
		return nil, badHeader("host", "an authority")
	case !ValidAppID(s.AppID):
		return nil, badHeader(headerAppID, "1 to 64 letters, digits, dots, underscores or hyphens")
	case !decodeHex(s.KeyID[:], []byte(h[headerKeyID])):
		return nil, badHeader(headerKeyID, "32 lower-case hex digits")
	case !isDecimal(h[headerTimestamp]):
		return nil, badHeader(headerTimestamp, "decimal seconds without a leading zero")
	case !decodeHex(s.Nonce[:], []byte(h[headerNonce])):
		return nil, badHeader(headerNonce, "32 lower-case hex digits")
	case !decodeHex(s.BodyDigest[:], []byte(h[headerBodyDigest])):
		return nil, badHeader(headerBodyDigest, "64 lower-case hex digits")
	case h["authorization"] != "" && (!isToken(scheme) || token == "" || strings.Contains(token, " ")):
		return nil, badHeader("authorization", "a scheme, one space and a token")
	}
	s.Timestamp, _ = strconv.ParseInt(h[headerTimestamp], 10, 64) // overflow gives the largest value, which is stale
	s.Base = s.base(scheme, token, listed)
	return s, nil
}

func badHeader(name, want string) error {
	return fail(MalformedRequest, "%s must be present and be %s", name, want)
}

func (s *SignedRequest) base(scheme, token string, listed []string) []byte {
	base := append(make([]byte, 0, 768), domainRequest...)
	line := func(name, value string) {
		base = append(append(append(append(base, name...), ':'), value...), '\n')
	}
	path, query, _ := strings.Cut(s.Target, "?")
	line("@authority", s.Authority)
	line("@method", s.Method)
	line("@path", path)
	line("@query", "?"+query)
	line("app-id", s.AppID)
	line("key-id", s.Header[headerKeyID])
	line("timestamp", s.Header[headerTimestamp])
	line("nonce", s.Header[headerNonce])
	line("body-digest", s.Header[headerBodyDigest])
	line("token-scheme", strings.ToLower(scheme))
	line("token-digest", sum([]byte(token)).String())
	for _, name := range mcpHeaders {
		line(name, s.Header[name])
	}
	line("signed-headers", s.Header[headerSignedHeaders])
	for _, name := range listed {
		line(name, s.Header[name])
	}
	return base
}

// Digest returns the request digest, which binds an answer to this request.
func (s *SignedRequest) Digest() Digest { return sum(s.Base) }

// CheckTime refuses a timestamp further than window from now.
func (s *SignedRequest) CheckTime(now time.Time, window time.Duration) error {
	if s.Timestamp < now.Add(-window).Unix() || s.Timestamp > now.Add(window).Unix() {
		return fail(StaleTimestamp, "the timestamp is over %s from the gateway's clock", window)
	}
	return nil
}

// Verify checks the signature, which needs no body.
func (s *SignedRequest) Verify(key *PublicKey) error {
	if key.id != s.KeyID || !key.Verify(s.Base, s.Signature) {
		return fail(BadSignature, "the signature does not verify")
	}
	return nil
}

// ReadBody hashes the body as it arrives, and returns it if it is within the
// limit and is the one that was signed. Errors of src are passed on.
func (s *SignedRequest) ReadBody(src io.Reader, limit int) ([]byte, error) {
	digest := sm3.New()
	body, err := io.ReadAll(io.TeeReader(io.LimitReader(src, int64(limit)+1), digest))
	if err != nil {
		return nil, err
	}
	if len(body) > limit {
		return nil, fail(RequestTooLarge, "the body is over %d bytes", limit)
	}
	if Digest(digest.Sum(nil)) != s.BodyDigest {
		return nil, fail(BodyMismatch, "the body does not have the signed digest")
	}
	return body, nil
}
