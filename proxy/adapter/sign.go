package adapter

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/emmansun/gmsm/sm3"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
)

const headerIdempotencyKey = "Idempotency-Key"

// An outgoing request is signed afresh each time that it is sent.
type outgoing struct {
	method, target string
	header         http.Header
	body           []byte
	task           string // that it names
	subscribes     bool
}

func (x *exchange) prepare(body []byte) outgoing {
	out := outgoing{
		method: cmp.Or(x.request.Method, http.MethodGet), target: x.request.URL.RequestURI(), header: http.Header{}, body: body,
		subscribes: x.operation.Name == a2a.SubscribeToTask || x.route == noRoute && strings.HasSuffix(x.request.URL.Path, ":subscribe"),
	}
	for name, values := range x.request.Header {
		name = http.CanonicalHeaderKey(name)
		out.header[name] = append(out.header[name], values...)
	}
	out.header.Set("Host", x.gateway.Host)
	out.header.Del("Connection") // of the agent's own hop
	if x.binding.hasTasks {
		out.task = x.operation.Resource
	}
	if id := x.operation.MessageID; id != "" && out.header.Get(headerIdempotencyKey) == "" {
		if x.config.IgnoreMessageIDs {
			id = rand.Text() // which still keeps a resume from sending it twice
		}
		digest := sm3.Sum([]byte(id)) // since a header cannot hold every ID
		out.header.Set(headerIdempotencyKey, hex.EncodeToString(digest[:]))
	}
	return out
}

// sign returns the request for the gateway, and notes what its answer must satisfy.
func (x *exchange) sign() (*http.Request, error) {
	in, keys := &x.outgoing, &x.latest.Load().config
	unsigned := envelope.Request{Method: in.method, Target: in.target, Header: in.header}
	signed, err := envelope.SignRequest(unsigned, in.body, x.config.AppID, keys.Signer, x.signHeaders...)
	if errors.Is(err, envelope.MalformedRequest) {
		return nil, ownFault(http.StatusBadRequest, call.CodeBadRequest, "this request cannot be signed: %v", err)
	} else if err != nil {
		return nil, ownFault(http.StatusServiceUnavailable, "signer_unavailable", "%v", err)
	}

	x.verifier = &envelope.Verifier{
		Keys:              x.keys,
		AppID:             signed.AppID,
		RequestDigest:     new(signed.Digest()),
		TaskID:            in.task,
		Decrypter:         keys.Decrypter,
		RequireEncryption: x.config.RequireEncryption,
	}
	if in.subscribes {
		cursor, _ := envelope.ParseCursor(signed.Header["last-event-id"]) // the gateway refuses a bad one
		x.verifier.ResumeAfter = cursor.Seq
	}

	out, err := http.NewRequestWithContext(x.ctx, signed.Method, x.origin+signed.Target, nil)
	if err != nil {
		return nil, ownFault(http.StatusBadRequest, call.CodeBadRequest, "the target is not a URL")
	}
	// Set this way, even an empty body stops net/http from sending the request twice.
	out.Body, out.ContentLength = io.NopCloser(bytes.NewReader(in.body)), int64(len(in.body))
	for _, name := range []string{"Traceparent", "Tracestate"} {
		if values := in.header[name]; values != nil {
			out.Header[name] = values
		}
	}
	for name, value := range signed.Header {
		out.Header.Set(name, value)
	}
	return out, x.beginEvidence(signed, in.body)
}
