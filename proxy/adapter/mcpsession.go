package adapter

import (
	"bytes"
	"context"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/retry"
)

const (
	// maxSessions bounds those of one caller of which the adapter remembers a log level, subscriptions, or the end.
	maxSessions = 16384
	// maxSubscriptions is the most resources in one session.
	maxSubscriptions = 1000
	// relistenPause keeps a server that ends each subscription at once from being asked without rest.
	relistenPause = time.Second
)

// A session is what an older client has set, where a newer one would say it with each request.
type session struct {
	logLevel atomic.Pointer[string]
	ended    atomic.Bool
	weight   atomic.Int64 // of its resources

	mu        sync.Mutex // held while a subscription is being replaced
	resources []string
	news      *newsStream // nil unless the client has its GET open
}

type sessions = lru.Cache[sessionName, *session]

func (t *translation) sessions() *sessions {
	own, found := t.older.sessions.Load(t.callerName())
	if !found {
		fresh, _ := lru.New[sessionName, *session](maxSessions) // which fails only for a size below 1
		own, _ = t.older.sessions.LoadOrStore(t.callerName(), fresh)
	}
	return own.(*sessions)
}

func (t *translation) session() *session {
	fresh := new(session)
	if known, found, _ := t.sessions().PeekOrAdd(t.sessionName(), fresh); found {
		return known
	}
	return fresh
}

func (t *translation) logLevel() string {
	if s, found := t.sessions().Get(t.sessionName()); found && s.logLevel.Load() != nil {
		return *s.logLevel.Load()
	}
	return ""
}

var faultNoSession = call.BadRequest("this needs the %s that came with the answer to initialize", mcp.SessionHeader)

func (t *translation) setLogLevel() *call.Fault {
	level, fault := t.message.LogLevel()
	if t.message.Session.ID == "" {
		return faultNoSession
	} else if fault == nil {
		t.session().logLevel.Store(&level)
	}
	return fault
}

func (t *translation) sessionEnded() bool {
	s, found := t.sessions().Peek(t.sessionName())
	return found && s.ended.Load()
}

func (t *translation) endSession() {
	s := t.session()
	s.ended.Store(true)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.news != nil {
		s.news.cancel(errCancelled)
	}
}

// A newsStream is a client's GET. It is fed by one subscriptions/listen at a time, made under the GET's own credentials.
type newsStream struct {
	*translation
	out  *madeStream
	stop context.CancelFunc // ends the current subscription
}

// openNews says that there is no such stream unless the server has news, and the caller may listen to it.
func (t *translation) openNews() (*http.Response, error) {
	none := t.whole(http.StatusMethodNotAllowed, map[string]string{"allow": "POST, DELETE"}, nil)
	if promised := t.message.Session; len(promised.Lists) == 0 && !promised.Subscribes {
		return none, nil
	}
	s := t.session()
	s.mu.Lock()
	defer s.mu.Unlock()
	n := &newsStream{translation: t, stop: func() {}}
	response := t.makeStream(http.Header{}, func(*madeStream) error {
		<-t.ctx.Done()
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.news == n {
			s.news = nil
		}
		return nil // the client opens another
	})
	n.out = response.Body.(*madeStream)
	switch refusal, err := n.follow(s, s.resources, ""); {
	case err != nil:
		return nil, err
	case refusal == nil:
	case refusal.StatusCode >= http.StatusInternalServerError, refusal.StatusCode == http.StatusTooManyRequests, refusal.StatusCode == http.StatusUnauthorized:
		return t.inPlaceOf(refusal, refusal.whole), nil
	default:
		return none, nil
	}
	if s.news != nil {
		s.news.cancel(errCancelled)
	}
	s.news = n
	return response, nil
}

// listen returns a subscription that has been acknowledged, with the needed resource if there is one, or else its refusal.
func (t *translation) listen(ctx context.Context, resources []string, needed string) (got *reply, acknowledged bool, err error) {
	if got, err = t.send(ctx, t.message.Listen(resources), nil, 0); err != nil {
		return nil, false, err
	}
	err = got.each(nil, func(first mcp.Inbound) ([]byte, bool) {
		if acknowledged = first.Acknowledges(needed); !acknowledged {
			got.whole = bytes.Clone(first.Data)
		}
		return nil, false
	})
	return got, acknowledged, err
}

// follow replaces the subscription, and leaves no gap between the two. It needs s.mu.
func (n *newsStream) follow(s *session, resources []string, needed string) (refusal *reply, _ error) {
	ctx, stop := context.WithCancel(n.ctx)
	got, acknowledged, err := n.listen(ctx, resources, needed)
	if !acknowledged {
		stop()
		return got, err
	}
	n.stop()
	n.stop = stop
	go func() {
		graceful := false
		_ = got.each(n.out, func(m mcp.Inbound) ([]byte, bool) {
			if graceful = m.Method == "" && mcp.HasResult(m.Data); m.Method == "" {
				return nil, true
			}
			return m.ForSubscription(nil), true
		})
		n.renew(ctx, s, graceful)
	}()
	return nil, nil
}

// renew follows a subscription's end, unless it was replaced. After any but a graceful one, the client's stream ends too.
func (n *newsStream) renew(ctx context.Context, s *session, graceful bool) {
	if graceful {
		(&retry.Backoff{First: relistenPause, Last: relistenPause}).Wait(ctx)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if ctx.Err() != nil {
		return
	} else if graceful {
		if refusal, err := n.follow(s, s.resources, ""); refusal == nil && err == nil {
			for _, missed := range n.message.Session.ListsChanged() {
				_ = n.out.send(missed) // it fails only once the stream has ended
			}
			return
		}
	}
	n.cancel(errCancelled)
}

// changeSubscription has the gateway decide on a new resource at once, even if there is no stream yet to bring its news.
func (t *translation) changeSubscription() (*http.Response, error) {
	uri, adds := t.message.Text("uri"), t.message.Method() == mcp.Subscribe
	if !t.message.Session.Subscribes {
		return t.conclude(call.Faultf(http.StatusNotFound, call.CodeUnknownOperation, "the server of this session has no subscriptions")), nil
	}
	s := t.session()
	s.mu.Lock()
	defer s.mu.Unlock()
	resources, needed := slices.DeleteFunc(slices.Clone(s.resources), func(other string) bool { return other == uri }), ""
	if adds {
		resources, needed = append(resources, uri), uri
	}
	var refusal *reply
	var err error
	switch acknowledged := false; {
	case len(resources) > maxSubscriptions:
		return t.conclude(call.BadRequest("a session may subscribe to at most %d resources", maxSubscriptions)), nil
	case s.news != nil:
		refusal, err = s.news.follow(s, resources, needed)
	case adds:
		if refusal, acknowledged, err = t.listen(t.ctx, []string{uri}, uri); acknowledged {
			refusal = nil
		}
	}
	switch {
	case err != nil:
		return nil, ownFault(http.StatusBadGateway, codeUnreachable, "the subscription could not be changed")
	case refusal == nil:
		s.resources = resources
		t.weigh(s)
		return t.conclude(nil), nil
	case mcp.ReadInbound(refusal.whole).Method == "" && !mcp.HasResult(refusal.whole):
		return t.inPlaceOf(refusal, mcp.Readdress(refusal.whole, t.message.ID())), nil
	}
	return t.conclude(call.Faultf(http.StatusBadRequest, mcp.CodeBadArguments, "the server will not tell of changes to this resource")), nil
}
