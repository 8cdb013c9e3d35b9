package admit

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

const maxEvent = 1 << 20

// An answer is what an agent was given.
type answer struct {
	tap    *wiretap
	header http.Header
	status string // of a whole answer, with the code of an error
	// content is the body, or the data of all the events so far.
	content string

	stream       io.Closer
	unread       *sse.Reader // nil once it has ended
	events       []string    // a word or two for each, and for an abnormal end
	task, cursor string
}

func noAnswer() *answer { return &answer{tap: new(wiretap), status: "no answer"} }

func readAnswer(response *http.Response) *answer {
	a := &answer{tap: new(wiretap), header: response.Header, stream: response.Body}
	if strings.HasPrefix(response.Header.Get("Content-Type"), sse.MediaType) {
		a.unread = sse.NewReader(response.Body, maxEvent)
		return a
	}
	body, err := io.ReadAll(response.Body)
	a.content, a.status = string(body), strings.TrimSpace(fmt.Sprint(response.StatusCode, " ", errorCode(body)))
	if err = errors.Join(err, response.Body.Close()); err != nil {
		a.status += ", broken off"
	}
	return a
}

// read waits for so many more events.
func (a *answer) read(events int) *answer {
	for ; events != 0 && a.unread != nil; events-- {
		event, err := a.unread.Next()
		if err != nil {
			a.end(err)
			break
		}
		a.content += string(event.Data)
		a.events, a.cursor = append(a.events, describeEvent(event.Data)), string(event.ID)
		a.task = cmp.Or(a.task, jsonscan.TextAt(event.Data, "task", "id"))
	}
	return a
}

func (a *answer) rest() *answer { return a.read(-1) }

// leave hangs up.
func (a *answer) leave() *answer {
	if a.unread != nil {
		a.end(io.EOF)
	}
	return a
}

func (a *answer) end(err error) {
	_ = a.stream.Close()
	a.unread = nil
	if class, failed := errors.AsType[envelope.Class](err); failed {
		a.events = append(a.events, "error "+string(class))
	} else if end, early := errors.AsType[*envelope.EndError](err); early {
		a.events = append(a.events, "error "+string(end.Reason))
	} else if !errors.Is(err, io.EOF) {
		a.events = append(a.events, "error "+err.Error())
	}
}

func (a *answer) String() string { return cmp.Or(a.status, strings.Join(a.events, ", ")) }

// last is the latest event, or else the status.
func (a *answer) last() string {
	if len(a.events) == 0 {
		return a.String()
	}
	return a.events[len(a.events)-1]
}

func describeEvent(data []byte) string {
	if !json.Valid(data) {
		return string(data)
	}
	state := cmp.Or(jsonscan.TextAt(data, "task", "status", "state"), jsonscan.TextAt(data, "statusUpdate", "status", "state"))
	switch code := errorCode(data); {
	case code != "":
		return "error " + code
	case state != "":
		return strings.ToLower(strings.TrimPrefix(state, "TASK_STATE_"))
	case jsonscan.Get(data, "artifactUpdate") != nil:
		return "artifact"
	case jsonscan.Get(data, "result") != nil:
		return "result"
	}
	return "entry"
}

// errorCode reads an error in the form of any of the three protocols.
func errorCode(body []byte) string {
	var (
		plain struct{ Error string }
		rich  struct {
			Error struct {
				Data    struct{ Code string }
				Details []struct{ Reason string }
			}
		}
	)
	if json.Unmarshal(body, &plain) == nil || json.Unmarshal(body, &rich) != nil {
		return cmp.Or(plain.Error, jsonscan.TextAt(body, "result", "_meta", "qifeng/refusal", "code"))
	} else if len(rich.Error.Details) > 0 {
		return strings.ToLower(rich.Error.Details[0].Reason)
	}
	return rich.Error.Data.Code
}

func (a *answer) has(text string) bool { return strings.Contains(a.content, text) }
