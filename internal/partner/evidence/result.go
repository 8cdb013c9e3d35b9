package evidence

import (
	"bufio"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io"

	"github.com/qifeng-gateway/qifeng/envelope"
)

// A Result is the verdict on one answer.
type Result struct {
	// Err is nil for an answer that is authentic and complete, and an
	// *envelope.EndError for one that the bank ended early. ErrTruncated
	// says that no check failed, but a part is missing.
	Err error
	// Head is nil unless a seal covers it.
	Head  *envelope.Head
	Whole bool
	// Hidden counts the events, or the body, whose content could not be shown.
	Events, Hidden int
	// TaskID, First and Last say which of a task's events came, if any did.
	TaskID      string
	First, Last uint64

	// Request is nil for a saved stream.
	Request *Request
}

// A Request is what evidence says beside an answer.
type Request struct {
	Digest envelope.Digest
	// Time, Method and Path are from the base. They are unconfirmed while lines are Omitted.
	Time, Method, Path string
	Omitted            []string
	// Base is the text that the key with that ID signed.
	Base, KeyID string
	// Follows and Outcome are what the adapter noted, which nothing seals.
	Follows, Outcome string
}

// CheckStream verifies a stream, and writes its released events to out as native SSE.
func CheckStream(v *envelope.Verifier, src io.Reader, out io.Writer) *Result {
	stream, r := v.Stream(src), new(Result)
	r.Head, _ = stream.Head() // Next gives the error
	if r.Err = r.print(stream, out); errors.Is(r.Err, io.EOF) {
		r.Err = nil
	}
	return r
}

// print returns the stream's final error, or that of writing.
func (r *Result) print(stream *envelope.StreamReader, w io.Writer) error {
	out := bufio.NewWriter(w)
	for {
		event, err := stream.Next()
		if err == nil {
			r.count(event)
			_, _ = out.Write(event.AppendNative(out.AvailableBuffer())) // Flush reports it
		}
		if err != nil || !stream.Ready() {
			err = cmp.Or(out.Flush(), err)
		}
		if err != nil {
			return err
		}
	}
}

func (r *Result) count(event *envelope.Event) {
	if r.Events++; event.Withheld || event.Opaque {
		r.Hidden++
	}
	if seq := event.Cursor.Seq; seq > 0 {
		r.TaskID, r.First, r.Last = string(event.TaskID), cmp.Or(r.First, seq), seq
	}
}

func checkWhole(v *envelope.Verifier, w *whole, out io.Writer) *Result {
	r := &Result{Whole: true}
	response := &envelope.Response{Status: w.Status, Head: base64.StdEncoding.EncodeToString([]byte(w.Head)), Body: w.Body}
	response.SetSeal([]byte(w.Seal))
	switch {
	case w.BodyDigest == "":
		var body []byte
		if r.Head, body, r.Err = v.Response(response); r.Err == nil {
			_, r.Err = out.Write(body)
		}
		if len(body) == 0 && len(w.Body) > 0 {
			r.Hidden = 1
		}
	case isDigest(w.BodyDigest) && w.Body == nil:
		r.Head, r.Err = v.RedactedResponse(response, toDigest(w.BodyDigest))
		r.Hidden = 1
	default:
		r.Err = fmt.Errorf("%w: body_digest is not a digest in place of the body", envelope.ErrMalformed)
	}
	return r
}
