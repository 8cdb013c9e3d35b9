package authzen

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
)

type endpoints struct {
	Server string `json:"policy_decision_point"`
	Single string `json:"access_evaluation_endpoint"`
	Batch  string `json:"access_evaluations_endpoint"` // optional
}

// locate reads the server's metadata, until that has once succeeded.
func (c *Client) locate(ctx context.Context) (*endpoints, error) {
	if at := c.endpoints.Load(); at != nil {
		return at, nil
	}
	origin := c.options.URL.Scheme + "://" + c.options.URL.Host
	metadata, err := c.exchange(ctx, http.MethodGet, origin+"/.well-known/authzen-configuration"+c.options.URL.EscapedPath(), nil)
	if err != nil {
		return nil, err
	}
	var at endpoints
	switch {
	case json.Unmarshal(metadata, &at) != nil:
		return nil, errors.New("the metadata is malformed")
	case strings.TrimSuffix(at.Server, "/") != c.Version():
		return nil, fmt.Errorf("the metadata is for %.200q", at.Server)
	// Questions and the token go only where the operator sent them.
	case !strings.HasPrefix(at.Single, origin+"/"), at.Batch != "" && !strings.HasPrefix(at.Batch, origin+"/"):
		return nil, fmt.Errorf("an endpoint is missing, or is not on %s", origin)
	}
	c.endpoints.Store(&at)
	return &at, nil
}
