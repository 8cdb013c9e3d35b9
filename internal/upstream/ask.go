package upstream

import (
	"bytes"
	"context"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/envelope/sse"
)

// Ask returns a whole answer, or a stream's last event, within ctx's deadline.
func (c *Client) Ask(ctx context.Context, request *Request) (status int, body []byte, err error) {
	deadline, _ := ctx.Deadline()
	response, err := c.Do(ctx, request, deadline)
	if err != nil {
		return 0, nil, err
	}
	defer response.Close()
	if body, err = response.ReadAll(envelope.MaxBody); err == nil && response.IsStream() {
		events := sse.NewReader(bytes.NewReader(body), envelope.MaxBody)
		for event, err := events.Next(); err == nil; event, err = events.Next() {
			body = bytes.Clone(event.Data)
		}
	}
	return response.Status, body, err
}
