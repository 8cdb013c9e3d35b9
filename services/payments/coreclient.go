package payments

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/protocol/payment"
	"github.com/qifeng-gateway/qifeng/internal/protocol/upstreamctx"
	"github.com/qifeng-gateway/qifeng/services/internal/vouch"
)

type coreClient struct {
	config.Core
	transport *http.Transport
	signer    *upstreamctx.Signer
}

// ask returns a statement that the core has signed, or else why there is none, in words that quote nothing of its answer.
func (c coreClient) ask(ctx context.Context, d *Draft, verb string, question any) (_ *payment.Statement, problem string) {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	body, _ := json.Marshal(question) // it is plain data
	request, err := vouch.Mark{Header: payment.Header, Value: payment.Format}.Post(ctx, c.signer, c.URL.JoinPath(verb), &d.Caller, body)
	if err != nil {
		return nil, err.Error()
	}
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return nil, "the core does not answer"
	}
	defer func() { _ = response.Body.Close() }() // it was only read
	statement := new(payment.Statement)
	switch text, err := io.ReadAll(io.LimitReader(response.Body, 16<<10)); {
	case response.StatusCode == http.StatusNotFound:
		return nil, "the core has no record of it, so far"
	case response.StatusCode != http.StatusOK:
		return nil, fmt.Sprintf("the core answers with status %d", response.StatusCode)
	case err != nil || payment.Read(text, statement) != nil:
		return nil, "the core's answer is not a statement"
	case !statement.Verify(c.Keys):
		return nil, "the core's statement is not signed by any of core.keys"
	}
	return statement, ""
}
