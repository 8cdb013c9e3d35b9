package authzen

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
)

const (
	requestID = "X-Request-ID"
	maxAnswer = 1 << 20
)

// errBadQuestion says nothing of the server's health.
var errBadQuestion = errors.New("the question is not acceptable")

// exchange returns valid JSON. Its errors quote no body, which could repeat the token.
func (c *Client) exchange(ctx context.Context, method, endpoint string, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, endpoint, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	id := rand.Text()
	request.Header.Set(requestID, id)
	request.Header.Set("Accept", "application/json")
	request.Header["Idempotency-Key"] = nil // not sent; lets net/http retry when an idle connection has just closed
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	if c.options.Token != "" {
		request.Header.Set("Authorization", "Bearer "+c.options.Token)
	}
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer+1))
	status, echoed := response.StatusCode, response.Header.Values(requestID)
	switch {
	case body != nil && blamesQuestion(status):
		return nil, fmt.Errorf("%w: status %d", errBadQuestion, status)
	case status != http.StatusOK:
		return nil, fmt.Errorf("status %d", status)
	case err != nil:
		return nil, err
	case !c.options.IgnoreRequestID && echoed != nil && strings.Join(echoed, ",") != id:
		return nil, errors.New("the answer has another X-Request-ID")
	case len(answer) > maxAnswer:
		return nil, errors.New("the answer is over 1 MiB")
	case !json.Valid(answer):
		return nil, errors.New("the answer is not JSON")
	}
	return answer, nil
}

func blamesQuestion(status int) bool {
	return status == http.StatusBadRequest || status == http.StatusRequestEntityTooLarge || status == http.StatusUnprocessableEntity
}
