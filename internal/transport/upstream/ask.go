package upstream

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

// Ask returns the answer to a request, within ctx's deadline.
func (c *Client) Ask(ctx context.Context, request *Request) (status int, body []byte, err error) {
	deadline, _ := ctx.Deadline()
	response, err := c.Do(ctx, request, deadline)
	if err != nil {
		return 0, nil, err
	}
	body, err = response.Answer()
	return response.Status, body, err
}

// Answer reads a whole body, or a stream as far as its JSON-RPC response, since a
// server may keep that open. It closes the response.
func (r *Response) Answer() ([]byte, error) { return r.answer(envelope.MaxBody) }

// AnswerIn is Answer for one that is seldom kept. What it returns may lie in room, and is good only until that is used again.
func (r *Response) AnswerIn(room *bytes.Buffer) ([]byte, error) {
	r.room = room
	return r.Answer()
}

func (r *Response) answer(limit int) ([]byte, error) {
	defer r.Close()
	if !r.IsStream() {
		return r.ReadAll(limit)
	}
	for events := r.Events(limit); ; {
		event, err := events.Next()
		if err != nil {
			return nil, fmt.Errorf("waiting for the response in a stream: %w", err)
		}
		if jsonscan.Get(event.Data, "result") != nil || jsonscan.Get(event.Data, "error") != nil {
			r.Drain()
			return bytes.Clone(event.Data), nil
		}
	}
}

// closeGrace is how long a finished stream may take to close.
const closeGrace = 50 * time.Millisecond

// Drain waits briefly for the end of a stream that has said all, so that its connection can be reused.
func (r *Response) Drain() {
	r.SetDeadline(time.Now().Add(closeGrace))
	_, _ = io.CopyN(io.Discard, r, 512)
}
