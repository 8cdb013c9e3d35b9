package adapter

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net/http"
	"reflect"
	"strings"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/call"
	"github.com/qifeng-gateway/qifeng/internal/callers"
	"github.com/qifeng-gateway/qifeng/internal/mcp"
)

const (
	headerSession = "Mcp-Session-Id"
	// maxToolPages bounds the search for a tool's schema, and maxMarkedTools what is remembered of it.
	maxToolPages   = 1000
	maxMarkedTools = 4096
)

// errCancelled is the cause when an agent gives a request up. Its stream then just ends.
var errCancelled = errors.New("the agent cancelled the request")

// A translation is one message of an older MCP client. It goes through the
// adapter as a modern client's would, so every check applies to it.
type translation struct {
	*exchange
	message *mcp.Legacy
}

// A legacyCall names a request in flight. A session is only that: a name under which to cancel.
type legacyCall struct {
	caller      *callers.Caller
	session, id string
}

// A toolName is a tool on a route.
type toolName struct{ route, tool string }

func (x *exchange) translateMCP(r call.Request) (*http.Response, error) {
	if message := mcp.ReadLegacy(r); message != nil {
		return (&translation{x, message}).answer()
	}
	return nil, nil
}

func (t *translation) answer() (*http.Response, error) {
	if t.message.ID() == nil {
		if running, found := t.legacyCalls.Load(t.named(t.message.Cancels())); found {
			running.(*exchange).cancel(errCancelled)
		}
		return t.whole(http.StatusAccepted, nil, nil), nil
	}
	if own := t.message.OwnAnswer(); own != nil {
		return t.whole(http.StatusOK, map[string]string{"content-type": "application/json"}, own), nil
	}
	if name := t.named(t.message.ID()); name.session != "" {
		t.legacyCalls.Store(name, t.exchange)
		context.AfterFunc(t.ctx, func() { t.legacyCalls.CompareAndDelete(name, t.exchange) })
	}
	response, body, err := t.sendMirrored()
	switch {
	case errors.Is(err, errCancelled): // it gets no response
		return t.whole(http.StatusOK, map[string]string{"content-type": sse.MediaType}, nil), nil
	case err != nil:
		return nil, err
	case response.ContentLength < 0:
		stream := response.Body.(*nativeStream)
		stream.translate = t.message.Translate
		context.AfterFunc(stream.ctx, func() { t.cancel(nil) })
	default:
		response = t.translateWhole(response, body)
	}
	if response.Request = t.request; t.message.Initialises() && response.StatusCode == http.StatusOK {
		response.Header.Set(headerSession, rand.Text())
	}
	return response, nil
}

func (t *translation) named(id []byte) legacyCall {
	return legacyCall{t.caller, t.request.Header.Get(headerSession), string(id)}
}

// translateWhole gives an error status 200, unless it is a challenge. Older clients
// take any other for a fault of the transport, and 404 for a lost session.
func (t *translation) translateWhole(modern *http.Response, body []byte) *http.Response {
	status := modern.StatusCode
	if mcp.Answers(body, t.message.ID()) && modern.Header.Get("Www-Authenticate") == "" {
		status = http.StatusOK
	}
	response := t.whole(status, nil, t.message.Translate(body))
	response.Header = modern.Header
	return response
}

// sendMirrored adds the Mcp-Param-* headers, of which an older client knows nothing.
// A request that is refused for them has not run, so it is sent again with the tool's present ones.
func (t *translation) sendMirrored() (*http.Response, []byte, error) {
	name := toolName{t.route.Path, t.message.Tool()}
	known, _ := t.mirrors.Get(name)
	response, body, err := t.send(t.message, known)
	if err != nil || name.tool == "" || !mcp.RefusesHeaders(body) {
		return response, body, err
	}
	present, err := t.lookUpMirrors(name.tool)
	if err != nil || reflect.DeepEqual(known, present) {
		return response, body, err
	}
	t.mirrors.Add(name, present)
	return t.send(t.message, present)
}

func (t *translation) lookUpMirrors(tool string) (mirrors mcp.Mirrors, _ error) {
	var cursor []byte
	for page := 0; page == 0 || cursor != nil && page < maxToolPages; page++ {
		response, body, err := t.send(t.message.ListTools(cursor), nil)
		if err != nil {
			return nil, err
		}
		for events := sse.NewReader(response.Body, envelope.MaxBody); err == nil && response.ContentLength < 0; {
			var event sse.Event
			if event, err = events.Next(); err == nil {
				body = bytes.Clone(event.Data) // the response comes last
			}
		}
		_ = response.Body.Close()
		mirrors, cursor = mcp.FindMirrors(body, tool)
	}
	return mirrors, nil
}

// send makes the modern request. It returns the body of an answer that is whole.
func (t *translation) send(message *mcp.Legacy, mirrors mcp.Mirrors) (*http.Response, []byte, error) {
	header, body := message.Request(mirrors)
	request := t.request.Clone(t.ctx)
	request.Body = io.NopCloser(bytes.NewReader(body))
	for name := range request.Header {
		if strings.HasPrefix(strings.ToLower(name), "mcp-") {
			delete(request.Header, name)
		}
	}
	for name, value := range header {
		request.Header.Set(name, value)
	}
	response, err := t.RoundTrip(request)
	if err != nil || response.ContentLength < 0 {
		return response, nil, err
	}
	body, err = io.ReadAll(response.Body)
	return response, body, err
}
