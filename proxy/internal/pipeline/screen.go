package pipeline

import (
	"cmp"
	"errors"
	"maps"
	"net/http"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/content/guard"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/state/tasklog"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
	"github.com/qifeng-gateway/qifeng/ledger"
)

// screen lets through as much of an answer as the caller may have now.
func (a *attempt) screen(answer *relay.Answer, fault *call.Fault) (*relay.Answer, *call.Fault) {
	if end := a.withdrawn.Load(); end != nil && (fault != nil || answer.Source == nil) {
		return nil, withdrawnFault(end)
	}
	if fault == nil {
		a.carrier.restore(answer)
	}
	if fault == nil && a.trail.partial {
		fault = a.dropArtifacts(answer)
	}
	if fault == nil && a.call.Listing.Sensitive() {
		a.carrier.keepPrivate(answer)
	}
	if fault == nil && a.guard != nil {
		fault = a.guard.Screen(a.ctx, answer, guard.Origin{Past: a.pastEvents})
	}
	if fault != nil {
		return nil, fault
	}
	a.carrier.present(answer)
	answer.Headers = a.screenHeaders(answer.Headers)
	return answer, nil
}

// screenHeaders returns a copy, since a stored result may share them.
func (a *attempt) screenHeaders(given map[string]string) map[string]string {
	headers := make(map[string]string, len(given)+1)
	if maps.Copy(headers, given); a.call.Listing.Sensitive() {
		headers["cache-control"] = "no-store"
	}
	if a.guard != nil { // hidden digits could be tried against a digest of the original
		delete(headers, "etag")
	}
	if key := a.call.Header[keyHeader]; key != "" && headers[keyHeader] != "" { // an upstream may repeat the key that it saw
		headers[keyHeader] = key
	}
	return headers
}

func (a *attempt) dropArtifacts(answer *relay.Answer) *call.Fault {
	if answer.Source != nil {
		answer.Source = &edited{Source: answer.Source, edit: withholdArtifacts}
	} else if answer.Status < http.StatusBadRequest {
		cut := withoutResults
		if a.call.Operation.Cancels {
			cut = a2a.OnlyState
		}
		if answer.Body = cut(answer.Body); answer.Body == nil {
			return upstream.Fault(errors.New("the answer is not a task, so its artifacts cannot be withheld"))
		}
	}
	return nil
}

func withholdArtifacts(event *envelope.Event) {
	if event.Data = withoutResults(event.Data); event.Data == nil {
		event.Event, event.Withheld = sse.Event{}, true
	}
}

// A revocable source stops at once when authority is withdrawn, whatever it has at hand.
type revocable struct {
	relay.Source
	session *session
}

func (s *revocable) Next(d relay.Driver) (*envelope.Event, *relay.End) {
	event, end := s.Source.Next(d)
	if withdrawn := s.session.withdrawn.Load(); withdrawn != nil && end != relay.Complete {
		return nil, withdrawn
	}
	return event, end
}

var errCaughtUp = errors.New("the event was reached")

// pastEvents is a guard.Past.
func (a *attempt) pastEvents(before *envelope.Event, visit func([]byte)) error {
	if stream := a.stream.Load(); stream != nil { // a whole answer has none
		stream.StepAside()
	}
	task := tasklog.Task{Route: a.call.Route.Path, ID: string(before.TaskID)}
	_, err := a.tasks.Book.Walk(a.upstreamCtx, task, func(e *tasklog.Event) error {
		if e.Cursor == before.Cursor {
			return errCaughtUp
		}
		visit(e.Data)
		return a.upstreamCtx.Err()
	})
	if errors.Is(err, errCaughtUp) {
		return nil
	} else if before.Cursor == (envelope.Cursor{}) {
		return err
	}
	return cmp.Or(err, ledger.ErrUnknownCursor) // the history was rolled back meanwhile
}

// editMessages changes an answer's body, or each of its events.
func editMessages(answer *relay.Answer, edit func([]byte) []byte) {
	if answer.Source != nil {
		answer.Source = &edited{Source: answer.Source, edit: func(event *envelope.Event) { event.Data = edit(event.Data) }}
	} else {
		answer.Body = edit(answer.Body)
	}
}

type edited struct {
	relay.Source
	edit  func(*envelope.Event)
	event envelope.Event // a copy, since other readers may share the source's
}

func (s *edited) Next(d relay.Driver) (*envelope.Event, *relay.End) {
	event, end := s.Source.Next(d)
	if event == nil {
		s.event = envelope.Event{} // which would keep the source's buffer
		return nil, end
	}
	s.event = *event
	s.edit(&s.event)
	return &s.event, end
}

func withoutResults(data []byte) []byte { return a2a.WithoutSeals(a2a.WithoutArtifacts(data)) }
