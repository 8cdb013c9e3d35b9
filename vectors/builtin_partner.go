package vectors

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"strings"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/vectors/internal/format"
)

func keyID(in format.Input) (format.Answer, error) {
	key, err := publicKey(in.PublicKey)
	if err != nil {
		return format.Answer{}, errors.Join(errBadKey, err)
	}
	return format.Answer{KeyID: key.ID().String()}, nil
}

func request(in format.Input) envelope.Request {
	return envelope.Request{Method: in.Method, Target: in.Target, Header: header(in.Headers)}
}

func sign(in format.Input) (format.Answer, error) {
	signed, err := envelope.SignRequest(request(in), in.Body, in.AppID, privateKey(in.PrivateKey), in.AlsoSign...)
	if err != nil {
		return format.Answer{}, err
	}
	return format.Answer{Headers: signed.Header, RequestDigest: signed.Digest().String()}, nil
}

// A reading is of a live answer or of evidence.
type reading bool

const live, stored reading = false, true

func (r reading) verifier(in format.Input) *envelope.Verifier {
	v := &envelope.Verifier{
		Keys: envelope.NewKeyring(trusted(in.BankKeys)...), AppID: in.AppID, TaskID: in.TaskID, ResumeAfter: in.ResumeAfter,
		RequireEncryption: in.RequireEncryption, Evidence: r == stored,
	}
	if in.RequestDigest != "" {
		v.RequestDigest = (*envelope.Digest)(unhex(in.RequestDigest))
	}
	if in.PrivateKey != "" {
		v.Decrypter = privateKey(in.PrivateKey)
	}
	return v
}

func whole(in format.Input) *envelope.Response {
	joined := func(name string) string { return strings.Join(header(in.Headers).Values(name), ",") }
	return &envelope.Response{Status: in.Status, Head: joined(envelope.HeaderHead), Seal: joined(envelope.HeaderSeal), Body: in.Body}
}

func (r reading) response(in format.Input) (got format.Answer, err error) {
	response := whole(in)
	var head *envelope.Head
	if in.BodyDigest != "" {
		head, err = r.verifier(in).RedactedResponse(response, envelope.Digest(unhex(in.BodyDigest)))
	} else {
		head, got.Body, err = r.verifier(in).Response(response)
	}
	if err == nil {
		got.Status, got.Headers = head.Status, head.Headers
	}
	return got, err
}

func (r reading) stream(in format.Input) (got format.Answer, err error) {
	events := r.verifier(in).Stream(chunked{bytes.NewReader(in.Body), cmp.Or(in.Chunk, len(in.Body))})
	e, err := events.Next()
	for ; err == nil; e, err = events.Next() {
		id := string(e.ID)
		if e.Cursor.Seq != 0 {
			id = e.Cursor.String()
			got.Cursor = id
		}
		if !e.Withheld {
			got.Events = append(got.Events, format.Event{Event: string(e.Type), ID: id, Data: bytes.Clone(e.Data), Opaque: e.Opaque})
		}
	}
	if end, early := errors.AsType[*envelope.EndError](err); early {
		got.End = string(end.Reason)
	} else if errors.Is(err, io.EOF) {
		got.End = string(envelope.ReasonComplete)
	} else {
		return got, err
	}
	got.Headers = must(events.Head()).Headers
	return got, nil
}

type chunked struct {
	src  io.Reader
	size int
}

func (c chunked) Read(p []byte) (int, error) { return c.src.Read(p[:min(len(p), c.size)]) }
