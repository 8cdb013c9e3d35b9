package adapter

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"
)

// send makes a request that fails whenever the gateway keeps us waiting for
// longer than maxSilence. It ends with its context, or when the body is closed.
func send(transport http.RoundTripper, request *http.Request, maxSilence time.Duration) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(request.Context())
	timer := time.AfterFunc(maxSilence, func() { cancel(fmt.Errorf("the gateway was silent for %s", maxSilence)) })
	response, err := transport.RoundTrip(request.WithContext(ctx))
	timer.Stop()
	if err != nil {
		cancel(nil)
		return nil, err
	}
	body := response.Body
	context.AfterFunc(ctx, func() { _ = body.Close() })
	response.Body = &timedBody{body, timer, maxSilence, cancel}
	return response, nil
}

// A timedBody counts only the time spent in Read, so a slow agent is not taken
// for a silent gateway.
type timedBody struct {
	body       io.ReadCloser
	timer      *time.Timer
	maxSilence time.Duration
	cancel     context.CancelCauseFunc
}

func (b *timedBody) Read(p []byte) (int, error) {
	b.timer.Reset(b.maxSilence)
	defer b.timer.Stop()
	return b.body.Read(p)
}

func (b *timedBody) Close() error {
	b.cancel(nil)
	return nil
}

// drain reads the end of the chunked framing, which frees the connection for reuse.
func drain(body io.ReadCloser) {
	impatient := time.AfterFunc(250*time.Millisecond, func() { _ = body.Close() })
	defer impatient.Stop()
	_, _ = io.CopyN(io.Discard, body, 512)
}
