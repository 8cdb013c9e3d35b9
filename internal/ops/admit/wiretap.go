package admit

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/qifeng-gateway/qifeng/envelope"
)

// A wiretap lies between the adapter and the bank, and keeps the exchange as it travelled.
type wiretap struct {
	call

	request *http.Request
	status  int
	header  http.Header
	body    bytes.Buffer
	refusal string // the gateway's status and code, if it gave them without a seal
	failure error  // why there was no answer
}

func (w *wiretap) RoundTrip(request *http.Request) (*http.Response, error) {
	// Only the first try is pinned to a gateway, so that a stream resumes through nginx.
	if request = request.Clone(request.Context()); w.request == nil {
		request.URL.Host = cmp.Or(w.gateway, request.URL.Host)
	}
	if w.request = request; w.alterRequest != nil {
		w.alterRequest(request)
	}
	response, err := w.transport.RoundTrip(request)
	if w.failure = err; err != nil {
		return nil, err
	}
	w.status, w.header, w.refusal = response.StatusCode, response.Header, ""
	if response.Header.Get(envelope.HeaderError) != "" {
		w.refusal = fmt.Sprint(response.StatusCode, " ", response.Header.Get(envelope.HeaderError))
	}
	received := struct {
		io.Reader
		io.Closer
	}{io.TeeReader(response.Body, w), response.Body}
	if response.Body = received; w.alterAnswer == nil {
		return response, nil
	}
	body, err := io.ReadAll(received)
	body = w.alterAnswer(response.Header, body)
	response.Body, response.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	return response, errors.Join(err, received.Close())
}

func (w *wiretap) Write(p []byte) (int, error) {
	if w.body.Write(p); w.watch != nil {
		w.watch(w.body.Bytes())
	}
	return len(p), nil
}
