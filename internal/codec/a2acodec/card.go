package a2acodec

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/content/cards"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
)

func cardAt(folder string) string { return folder + call.CardPath[1:] }

// A sighting is what one place answers when it is asked for a card.
type sighting struct {
	response *upstream.Response // read whole, unless there is an error
	err      error
	// interfaces are those of the card. What names none is no card.
	interfaces []a2a.Interface
	// hidden says that there may be a card, which the server did not show.
	hidden bool
}

func (c *Codec) look(ctx context.Context, request *upstream.Request, deadline time.Time) sighting {
	response, err := c.client.Send(ctx, request, deadline)
	var body []byte
	if err == nil {
		body, err = load(response)
	}
	if err != nil {
		return sighting{err: err, hidden: !errors.Is(err, errStreamed) && !errors.As(err, new(*upstream.Unservable))} // as for a redirect
	}
	found := sighting{response: response, hidden: isRefusal(response.Status) || response.Status >= http.StatusInternalServerError}
	if card, err := a2a.ReadCard(body); err == nil && response.Status == http.StatusOK {
		found.interfaces = card.Interfaces()
	}
	return found
}

var errStreamed = errors.New("the upstream streamed an answer that the protocol gives whole")

// load waits for no stream, which is no agent's answer to an inquiry, and may never end.
func load(response *upstream.Response) ([]byte, error) {
	if response.IsStream() {
		response.Close()
		return nil, errStreamed
	}
	return response.Load(cards.MaxSize)
}

// isRefusal is true of the statuses that are about who asks, or how often.
func isRefusal(status int) bool {
	return status == http.StatusUnauthorized || status == http.StatusForbidden || status == http.StatusTooManyRequests
}

// findCard answers a request for a public card. Where that has none of this agent's, it takes the nearest one at or
// above the upstream's path. A card further up may be another agent's, so it must name that path, or root_card must be set.
func (c *Codec) findCard(ctx context.Context, request *upstream.Request, deadline time.Time) sighting {
	asked, _, _ := strings.Cut(request.Target, "?")
	first := c.look(ctx, request, deadline)
	switch {
	case errors.Is(first.err, upstream.ErrNotSent), first.err == nil && first.response.Status == http.StatusNotModified:
		return first
	case first.interfaces != nil && (asked == cardAt(c.base) || c.isNamedBy(first.interfaces)):
		return first
	}
	for folder := c.base; folder != ""; folder = folder[:strings.LastIndex(folder[:len(folder)-1], "/")+1] {
		found := first
		if cardAt(folder) != asked {
			found = c.look(ctx, inquiry(request, cardAt(folder)), deadline)
		}
		if found.interfaces != nil && (folder == c.base || c.client.Route.RootCard || c.isNamedBy(found.interfaces)) {
			return found
		}
		first.hidden = first.hidden || found.hidden
	}
	return first
}

func (c *Codec) isNamedBy(interfaces []a2a.Interface) bool {
	return slices.ContainsFunc(interfaces, func(i a2a.Interface) bool {
		path, ok := i.Path()
		return ok && strings.HasPrefix(asFolder(path), c.base)
	})
}

func asFolder(path string) string { return strings.TrimSuffix(path, "/") + "/" }

// decidingCard is the pinned one where there are pins, so that a changed card cannot move calls.
func (c *Codec) decidingCard(ctx context.Context, cause *upstream.Request, deadline time.Time) sighting {
	if c.rules.CardFile == "" {
		return c.findCard(ctx, inquiry(cause, cardAt(c.base)), deadline)
	}
	pins, err := cards.ReadFor(c.client.Route, c.rules.CardFile)
	return sighting{err: err, hidden: err != nil, interfaces: pins[cardAt(c.client.Route.Path)].Interfaces()}
}
