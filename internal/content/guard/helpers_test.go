package guard_test

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/content/guard"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
)

var (

	// The numbers in these tests are made up, or are standards' own examples.
	spell = strings.NewReplacer("CARD", "6222021234567894", "MASKED", "622*********7894").Replace
)

func detecting(action guard.Action) guard.Rule {
	return guard.Rule{Detectors: []guard.Detector{guard.Card, guard.IDNumber, guard.Mobile}, Action: action}
}

func at(path string, action guard.Action) guard.Rule {
	return guard.Rule{Paths: []guard.Path{testkit.Must(guard.ParsePath(path))}, Action: action}
}

func policy(rules ...guard.Rule) *guard.Policy {
	return &guard.Policy{Rules: rules, Binary: guard.Block}
}

var masking = policy(detecting(guard.Mask))

// whole returns the body that the receiver gets, or "refused".
func whole(p *guard.Policy, dialect *guard.Dialect, body string) string {
	return wholeAfter(recording(), p, dialect, body)
}

// wholeAfter is for an answer about a task with that history.
func wholeAfter(history *script, p *guard.Policy, dialect *guard.Dialect, body string) string {
	answer := &relay.Answer{Status: 200, Body: []byte(body)}
	if p.For(new(call.Call), dialect, false).Screen(context.Background(), answer, guard.Origin{Past: history.past}) != nil {
		return "refused"
	}
	return string(answer.Body)
}

// A script is a source. Like a real one, it writes over each event with the next.
type script struct {
	events   []string
	next     int
	end      *relay.End
	recorded bool
	event    envelope.Event
}

func (s *script) Next(relay.Driver) (*envelope.Event, *relay.End) {
	if clear(s.event.Data); s.next == len(s.events) {
		return nil, s.end
	}
	s.event.Data = append(s.event.Data[:0], s.events[s.next]...)
	if s.next++; s.recorded {
		s.event.Cursor.Seq = uint64(s.next)
	}
	return &s.event, nil
}

func (*script) Close() {}

func (s *script) past(before *envelope.Event, visit func([]byte)) error {
	if s.end == errLedger {
		return errLedger
	}
	for i, data := range s.events {
		if uint64(i+1) == before.Cursor.Seq {
			break
		}
		visit([]byte(data))
	}
	return nil
}

var errLedger = &relay.End{Reason: envelope.ReasonUpstreamError, Cause: errors.New("the history cannot be read")}

func (s *script) through(p *guard.Policy, dialect *guard.Dialect) relay.Source {
	answer := &relay.Answer{Source: s}
	_ = p.For(new(call.Call), dialect, false).Screen(context.Background(), answer, guard.Origin{Past: s.past})
	return answer.Source
}

// play returns each event's data or "withheld", and then the stream's reason.
func (s *script) play(p *guard.Policy, dialect *guard.Dialect) (got []string) {
	for due, source := s.next+1, s.through(p, dialect); ; due++ {
		switch event, end := source.Next(nil); {
		case end != nil:
			return append(got, string(end.Reason))
		case s.recorded && event.Cursor.Seq != uint64(due):
			return append(got, fmt.Sprint("event ", event.Cursor.Seq, " in the place of ", due))
		case event.Withheld:
			got = append(got, "withheld"+string(event.Data))
		default:
			got = append(got, string(event.Data))
		}
	}
}

func recording(events ...string) *script {
	return &script{events: events, end: relay.Complete, recorded: true}
}

func status(state string) string {
	return `{"statusUpdate":{"taskId":"t","status":{"state":"TASK_STATE_` + state + `"}}}`
}

// chunkOf takes a text as it stands in a JSON string.
func chunkOf(artifact, text string) string {
	return `{"artifactUpdate":{"artifact":{"parts":[{"text":"` + text + `"}],"artifactId":"` + artifact + `"},"append":true}}`
}

func chunk(text string) string { return chunkOf("a", text) }

func taskWith(state, text string) string {
	return `{"id":"t","status":{"state":"TASK_STATE_` + state + `"},"artifacts":[{"artifactId":"a","parts":[{"text":"` + text + `"}]}]}`
}
