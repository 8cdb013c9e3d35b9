package adapter

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/emmansun/gmsm/sm3"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
)

// errCancelled is the cause when an agent gives a request up. Its stream then just ends.
var errCancelled = errors.New("the agent cancelled the request")

// olderClients is what the adapter holds for MCP clients of older revisions.
type olderClients struct {
	mirrors   *lru.Cache[toolName, mcp.Mirrors]
	sessions  sync.Map // from a caller's name to its sessions, so that none crowds out another's
	calls     sync.Map // from a messageName to its *exchange
	questions sync.Map // from a messageName to the chan mcp.Inbound that takes the reply
}

// A sessionName is good only for the local caller that uses it.
type sessionName struct {
	caller    string
	route, id string
}

// A messageName is a request in flight, in either direction.
type messageName struct {
	sessionName
	id string
}

// A translation is one request of an older MCP client. It goes through the
// adapter as a modern client's would, so every check applies to it.
type translation struct {
	*exchange
	message *mcp.Legacy
}

func (x *exchange) translateMCP(r call.Request) (*http.Response, error) {
	message, fault := mcp.ReadLegacy(r)
	if fault != nil {
		if message != nil {
			x.operation.RPCID = message.ID()
		}
		return nil, faultError{fault}
	} else if message == nil {
		return nil, nil
	}
	x.translateFrom(&origin{version: message.Session.Revision, asked: x.askedIf(message.Initialises(), r)})
	switch t := (&translation{x, message}); {
	case t.sessionEnded():
		return nil, ownFault(http.StatusNotFound, "session_ended", "the client has ended this session; begin another with initialize")
	case r.Method == http.MethodGet:
		return t.openNews()
	case r.Method == http.MethodDelete:
		t.endSession()
		return t.whole(http.StatusOK, nil, nil), nil
	case message.Batch != nil:
		return t.serveBatch(), nil
	case message.ID() == nil:
		t.take()
		return t.whole(http.StatusAccepted, nil, nil), nil
	default:
		return t.answer()
	}
}

func (t *translation) sessionName() sessionName {
	return sessionName{t.callerName(), t.route.Path, t.message.Session.ID}
}

func (t *translation) named(id []byte) messageName { return messageName{t.sessionName(), string(id)} }

// take acts on a message that gets no response.
func (t *translation) take() {
	if reply := t.message.Reply; reply != nil {
		if waiting, found := t.older.questions.LoadAndDelete(t.named(reply.ID)); found {
			waiting.(chan mcp.Inbound) <- *reply
		}
	} else if running, found := t.older.calls.Load(t.named(t.message.Cancels())); found {
		running.(*exchange).cancel(errCancelled)
	}
}

// answer serves a request.
func (t *translation) answer() (*http.Response, error) {
	switch t.message.Method() {
	case mcp.Ping:
		return t.conclude(nil), nil
	case mcp.SetLevel:
		return t.conclude(t.setLogLevel()), nil
	case mcp.Subscribe, mcp.Unsubscribe:
		return t.changeSubscription()
	}
	if fault := t.message.Check(); fault != nil {
		return t.conclude(fault), nil
	}
	if t.message.Session.ID != "" {
		name := t.named(t.message.ID())
		t.older.calls.Store(name, t.exchange)
		context.AfterFunc(t.ctx, func() { t.older.calls.CompareAndDelete(name, t.exchange) })
	}
	response, err := t.relay()
	if errors.Is(err, errCancelled) { // it gets no response
		return t.whole(http.StatusOK, map[string]string{"content-type": sse.MediaType}, nil), nil
	}
	return response, err
}

// conclude answers a request that the adapter serves itself: with an empty result, unless there is a fault.
func (t *translation) conclude(fault *call.Fault) *http.Response {
	response := mcp.Respond(t.message.ID(), []byte("{}"))
	if fault != nil {
		response = mcp.Refuse(t.message.ID(), fault)
	}
	return t.whole(http.StatusOK, map[string]string{"content-type": "application/json"}, response)
}

// inPlaceOf gives an error status 200, unless it is a challenge. Older clients
// take any other for a fault of the transport, and 404 for a lost session.
func (t *translation) inPlaceOf(modern *reply, body []byte) *http.Response {
	status := modern.StatusCode
	if mcp.Answers(body, t.message.ID()) && modern.Header.Get("Www-Authenticate") == "" {
		status = http.StatusOK
	}
	response := t.whole(status, nil, body)
	response.Header = modern.Header
	response.Header.Set("Content-Type", cmp.Or(strings.Replace(modern.Header.Get("Content-Type"), sse.MediaType, "application/json", 1), "application/json"))
	return response
}

// serveBatch takes the messages one after another, as the client could have sent them, and streams what they bring.
func (t *translation) serveBatch() *http.Response {
	serve := func(out *madeStream) error {
		for i, message := range t.message.Batch {
			if message[0] == '[' {
				message = []byte("null") // to be refused like any other value
			}
			got, err := t.post(t.ctx, t.subrequest(i, message))
			if err == nil {
				err = got.each(out, func(m mcp.Inbound) ([]byte, bool) { return m.Data, true })
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	if slices.ContainsFunc(t.message.Batch, func(message []byte) bool { return message[0] != '{' || mcp.ReadInbound(message).Asks() }) {
		return t.makeStream(http.Header{}, serve)
	}
	_ = serve(nil) // these get no response
	return t.whole(http.StatusAccepted, nil, nil)
}

// subrequest returns the nth of the requests that the agent's one leads to. Each needs an idempotency key of its own.
func (t *translation) subrequest(n int, body []byte) *http.Request {
	request := t.request.Clone(t.ctx)
	request.Method, request.Body = http.MethodPost, io.NopCloser(bytes.NewReader(body))
	if key := request.Header.Get(headerIdempotencyKey); key != "" && n > 0 {
		request.Header.Set(headerIdempotencyKey, fmt.Sprintf("%x", sm3.Sum(fmt.Appendln(nil, key, len(t.message.Batch), n))))
	}
	return request
}

// send makes the modern request for a round of a call, which lasts while ctx does.
func (t *translation) send(ctx context.Context, message *mcp.Legacy, mirrors mcp.Mirrors, round int) (*reply, error) {
	header, body := message.Request(mirrors, t.logLevel())
	request := t.subrequest(round, body)
	maps.DeleteFunc(request.Header, func(name string, _ []string) bool {
		name = strings.ToLower(name)
		return strings.HasPrefix(name, "mcp-") || name == "last-event-id"
	})
	for name, value := range header {
		request.Header.Set(name, value)
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "application/json, "+sse.MediaType)
	return t.post(ctx, request)
}
