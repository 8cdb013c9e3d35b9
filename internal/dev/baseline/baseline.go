// Package baseline is the obvious way to prove events, which the benchmark measures
// beside the gateway: Go's reverse proxy, with a JCS record and an SM2 signature for each.
package baseline

import (
	"bytes"
	"crypto"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"

	"github.com/emmansun/gmsm/sm3"
	"github.com/gowebpki/jcs"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
)

// maxEvent is above any that the benchmark sends.
const maxEvent = 8 << 20

// Handler relays streams from the upstream. It checks no request.
func Handler(upstream, keyPath string) (http.Handler, error) {
	target, urlErr := url.Parse(upstream)
	key, keyErr := keyfile.Private(keyPath)
	if err := errors.Join(urlErr, keyErr); err != nil {
		return nil, err
	}
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ModifyResponse = func(response *http.Response) error {
		response.Body = &signingBody{Closer: response.Body, events: sse.NewReader(response.Body, maxEvent), key: key}
		return nil
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Or the server closes the request's body under the proxy, as the answer begins.
		_ = http.NewResponseController(w).EnableFullDuplex()
		proxy.ServeHTTP(w, r)
	}), nil
}

type signingBody struct {
	io.Closer
	events *sse.Reader
	key    crypto.Signer
	seq    int
	out    bytes.Buffer
}

func (b *signingBody) Read(p []byte) (int, error) {
	if b.out.Len() == 0 {
		event, err := b.events.Next()
		if err != nil {
			return 0, err
		}
		b.seq++
		record, err := recordOf(b.seq, event.Data)
		if err != nil {
			return 0, err
		}
		signature, err := envelope.Sign(b.key, record)
		if err != nil {
			return 0, err
		}
		lines := bytes.Join([][]byte{record, event.Data, hex.AppendEncode(nil, signature[:])}, []byte("\n"))
		b.out.Write(sse.Event{Type: []byte("signed"), Data: lines}.Append(nil))
	}
	return b.out.Read(p)
}

func recordOf(seq int, payload []byte) ([]byte, error) {
	record, err := json.Marshal(map[string]any{"seq": seq, "digest": envelope.Digest(sm3.Sum(payload)).String()})
	if err != nil {
		return nil, err
	}
	return jcs.Transform(record)
}

// Verify returns a function that yields each payload of a stream, once its signature is checked.
func Verify(stream io.Reader, key *envelope.PublicKey) func() ([]byte, error) {
	events, seq := sse.NewReader(stream, maxEvent), 0
	return func() ([]byte, error) {
		event, err := events.Next()
		if err != nil {
			return nil, err
		}
		seq++
		if lines := bytes.Split(event.Data, []byte("\n")); len(lines) == 3 {
			record, _ := recordOf(seq, lines[1])
			signature, _ := hex.AppendDecode(nil, lines[2])
			if len(signature) == len(envelope.Signature{}) && key.Verify(record, envelope.Signature(signature)) {
				return lines[1], nil
			}
		}
		return nil, errors.New("an event's signature does not verify")
	}
}
