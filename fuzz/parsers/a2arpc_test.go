package parsers

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2arpc"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

// An olderSend is what a server of 0.3 acts on. Go matches names loosely, as the laxest of them do.
type olderSend struct {
	Params struct {
		Message struct {
			MessageID, TaskID, ContextID string
			ReferenceTaskIDs             []string
			Parts                        []struct {
				File struct{ URI any }
			}
		}
		Configuration struct {
			Blocking               bool
			PushNotificationConfig any
		}
	}
}

func decodeSend(body []byte) (call.Operation, *call.Fault) {
	const path = "/message:send"
	return a2a.Protocol{}.Decode(call.Request{Method: "POST", Path: path, Target: path, Header: map[string]string{a2a.VersionHeader: a2a.Version}, Body: body})
}

// FuzzSendToAnOlderAgent requires that a server of 0.3 finds in a translated send what was authorised, and no more.
func FuzzSendToAnOlderAgent(f *testing.F) {
	for _, seed := range []string{
		`{"message":{"messageId":"m","taskId":"t","contextId":"c","referenceTaskIds":["u"],"role":"ROLE_USER","parts":[{"text":"a"},{"url":"u","filename":"n"}]}}`,
		`{"message":{"kind":"task","parts":[{"kind":"file","text":"a","uri":"u"},{"raw":"YQ==","uri":"u"}]},"id":"t"}`,
		`{"message":{"parts":[{"data":[1.10]},{"data":null},{"data":{"value":1},"metadata":{"data_part_compat":true,"a":1}}]}}`,
		`{"message":{},"configuration":{"blocking":false}}`, `{"message":{},"configuration":{"returnImmediately":true,"blocking":true}}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		op, fault := decodeSend(body)
		if fault != nil {
			return
		}
		request, refusal := a2arpc.Older.Request(op, nil, body)
		if refusal != nil {
			return
		}
		if err := jsonscan.Check(request); errors.Is(err, jsonscan.ErrSyntax) {
			t.Fatalf("%s: %v", request, err)
		}
		var read olderSend
		if json.Unmarshal(request, &read) != nil { // a server refuses it too
			return
		}
		m, c := read.Params.Message, read.Params.Configuration
		found := a2aReading{task: m.TaskID, context: m.ContextID, message: m.MessageID, tasks: m.ReferenceTaskIDs, returnsEarly: !c.Blocking, pushes: c.PushNotificationConfig != nil}
		for _, part := range m.Parts {
			if uri, _ := part.File.URI.(string); part.File.URI != nil {
				found.urls = append(found.urls, uri)
			}
		}
		if m.TaskID != "" {
			found.tasks = append(found.tasks, m.TaskID)
		}
		decided := a2aReading{task: op.Resource, context: op.Context, message: op.MessageID, tasks: op.Tasks, urls: op.URLs, returnsEarly: op.ReturnsEarly}
		if found.String() != decided.String() {
			t.Errorf("decided on %v, and %s reads as %v", decided, request, found)
		}
	})
}

// FuzzOlderResults requires that what an agent of 0.3 says is JSON in 1.0, and that a client of 0.3 is told the same.
func FuzzOlderResults(f *testing.F) {
	for _, seed := range []string{
		`{"kind":"task","id":"t","status":{"state":"input-required","message":{"role":"agent","parts":[{"kind":"text","text":"\u00e9"}]}},"history":[]}`,
		`{"kind":"artifact-update","taskId":"t","append":true,"artifact":{"parts":[{"kind":"file","file":{"bytes":"YQ==","name":"n"}},{"kind":"data","data":{"n":1.10}}]}}`,
		`{"kind":"message","parts":[{"kind":"data","data":{"value":[1]},"metadata":{"data_part_compat":true}}]}`,
		`{"kind":"status-update","taskId":"t","final":true,"status":{"state":"canceled"},"task":{"id":"u"}}`,
	} {
		f.Add([]byte(seed))
	}
	client, _ := a2arpc.ReadCall("/", call.Request{Body: []byte(`{"jsonrpc":"2.0","id":1,"method":"message/send"}`)})
	f.Fuzz(func(t *testing.T, result []byte) {
		signed, failure, err := a2arpc.Older.Result(a2a.SendMessage, fmt.Appendf(nil, `{"jsonrpc":"2.0","id":1,"result":%s}`, result))
		if failure != nil || err != nil {
			return
		}
		if !json.Valid(signed) {
			t.Fatalf("got %s", signed)
		}
		response, _ := client.Response(http.StatusOK, signed)
		again, _, err := a2arpc.Older.Result(a2a.SendMessage, response)
		// A name of 1.0 in a result of 0.3, or data that is no object, has two forms.
		if err != nil || !bytes.Equal(again, signed) && !regexp.MustCompile(`(?i)TASK_STATE|ROLE_|data_part_compat|\\|"data":[^{]`).Match(result) {
			t.Errorf("%s became %s, and then %s, %v", signed, response, again, err)
		}
	})
}
