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
	maxListed     = 2_000_000
	maxEmptyPages = 100 // in a row
	pageTimeout   = 30 * time.Second
)

// EachOffered lists a server's tools under the gateway's own identity.
//
// MCP takes an empty cursor for one like any other, but some servers mean the end by it, and then refuse
// it or start again. So the list also ends at a cursor that was followed before, or at a page without news.
func EachOffered(ctx context.Context, client *upstream.Client, visit func(name string, definition []byte)) error {
	var cursor *string
	names, followed := map[string]bool{}, map[string]bool{}
	for empty := 0; empty < maxEmptyPages && len(names) < maxListed; {
		page, err := fetchPage(ctx, client, cursor)
		if errors.Is(err, errBadCursor) && cursor != nil && *cursor == "" {
			return nil
		} else if err != nil {
			return fmt.Errorf("listing the tools of %s: %w", client.Route.Path, err)
		}
		known := len(names)
		for _, definition := range page.Tools {
			name := string(jsonscan.Text(jsonscan.Get(definition, "name")))
			names[name] = true
			visit(name, definition)
		}
		if cursor = page.NextCursor; cursor == nil || followed[*cursor] || len(page.Tools) > 0 && len(names) == known {
			return nil
		}
		if followed[*cursor], empty = true, empty+1; len(page.Tools) > 0 {
			empty = 0
		}
	}
	return fmt.Errorf("the list of the tools of %s does not end", client.Route.Path)
}

var errBadCursor = errors.New("the upstream refused the parameters, with code -32602")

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
	if code := jsonscan.Get(answer, "error", "code"); string(code) == "-32602" {
		return p, errBadCursor
	} else if status != http.StatusOK || code != nil {
		return p, fmt.Errorf("the upstream refused, with status %d and code %.12q", status, code)
	}
	if json.Unmarshal(jsonscan.Get(answer, "result"), &p) != nil || p.Tools == nil {
		return p, errors.New("the answer is not a page of tools")
	}
	return p, nil
}
