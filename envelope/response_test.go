package envelope

import (
	"bytes"
	"errors"
	"maps"
	"strings"
	"testing"
)

func sealedResponse(status int, body string, recipient *PublicKey) *Response {
	head := Head{AppID: "demo-partner", RequestDigest: testDigest, Status: status, Headers: map[string]string{
		"etag": `"1"`, "set-cookie": "never", "x-name": "华东",
	}}
	response, chainHash, err := NewResponse(head, []byte(body), recipient)
	response.SetSeal(sealOf(must(chainHash, err)))
	return response
}

func TestResponseRoundTrip(t *testing.T) {
	for _, recipient := range []*PublicKey{nil, public(encryptionKey)} {
		for _, want := range []string{"", "a secret"} {
			response := sealedResponse(201, want, recipient)
			head, body, err := liveVerifier().Response(response)
			if err != nil || string(body) != want || !maps.Equal(head.Headers, map[string]string{"etag": `"1"`}) {
				t.Fatalf("got %+v, %q, %v", head, body, err)
			}
			encrypted := recipient != nil && want != ""
			if head.Encrypted() != encrypted || encrypted == bytes.Equal(response.Body, body) {
				t.Errorf("encrypted should be %v for %q", encrypted, want)
			}
		}
	}
}

func TestResponseRejections(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*Response, *Verifier)
		want   error
	}{
		"body":        {func(r *Response, _ *Verifier) { r.Body[0]++ }, ErrBrokenChain},
		"status":      {func(r *Response, _ *Verifier) { r.Status = 200 }, ErrBrokenChain},
		"other head":  {func(r *Response, _ *Verifier) { r.Head = sealedResponse(201, "x", nil).Head }, ErrBrokenChain},
		"no seal":     {func(r *Response, _ *Verifier) { r.Seal = "" }, ErrUnsealed},
		"line break":  {func(r *Response, _ *Verifier) { r.Seal += "\n" }, ErrMalformed},
		"other app":   {func(_ *Response, v *Verifier) { v.AppID = "other" }, ErrWrongRequest},
		"no app":      {func(_ *Response, v *Verifier) { v.AppID = "" }, ErrWrongRequest},
		"no request":  {func(_ *Response, v *Verifier) { v.RequestDigest = nil }, ErrWrongRequest},
		"no key":      {func(_ *Response, v *Verifier) { v.Decrypter = nil }, ErrDecryption},
		"another key": {func(_ *Response, v *Verifier) { v.Decrypter = partnerKey }, ErrDecryption},
		"plaintext":   {func(r *Response, v *Verifier) { *r, v.RequireEncryption = *sealedResponse(200, "x", nil), true }, ErrPlaintext},
		"plain error": {func(r *Response, v *Verifier) { *r, v.RequireEncryption = *sealedResponse(502, "x", nil), true }, nil},
	} {
		response, v := sealedResponse(201, "a secret", public(encryptionKey)), liveVerifier()
		c.change(response, v)
		if _, body, err := v.Response(response); !errors.Is(err, c.want) || err != nil && body != nil {
			t.Errorf("%s: got %q, %v; want %v", name, body, err, c.want)
		}
	}
}

func TestRedactedResponse(t *testing.T) {
	response, v := sealedResponse(200, "body", nil), liveVerifier()
	if _, err := v.RedactedResponse(response, sum([]byte("body"))); !errors.Is(err, ErrMalformed) {
		t.Errorf("live: got %v", err)
	}
	v.Evidence = true
	for body, want := range map[string]error{"body": nil, "other": ErrBrokenChain} {
		if _, err := v.RedactedResponse(response, sum([]byte(body))); !errors.Is(err, want) {
			t.Errorf("%s: got %v", body, err)
		}
	}
}

func TestResponsesTooLargeToSeal(t *testing.T) {
	head := Head{AppID: "a", Status: 200}
	if _, _, err := NewResponse(head, make([]byte, MaxBody-tagSize+1), public(encryptionKey)); !errors.Is(err, ErrTooLarge) {
		t.Errorf("body and tag: got %v", err)
	}
	head.Headers = map[string]string{"etag": strings.Repeat("x", maxRecord)}
	if _, _, err := NewResponse(head, nil, nil); !errors.Is(err, ErrTooLarge) {
		t.Errorf("head: got %v", err)
	}
}
