package tasks

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/state/owners"
	"github.com/qifeng-gateway/qifeng/internal/state/tasklog"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
)

var errForgotten = errors.New("the upstream does not know the task")

// A source is what an upstream says about a task: a stream, or one snapshot.
type source struct {
	events *sse.Reader
	stream *upstream.Response // nil for a snapshot
	first  *sse.Event         // read ahead
	// stale says that the first event may show the task from before a new turn.
	stale bool
}

// openStream waits for the first event, within the request's deadline.
func (m *Manager) openStream(response *upstream.Response) (*source, error) {
	s := &source{events: response.Events(m.MaxEvent), stream: response}
	first, err := s.events.Next()
	if err != nil {
		response.Close()
		return nil, fmt.Errorf("waiting for the first event: %w", err)
	}
	s.first = &first
	s.limit(time.Time{})
	response.Gather()
	return s, nil
}

func (m *Manager) snapshotSource(data []byte) *source {
	return &source{events: sse.NewReader(bytes.NewReader(sse.Event{Data: data}.Append(nil)), m.MaxEvent)}
}

// buffered returns the next event if that takes no waiting.
func (s *source) buffered() (sse.Event, bool) {
	if first := s.first; first != nil {
		s.first = nil
		return *first, true
	}
	return s.events.Buffered()
}

// limit sets a deadline for reading. The zero time removes it.
func (s *source) limit(deadline time.Time) {
	if s.stream != nil {
		s.stream.SetDeadline(deadline)
	}
}

// cut may interrupt a read.
func (s *source) cut() {
	if s.stream != nil {
		s.stream.Cut()
	}
}

func (s *source) close() {
	if s.stream != nil {
		s.stream.Close()
	}
}

// A subject is a task as the gateway asks about it, under its own identity.
type subject struct {
	tasklog.Task
	owners.Entry
}

func (m *Manager) subject(ctx context.Context, task tasklog.Task) (subject, error) {
	entry, err := m.Owners.Look(ctx, owners.Task(task.Route, task.ID))
	return subject{task, entry}, err
}

// OwnRequest asks an agent about a task under the gateway's own identity.
func OwnRequest(route *call.Route, id string, entry owners.Entry, method, verb string) *upstream.Request {
	rules, _ := a2a.RulesOf(route)
	request := &upstream.Request{
		Method: method,
		Target: a2a.TaskTarget(a2a.Below(route.Upstream.EscapedPath(), rules.TenantOf(entry.Owner.Tenant)), id, verb, nil),
		Header: map[string]string{a2a.VersionHeader: a2a.Version, "accept": "application/json"},
		Caller: &entry.Caller,
	}
	if entry.Extensions != "" {
		request.Header["a2a-extensions"] = entry.Extensions
	}
	return request
}

func (m *Manager) ask(ctx context.Context, s subject, method, verb, accept string) (*upstream.Response, error) {
	agent := m.Agent(s.Route)
	request := OwnRequest(agent.Route, s.ID, s.Entry, method, verb)
	request.Header["accept"] = accept
	return agent.Do(ctx, request, time.Now().Add(m.Timeout))
}

// connect returns a source, and the whole task with which it starts. Subscribing
// fails for a task that has finished, and on a server that does not stream.
func (m *Manager) connect(ctx context.Context, s subject) (*source, []byte, error) {
	response, err := m.ask(ctx, s, http.MethodPost, ":subscribe", "text/event-stream, application/json")
	if err != nil {
		return nil, nil, err
	}
	if !response.IsStream() {
		response.Close()
	} else if src, err := m.openStream(response); err == nil {
		if first, _ := a2a.ReadEvent(src.first.Data); first.Kind == a2a.Snapshot {
			return src, src.first.Data, nil
		}
		src.close()
	}
	snapshot, err := m.snapshot(ctx, s)
	if err != nil {
		return nil, nil, err
	}
	return m.snapshotSource(snapshot), snapshot, nil
}

// snapshot returns the data of an event that holds the whole task.
func (m *Manager) snapshot(ctx context.Context, s subject) ([]byte, error) {
	response, err := m.ask(ctx, s, http.MethodGet, "", "application/json")
	if err != nil {
		return nil, err
	}
	defer response.Close()
	body, err := response.ReadAll(m.MaxBody)
	switch {
	case err != nil:
		return nil, err
	case response.Status == http.StatusNotFound:
		return nil, errForgotten
	case response.Status != http.StatusOK:
		return nil, fmt.Errorf("asked for the task, the upstream answered %d", response.Status)
	}
	return a2a.AsEvent(body, "task")
}

// readEvent also refuses an event that a frame could not carry.
func readEvent(event sse.Event) (a2a.Event, error) {
	if len(event.Type) > tasklog.MaxType || !call.Printable(event.Type) {
		return a2a.Event{}, errors.New("an event's type is too long, or not printable ASCII")
	}
	if string(event.Type) == "error" {
		return a2a.Event{Kind: a2a.Error}, nil
	}
	return a2a.ReadEvent(event.Data)
}
