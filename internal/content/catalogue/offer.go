package catalogue

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
)

const (
	maxEmptyPages = 100 // in a row
	pageTimeout   = 30 * time.Second
)

// A listLimit bounds one list of one server's.
type listLimit struct {
	definitions, bytes int
	page, whole        time.Duration
}

// A gathered server shares the gateway with many, and so has less.
var (
	aloneLimit    = listLimit{2_000_000, math.MaxInt, pageTimeout, 24 * time.Hour}
	gatheredLimit = listLimit{50_000, 64 << 20, 10 * time.Second, time.Minute}
)

var errTooLong = errors.New("does not end, or is too long")

// EachOffered lists a server's definitions under the gateway's own identity. The names have its prefix, and the definitions do not.
func EachOffered(ctx context.Context, client *upstream.Client, kind Kind, visit func(name string, definition []byte)) error {
	_, err := lister{client: client, kind: kind, judge: func(definitions [][]byte) (offers []offer) {
		for _, definition := range definitions {
			name := client.Route.Server.Prefix + kind.nameIn(definition)
			offers = append(offers, offer{name: name})
			visit(name, bytes.Clone(definition))
		}
		return offers
	}}.list(ctx)
	return err
}

// An offer is what is kept of a definition in a list.
type offer struct {
	name    string
	text    *text // its pin's, its own, or nil
	differs bool  // from its pin
}

// A page is what is kept of one answer.
type page struct {
	print  fingerprint
	size   int
	offers []offer
	next   *string
}

// A lister fetches one list, and judges the pages that are not known already.
type lister struct {
	client *upstream.Client
	kind   Kind
	judge  func(definitions [][]byte) []offer // which must keep none of their bytes
	known  map[fingerprint]*page
}

// list returns the pages that came, even with an error.
//
// MCP takes an empty cursor for one like any other, but some servers mean the end by it, and then refuse
// it or start again. So the list also ends at a cursor that was followed before, or at a page without news.
func (l lister) list(ctx context.Context) (pages []*page, _ error) {
	route, limit := l.client.Route, aloneLimit
	if route.Server.Name != "" {
		limit = gatheredLimit
	}
	ctx, cancel := context.WithTimeout(ctx, limit.whole)
	defer cancel()
	var cursor *string
	expected := 0
	for _, p := range l.known {
		expected += len(p.offers)
	}
	names, followed := make(map[string]bool, expected), map[string]bool{}
	for empty, size := 0, 0; empty < maxEmptyPages; {
		p, err := l.fetch(ctx, cursor, limit.page)
		if errors.Is(err, errBadCursor) && cursor != nil && *cursor == "" {
			return pages, nil
		} else if err != nil && cursor == nil && (l.kind != Tools || limit == gatheredLimit) && hasNone(ctx, l.client, l.kind, err) {
			return nil, nil
		} else if err != nil {
			return pages, fmt.Errorf("listing the %ss of %s: %w", l.kind, route.Path, err)
		}
		known := len(names)
		for _, o := range p.offers {
			names[o.name] = true
		}
		if pages, size = append(pages, p), size+p.size; len(names) > limit.definitions || size > limit.bytes {
			break
		}
		if cursor = p.next; cursor == nil || followed[*cursor] || len(p.offers) > 0 && len(names) == known {
			return pages, nil
		}
		if followed[*cursor], empty = true, empty+1; len(p.offers) > 0 {
			empty = 0
		}
	}
	return pages, fmt.Errorf("the list of the %ss of %s %w", l.kind, route.Path, errTooLong)
}

// rooms take pages and pin files while they are read. As garbage, those would have a large catalogue's heap collected again and again.
var rooms = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func (l lister) fetch(ctx context.Context, cursor *string, timeout time.Duration) (*page, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	header, body := mcp.ListRequest(aboutKind[l.kind].method, cursor)
	room := rooms.Get().(*bytes.Buffer)
	defer rooms.Put(room)
	status, answer, err := ask(ctx, l.client, header, body, room)
	if err != nil {
		return nil, err
	}
	p := &page{print: sha256.Sum256(answer), size: len(answer)}
	if same := l.known[p.print]; same != nil && status == http.StatusOK {
		return same, nil
	}
	result, err := resultOf(status, answer)
	if err != nil {
		return nil, err
	}
	list, next := jsontext.Value(l.kind.list().In(result)), jsonscan.Get(result, "nextCursor")
	isList := list.Kind() == '[' || list.Kind() == 'n' && l.kind != Tools
	if !isList || !list.IsValid(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)) || next != nil && json.Unmarshal(next, &p.next) != nil {
		return nil, fmt.Errorf("the answer is not a page of %ss", l.kind)
	}
	p.offers = l.judge(slices.Collect(jsonscan.Elements(list)))
	return p, nil
}

// hasNone reports whether a list was refused because the server has nothing of the kind.
func hasNone(ctx context.Context, client *upstream.Client, kind Kind, refusal error) bool {
	silent := errors.Is(refusal, os.ErrDeadlineExceeded) || errors.Is(refusal, context.DeadlineExceeded)
	if errors.Is(refusal, errNoMethod) {
		return true
	} else if errors.Is(refusal, upstream.ErrNotSent) || silent && kind == Tools { // it is down, and is hidden without a second wait
		return false
	}
	discovery, err := discover(ctx, client)
	return err == nil && kind.list().Disclaimed(discovery)
}

var (
	errNoMethod  = errors.New("the upstream lacks the method, by code -32601")
	errBadCursor = errors.New("the upstream refused the parameters, with code -32602")
)

func discover(ctx context.Context, client *upstream.Client) (result []byte, _ error) {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	header, body := mcp.DiscoverRequest()
	status, answer, err := ask(ctx, client, header, body, nil)
	if err != nil {
		return nil, err
	}
	return resultOf(status, answer)
}

// ask takes a ctx with a deadline. room may be nil.
func ask(ctx context.Context, client *upstream.Client, header map[string]string, body []byte, room *bytes.Buffer) (status int, answer []byte, _ error) {
	deadline, _ := ctx.Deadline()
	response, err := client.Follow(ctx, ownRequest(client, header, body), deadline)
	if err != nil {
		return 0, nil, err
	}
	answer, err = response.AnswerIn(room)
	return response.Status, answer, err
}

func resultOf(status int, answer []byte) ([]byte, error) {
	switch code := jsonscan.Get(answer, "error", "code"); {
	case string(code) == "-32601":
		return nil, errNoMethod
	case string(code) == "-32602":
		return nil, errBadCursor
	case status != http.StatusOK || code != nil:
		return nil, fmt.Errorf("the upstream refused, with status %d and code %.12q", status, code)
	}
	return jsonscan.Get(answer, "result"), nil
}

func ownRequest(client *upstream.Client, header map[string]string, body []byte) *upstream.Request {
	return &upstream.Request{Method: http.MethodPost, Target: client.Route.Upstream.EscapedPath(), Header: header, Body: body}
}
