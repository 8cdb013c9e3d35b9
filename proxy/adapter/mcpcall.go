package adapter

import (
	"bytes"
	"context"
	"net/http"
	"reflect"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
)

const (
	// maxToolPages bounds the search for a tool's schema, and maxMarkedTools what is remembered of it.
	maxToolPages   = 1000
	maxMarkedTools = 4096
	// inputTimeout is how long a client has to answer the questions of a round.
	inputTimeout = time.Hour
)

// A toolName is a tool on a route.
type toolName struct{ route, tool string }

// relay makes a call, and gives its answer whole if that is how it came and no input is needed.
func (t *translation) relay() (*http.Response, error) {
	got, mirrors, err := t.sendMirrored()
	if err != nil {
		return nil, err
	}
	if t.message.Initialises() { // the session's ID depends on the result
		if err := got.settle(t.message.ID()); err != nil {
			return nil, err
		}
	}
	result := mcp.ReadInbound(got.whole)
	if _, asks := mcp.AsksForInput(got.whole); asks || got.events != nil {
		return t.makeStream(got.Header, func(out *madeStream) error { return t.playRounds(out, got, mirrors) }), nil
	} else if !result.Answers(t.message.ID()) {
		return t.inPlaceOf(got, got.whole), nil
	}
	response := t.inPlaceOf(got, t.message.Translate(result))
	if id := t.message.Begin(result); id != "" {
		response.Header.Set(mcp.SessionHeader, id)
	}
	return response, nil
}

// playRounds repeats a call for as long as it asks for input. The gateway bounds the rounds.
func (t *translation) playRounds(out *madeStream, got *reply, mirrors mcp.Mirrors) error {
	for round := 1; ; round++ {
		var response mcp.Inbound
		err := got.each(out, func(m mcp.Inbound) ([]byte, bool) {
			if m.Method == "" {
				response = mcp.ReadInbound(bytes.Clone(m.Data))
				return nil, true
			}
			return m.Data, true
		})
		if err != nil || response.Data == nil {
			return err
		}
		questions, asks, fault := t.message.Questions(response)
		if !asks {
			return out.send(t.message.Translate(response))
		}
		var next *mcp.Legacy
		if fault == nil {
			var replies []mcp.Inbound
			if replies, err = t.put(out, questions); err != nil {
				return err
			}
			next, fault = t.message.WithInput(response, questions, replies)
		}
		if fault != nil {
			return out.send(mcp.Refuse(t.message.ID(), fault))
		}
		if got, err = t.send(t.ctx, next, mirrors, round); err != nil {
			return err
		}
	}
}

// put asks the client one question after another. One that it leaves unanswered has an empty reply.
func (t *translation) put(out *madeStream, questions []mcp.Question) ([]mcp.Inbound, error) {
	replies, timeout := make([]mcp.Inbound, len(questions)), time.After(inputTimeout)
	for i, q := range questions {
		name, replied := t.named(q.ID), make(chan mcp.Inbound, 1)
		t.older.questions.Store(name, replied)
		defer t.older.questions.Delete(name)
		if err := out.send(q.Request); err != nil {
			return nil, err
		}
		select {
		case replies[i] = <-replied:
		case <-timeout:
			return replies, nil
		case <-t.ctx.Done():
			return nil, context.Cause(t.ctx)
		}
	}
	return replies, nil
}

// sendMirrored adds the Mcp-Param-* headers, of which an older client knows nothing.
// A request that is refused for them has not run, so it is sent again with the tool's present ones.
func (t *translation) sendMirrored() (*reply, mcp.Mirrors, error) {
	name := toolName{route: t.route.Path}
	if t.message.Method() == mcp.CallTool {
		name.tool = t.message.Text("name")
	}
	known, _ := t.older.mirrors.Get(name)
	got, err := t.send(t.ctx, t.message, known, 0)
	if err != nil || name.tool == "" || !mcp.RefusesHeaders(got.whole) {
		return got, known, err
	}
	present, err := t.lookUpMirrors(name.tool)
	if err != nil || reflect.DeepEqual(known, present) {
		return got, known, err
	}
	t.older.mirrors.Add(name, present)
	got, err = t.send(t.ctx, t.message, present, 0)
	return got, present, err
}

func (t *translation) lookUpMirrors(tool string) (mirrors mcp.Mirrors, _ error) {
	var cursor []byte
	for followed := map[string]bool{}; !followed[string(cursor)] && len(followed) < maxToolPages; { // no cursor leads to the first page
		followed[string(cursor)] = true
		got, err := t.send(t.ctx, t.message.ListTools(cursor), nil, 0)
		if err == nil {
			err = got.settle(t.message.ID())
		}
		if err != nil {
			return nil, err
		}
		mirrors, cursor = mcp.FindMirrors(got.whole, tool)
	}
	return mirrors, nil
}
