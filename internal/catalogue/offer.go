package catalogue

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/jsonscan"
	"github.com/qifeng-gateway/qifeng/internal/mcp"
	"github.com/qifeng-gateway/qifeng/internal/upstream"
)

const (
	// maxListed bounds a list's tools and pages together.
	maxListed   = 2_000_000
	pageTimeout = 30 * time.Second
)

// EachOffered lists a server's tools under the gateway's own identity.
func EachOffered(ctx context.Context, client *upstream.Client, visit func(name string, definition []byte)) error {
	var cursor *string
	for listed := 0; listed < maxListed; listed++ {
		page, err := fetchPage(ctx, client, cursor)
		if err != nil {
			return fmt.Errorf("listing the tools of %s: %w", client.Route.Path, err)
		}
		for _, definition := range page.Tools {
			visit(string(jsonscan.Text(jsonscan.Get(definition, "name"))), definition)
		}
		if page.NextCursor == nil {
			return nil
		} else if cursor != nil && *cursor == *page.NextCursor {
			break
		}
		cursor, listed = page.NextCursor, listed+len(page.Tools)
	}
	return fmt.Errorf("the list of the tools of %s does not end", client.Route.Path)
}

type page struct {
	Tools      []json.RawMessage `json:"tools"`
	NextCursor *string           `json:"nextCursor"`
}

func fetchPage(ctx context.Context, client *upstream.Client, cursor *string) (p page, _ error) {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	header, body := mcp.ListToolsRequest(cursor)
	status, answer, err := client.Ask(ctx, &upstream.Request{Method: http.MethodPost, Target: client.Route.Upstream.EscapedPath(), Header: header, Body: body})
	if err != nil {
		return p, err
	}
	if code := jsonscan.Get(answer, "error", "code"); status != http.StatusOK || code != nil {
		return p, fmt.Errorf("the upstream refused, with status %d and code %.12q", status, code)
	}
	if json.Unmarshal(jsonscan.Get(answer, "result"), &p) != nil || p.Tools == nil {
		return p, errors.New("the answer is not a page of tools")
	}
	return p, nil
}
