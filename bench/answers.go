package bench

import (
	"bytes"
	"fmt"
	"io"
	"net/http"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/dev/baseline"
)

// maxFrameBytes has room for the largest event, encrypted and sealed.
const maxFrameBytes = 2 * maxEventBytes

// A payloads yields the upstream's data from a relay's stream.
type payloads func() ([]byte, error)

// A verifier checks a stream's signatures, and yields only what they cover.
type verifier func(stream io.Reader, partner *config.Adapter, request *envelope.SignedRequest) payloads

// verifies says whether the nth stream or call has its signatures checked.
func (t *trial) verifies(n int) bool {
	return t.relay.verify != nil && t.suite == 0 && n%verifyOneIn == 0
}

// payloadsOf reads the stream that answers a request.
func (t *trial) payloadsOf(r request, stream io.Reader) payloads {
	if r.signed == nil {
		return unverified(stream)
	}
	next := t.relay.verify(stream, t.partner.Adapter, r.signed)
	return func() ([]byte, error) {
		payload, err := next()
		if err == nil {
			t.verified.Add(1)
		}
		return payload, err
	}
}

// checkWhole checks the whole answer to a request. Ciphertext that is not verified goes unchecked.
func (t *trial) checkWhole(r request, response *http.Response, body []byte) (err error) {
	if r.signed != nil {
		if body, err = t.partner.open(r, response, body); err != nil {
			return err
		}
		t.verified.Add(1)
	} else if t.relay.encrypt {
		return nil
	}
	_, err = t.expected.result.read(body, 0)
	return err
}

// open verifies the whole answer to a signed request, and returns its plaintext.
func (p *partner) open(r request, response *http.Response, body []byte) ([]byte, error) {
	_, body, err := sealVerifier(p.Adapter, r.signed).Response(&envelope.Response{
		Status: response.StatusCode, Head: response.Header.Get(envelope.HeaderHead), Seal: response.Header.Get(envelope.HeaderSeal), Body: body,
	})
	return body, err
}

// unverified unwraps events without checking signatures. Ciphertext yields nil.
func unverified(stream io.Reader) payloads {
	events := sse.NewReader(stream, maxFrameBytes)
	return func() ([]byte, error) {
		event, err := events.Next()
		if string(event.Type) == "bank.stream-started" {
			event, err = events.Next()
		}
		if err != nil || len(event.Type) == 0 { // or "message", which a reader takes for none
			return event.Data, err
		}
		_, rest, _ := bytes.Cut(event.Data, []byte("\n"))
		payload, _, ok := bytes.Cut(rest, []byte("\n"))
		if !ok {
			return nil, fmt.Errorf("the stream ended: %s", event.Data)
		}
		if !bytes.HasPrefix(payload, []byte("{")) {
			payload = nil
		}
		return payload, nil
	}
}

func sealVerifier(partner *config.Adapter, request *envelope.SignedRequest) *envelope.Verifier {
	return &envelope.Verifier{
		Keys: envelope.NewKeyring(partner.BankKeys...), AppID: request.AppID, RequestDigest: new(request.Digest()),
		Decrypter: partner.Decrypter, RequireEncryption: partner.RequireEncryption,
	}
}

func verifySeals(stream io.Reader, partner *config.Adapter, request *envelope.SignedRequest) payloads {
	events := sealVerifier(partner, request).Stream(stream)
	return func() ([]byte, error) {
		event, err := events.Next()
		if err != nil {
			return nil, err
		}
		return event.Data, nil
	}
}

func verifyBaseline(stream io.Reader, partner *config.Adapter, _ *envelope.SignedRequest) payloads {
	return baseline.Verify(stream, partner.BankKeys[0].Key)
}
