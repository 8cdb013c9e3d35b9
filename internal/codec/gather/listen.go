package gather

import (
	"context"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/internal/transport/sock"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
)

const (
	// acknowledgement is how long a server may keep a subscription from beginning.
	acknowledgement = 5 * time.Second
	// maxBehind is how many bytes of news may wait before the servers' streams are left unread.
	maxBehind = 64 << 10
)

// listeners are a route's subscriptions. They outlast a reload.
type listeners struct {
	sync.Mutex
	all map[*listener]bool
}

// Announce tells the subscribers that a list, such as "tools", has changed. So none of them needs a stream from every server.
func (c *Codec) Announce(list string) {
	c.listeners.Lock()
	defer c.listeners.Unlock()
	for l := range c.listeners.all {
		if slices.Contains(l.lists, list) {
			l.outdate(list)
		}
	}
}

// A listener is a subscription: the changes to lists, merged with a stream from each server that has one of its tasks.
// It implements upstream.Body.
type listener struct {
	ctx    context.Context
	cancel context.CancelFunc
	id     []byte
	lists  []string

	came  chan struct{} // has room for one
	room  chan struct{} // likewise
	waker atomic.Pointer[sock.Waker]

	mu       sync.Mutex
	unread   []byte
	outdated []string // each once, however far behind the caller is
	over     bool
}

func (c *Codec) listen(ctx context.Context, request *upstream.Request, named mcp.Named, deadline time.Time) (*upstream.Response, error) {
	lists, tasks := named.Listens()
	l := &listener{id: slices.Clone(named.ID), came: make(chan struct{}, 1), room: make(chan struct{}, 1)}
	l.lists = slices.DeleteFunc(lists, func(list string) bool { return list == "resources" })
	l.ctx, l.cancel = context.WithCancel(ctx)
	byServer := map[*upstream.Client][]string{}
	for _, task := range tasks {
		if server := c.serverOf(task, false); server != nil {
			byServer[server] = append(byServer[server], strings.TrimPrefix(task, prefixOf(server)))
		}
	}
	if soon := time.Now().Add(acknowledgement); soon.Before(deadline) {
		deadline = soon
	}
	taken, begun := make(chan []string, len(byServer)), make(chan struct{})
	for server, tasks := range byServer {
		sent := addressedTo(server, request)
		sent.Body = named.OnlyFor(tasks)
		go l.follow(server, sent, deadline, taken, begun)
	}
	interest := mcp.Interest{Lists: l.lists}
	for range byServer {
		interest.Tasks = append(interest.Tasks, <-taken...)
	}
	interest.Tasks = slices.DeleteFunc(tasks, func(task string) bool { return !slices.Contains(interest.Tasks, task) })
	l.add(interest.Acknowledge(l.id), false)
	close(begun)

	route := c.listeners
	route.Lock()
	defer route.Unlock()
	route.all[l] = true
	context.AfterFunc(l.ctx, func() {
		l.wake()
		route.Lock()
		defer route.Unlock()
		delete(route.all, l)
	})
	return new(upstream.Response).WithEvents(l), nil
}

// follow says which tasks a server took, which is none if it fails, and then passes their news on.
// When the server's stream ends, so does the subscription, gracefully, and its client listens again.
func (l *listener) follow(server *upstream.Client, request *upstream.Request, deadline time.Time, taken chan<- []string, begun <-chan struct{}) {
	response, err := server.Do(l.ctx, request, deadline)
	if err != nil {
		taken <- nil
		return
	}
	defer response.Close()
	events := response.Events(server.MaxEvent)
	first, _ := events.Next() // which is empty if the server refuses
	tasks := mcp.ReadInbound(first.Data).AcknowledgedTasks()
	for i := range tasks {
		tasks[i] = prefixOf(server) + tasks[i]
	}
	if taken <- tasks; len(tasks) == 0 {
		return
	}
	response.SetDeadline(time.Time{})
	<-begun
	for l.awaitRoom() {
		event, err := events.Next()
		news := mcp.ReadInbound(event.Data)
		if err != nil || news.Answers(l.id) {
			break
		} else if news.Method == mcp.TaskNews {
			l.add(mcp.WithTaskPrefixed(event.Data, prefixOf(server)), false)
		}
	}
	l.add(mcp.EndOfListen(l.id), true)
}

func (l *listener) awaitRoom() bool {
	for l.ctx.Err() == nil {
		l.mu.Lock()
		behind := len(l.unread)
		l.mu.Unlock()
		if behind < maxBehind {
			retry.Nudge(l.room) // another server's stream may be waiting too
			return true
		}
		retry.Await(l.ctx, l.room)
	}
	return false
}

func (l *listener) add(message []byte, last bool) {
	l.mu.Lock()
	if !l.over {
		l.unread, l.over = sse.Event{Data: message}.Append(l.unread), last
	}
	l.mu.Unlock()
	l.wake()
}

func (l *listener) outdate(list string) {
	l.mu.Lock()
	if !slices.Contains(l.outdated, list) {
		l.outdated = append(l.outdated, list)
	}
	l.mu.Unlock()
	l.wake()
}

func (l *listener) wake() {
	retry.Nudge(l.came)
	if w := l.waker.Load(); w != nil {
		(*w).Wake()
	}
}

func (l *listener) Read(p []byte) (int, error) {
	for l.ctx.Err() == nil {
		switch n, over := l.take(p); {
		case n > 0:
			return n, nil
		case over:
			return 0, io.EOF
		case l.waker.Load() != nil:
			return 0, syscall.EAGAIN
		}
		<-l.came
	}
	return 0, context.Cause(l.ctx)
}

func (l *listener) take(p []byte) (n int, over bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.unread) == 0 && !l.over {
		for _, list := range l.outdated {
			l.unread = sse.Event{Data: mcp.ListChanged(list, l.id)}.Append(l.unread)
		}
		l.outdated = nil
	}
	n = copy(p, l.unread)
	if l.unread = l.unread[n:]; len(l.unread) == 0 {
		l.unread = nil
	}
	retry.Nudge(l.room)
	return n, l.over
}

func (l *listener) Poll(w sock.Waker) bool {
	l.waker.Store(&w)
	return true
}

// SetDeadline has nothing to do: only a subscription that is over is given one, and its reads do not wait.
func (l *listener) SetDeadline(time.Time) {}
func (l *listener) Cut()                  { l.cancel() }
func (l *listener) Close()                { l.cancel() }
