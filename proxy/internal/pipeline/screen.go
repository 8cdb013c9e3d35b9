package pipeline

import (
	"encoding/json"
	"errors"
	"maps"
	"net/http"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/auth/access"
	"github.com/qifeng-gateway/qifeng/internal/content/guard"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
	"github.com/qifeng-gateway/qifeng/internal/state/owners"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
)

// screen lets through as much of an answer as the caller may have now.
func (x *exchange) screen(answer *relay.Answer, fault *call.Fault) (*relay.Answer, *call.Fault) {
	if end := x.withdrawn.Load(); end != nil && (fault != nil || answer.Source == nil) {
		return nil, withdrawnFault(end)
	}
	if fault == nil {
		x.binding.restore(x, answer)
	}
	if fault == nil && x.cutDown {
		fault = x.dropArtifacts(answer)
	}
	if fault == nil && x.call.Listing.Sensitive() {
		x.binding.keepPrivate(answer, x.call.Operation.Name)
	}
	if fault == nil && x.guard != nil {
		fault = x.guard.Screen(x.ctx, answer, guard.Origin{Past: x.pastEvents, Interrupt: func() { x.cancelUpstream(nil) }})
	}
	if fault != nil {
		return nil, fault
	}
	if answer.Source != nil { // outermost, so that what waits in the guard is stopped too
		answer.Source = &revocable{answer.Source, x}
	}
	answer.Headers = x.screenHeaders(answer.Headers)
	x.restoreKey(answer.Headers)
	return answer, nil
}

// screenHeaders returns a copy, since a stored result may share them.
func (x *exchange) screenHeaders(given map[string]string) map[string]string {
	headers := make(map[string]string, len(given)+1)
	if maps.Copy(headers, given); x.call.Listing.Sensitive() {
		headers["cache-control"] = "no-store"
	}
	if x.guard != nil { // hidden digits could be tried against a digest of the original
		delete(headers, "etag")
	}
	return headers
}

func (x *exchange) dropArtifacts(answer *relay.Answer) *call.Fault {
	if answer.Source != nil {
		answer.Source = &withoutArtifacts{Source: answer.Source}
	} else if answer.Status < http.StatusBadRequest {
		cut := a2a.WithoutArtifacts
		if x.call.Operation.Cancels {
			cut = a2a.OnlyState
		}
		if answer.Body = cut(answer.Body); answer.Body == nil {
			return upstream.Fault(errors.New("the answer is not a task, so its artifacts cannot be withheld"))
		}
	}
	return nil
}

type withoutArtifacts struct {
	relay.Source
	event envelope.Event
}

func (s *withoutArtifacts) Next(wait bool) (*envelope.Event, *relay.End) {
	event, end := s.Source.Next(wait)
	if event == nil {
		return nil, end
	}
	s.event = *event
	if s.event.Data = a2a.WithoutArtifacts(event.Data); s.event.Data == nil {
		s.event.Event, s.event.Withheld = sse.Event{}, true
	}
	return &s.event, end
}

// A revocable source stops at once when authority is withdrawn, whatever it has at hand.
type revocable struct {
	relay.Source
	exchange *exchange
}

func (s *revocable) Next(wait bool) (*envelope.Event, *relay.End) {
	event, end := s.Source.Next(wait)
	if withdrawn := s.exchange.withdrawn.Load(); withdrawn != nil && end != relay.Complete {
		return nil, withdrawn
	}
	return event, end
}

// filterTasks is a tasks.Filter, which decides a page in one go.
func (x *exchange) filterTasks(tasks []json.RawMessage) *call.Fault {
	var own []int
	var needs [][]access.Need
	for i, task := range tasks {
		id := string(jsonscan.Text(jsonscan.Get(task, "id")))
		entry, err := x.owners.Check(x.ctx, owners.Task(x.call.Route.Path, id), x.call.Caller.Principal)
		if errors.Is(err, owners.ErrNotOwner) {
			tasks[i] = nil
			continue
		} else if err != nil {
			return call.LedgerFault(err)
		} else if err := x.load.Add(entry); err != nil {
			return tooComplex(err)
		}
		toRead := access.ToRead(id, entry)
		own, needs = append(own, i), append(needs, toRead.Required, toRead.Full)
	}
	denials, fault := x.ask(needs...)
	if fault != nil {
		return fault
	}
	for n, i := range own {
		if unreadable, cutDown := denials[2*n] != nil, denials[2*n+1] != nil; unreadable {
			tasks[i] = nil
		} else if cutDown {
			tasks[i] = jsonscan.Without(tasks[i], "artifacts")
		}
	}
	return nil
}
