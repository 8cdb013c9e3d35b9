package catalogue

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
)

const (
	maxListed     = 2_000_000
	maxEmptyPages = 100 // in a row
	pageTimeout   = 30 * time.Second
)

// EachOffered lists a server's definitions under the gateway's own identity.
//
// MCP takes an empty cursor for one like any other, but some servers mean the end by it, and then refuse
// it or start again. So the list also ends at a cursor that was followed before, or at a page without news.
func EachOffered(ctx context.Context, client *upstream.Client, kind Kind, visit func(name string, definition []byte)) error {
	var cursor *string
	names, followed := map[string]bool{}, map[string]bool{}
	for empty := 0; empty < maxEmptyPages && len(names) < maxListed; {
		page, err := fetchPage(ctx, client, kind, cursor)
		if errors.Is(err, errBadCursor) && cursor != nil && *cursor == "" {
			return nil
		} else if err != nil && cursor == nil && kind != Tools && hasNone(ctx, client, kind, err) {
			return nil
		} else if err != nil {
			return fmt.Errorf("listing the %ss of %s: %w", kind, client.Route.Path, err)
		}
		known := len(names)
		for _, definition := range page.items {
			name := string(jsonscan.Text(jsonscan.Get(definition, kind.list().Key)))
			names[name] = true
			visit(name, definition)
		}
		if cursor = page.next; cursor == nil || followed[*cursor] || len(page.items) > 0 && len(names) == known {
			return nil
		}
		if followed[*cursor], empty = true, empty+1; len(page.items) > 0 {
			empty = 0
		}
	}
	return fmt.Errorf("the list of the %ss of %s does not end", kind, client.Route.Path)
}

// hasNone reports whether a list was refused because the server has nothing of the kind.
func hasNone(ctx context.Context, client *upstream.Client, kind Kind, refusal error) bool {
	if errors.Is(refusal, errNoMethod) {
		return true
	}
	discovery, err := discover(ctx, client)
	return err == nil && kind.list().Disclaimed(discovery)
}

var (
	errNoMethod  = errors.New("the upstream lacks the method, by code -32601")
	errBadCursor = errors.New("the upstream refused the parameters, with code -32602")
)

type page struct {
	items []json.RawMessage
	next  *string
}

func fetchPage(ctx context.Context, client *upstream.Client, kind Kind, cursor *string) (p page, _ error) {
	header, body := mcp.ListRequest(aboutKind[kind].method, cursor)
	result, err := ask(ctx, client, header, body)
	if err != nil {
		return p, err
	}
	next := jsonscan.Get(result, "nextCursor")
	if json.Unmarshal(kind.list().In(result), &p.items) != nil || p.items == nil && kind == Tools || next != nil && json.Unmarshal(next, &p.next) != nil {
		return p, fmt.Errorf("the answer is not a page of %ss", kind)
	}
	return p, nil
}

func discover(ctx context.Context, client *upstream.Client) (result []byte, _ error) {
	header, body := mcp.DiscoverRequest()
	return ask(ctx, client, header, body)
}

func ask(ctx context.Context, client *upstream.Client, header map[string]string, body []byte) (result []byte, _ error) {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	response, err := client.Follow(ctx, ownRequest(client, header, body), time.Now().Add(pageTimeout))
	if err != nil {
		return nil, err
	}
	answer, err := response.Answer()
	switch code := jsonscan.Get(answer, "error", "code"); {
	case err != nil:
		return nil, err
	case string(code) == "-32601":
		return nil, errNoMethod
	case string(code) == "-32602":
		return nil, errBadCursor
	case response.Status != http.StatusOK || code != nil:
		return nil, fmt.Errorf("the upstream refused, with status %d and code %.12q", response.Status, code)
	}
	return jsonscan.Get(answer, "result"), nil
}

func ownRequest(client *upstream.Client, header map[string]string, body []byte) *upstream.Request {
	return &upstream.Request{Method: http.MethodPost, Target: client.Route.Upstream.EscapedPath(), Header: header, Body: body}
}
