package dispatch

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"maps"
	"net/http"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/services/dispatch/internal/wire"
	"github.com/qifeng-gateway/qifeng/services/internal/database"
	"github.com/qifeng-gateway/qifeng/services/internal/vouch"
)

var errConflict = call.Faultf(http.StatusConflict, "idempotency_conflict", "this idempotency key was used for a message with other content")

// A Submission is a caller's message.
type Submission struct {
	Operation string
	Caller    identity.Caller
	Terms     string
	// Key defaults to the message's ID. ContextID may be empty.
	Key, ContextID string
	Message        wire.Message
}

// digests leaves the message's ID out of its content, since a client may make a new one for each try.
func (s Submission) digests() (key, content string) {
	key = database.Digest(cmp.Or(s.Key, s.Message.ID))
	s.Message.ID = ""
	text, _ := json.Marshal(s.Message) // it was decoded from JSON
	return key, database.Digest(database.Owner(s.Caller.Principal), s.ContextID, string(text))
}

// Submit stores a new task and its job together, and returns the task's ID. A repeat returns the same.
func (d *Dispatcher) Submit(ctx context.Context, s Submission) (id string, _ error) {
	t, err := d.begin(ctx, s)
	if err != nil {
		return "", err
	}
	return t.ID, nil
}

func (d *Dispatcher) begin(ctx context.Context, s Submission) (*task, error) {
	key, content := s.digests()
	t := &task{
		ID: rand.Text(), ContextID: cmp.Or(s.ContextID, rand.Text()), Operation: s.Operation, Caller: s.Caller, Terms: s.Terms, Created: time.Now().UTC(),
		Key: key, Turns: map[string]string{key: content}, Step: 1,
	}
	t.receive(s.Message)
	t, err := d.create(ctx, t)
	if err == nil && t.Turns[key] != content {
		return nil, errConflict
	}
	return t, err
}

// answer gives a waiting task its input.
func (d *Dispatcher) answer(ctx context.Context, t *task, s Submission) (*task, error) {
	key, content := s.digests()
	return d.change(ctx, t, func(t *task) error {
		switch earlier, repeated := t.Turns[key]; {
		case repeated && earlier == content:
			return errUnchanged
		case repeated:
			return errConflict
		case s.ContextID != "" && s.ContextID != t.ContextID:
			return a2a.NewError(a2a.ErrInvalidParams, "the task belongs to another context")
		case t.Phase != Waiting:
			return a2a.NewError(a2a.ErrUnsupportedOperation, "the task is not waiting for input")
		}
		t.Turns = maps.Clone(t.Turns)
		t.Turns[key], t.Latest.Terms, t.Latest.Consent = content, s.Terms, s.Caller.Consent
		if t.receive(s.Message); len(t.Turns) > maxTurns || t.InputSize > wire.MaxInput {
			return a2a.NewError(a2a.ErrInvalidParams, "a task takes at most 1,000 messages, of 16 MiB together")
		}
		return nil
	})
}

// take stores what a send brings.
func (a agent) take(ctx context.Context, r *a2a.SendMessageRequest) (*task, error) {
	var exact struct {
		Message wire.Message `json:"message"`
	}
	x := exchangeOf(ctx)
	if json.Unmarshal(x.body, &exact) != nil || r.Message == nil || r.Message.ID == "" || len(r.Message.Parts) == 0 {
		return nil, a2a.NewError(a2a.ErrInvalidParams, "a message with a messageId and at least one part is needed")
	}
	s := Submission{Operation: a.op.Name, Caller: vouch.Caller(ctx), Terms: x.terms, Key: x.key, ContextID: r.Message.ContextID, Message: exact.Message}
	if r.Message.TaskID == "" {
		return a.begin(ctx, s)
	}
	t, err := a.lookUp(ctx, r.Message.TaskID)
	if err != nil {
		return nil, err
	}
	return a.answer(ctx, t, s)
}
