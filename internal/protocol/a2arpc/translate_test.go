package a2arpc_test

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2arpc"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

func olderCall(t *testing.T, params string) *a2arpc.Call {
	c, refusal := a2arpc.ReadCall("/a2a/", call.Request{Body: []byte(`{"jsonrpc":"2.0","id":1,"method":"message/send","params":` + params + `}`)})
	if refusal != nil {
		t.Fatal(refusal.Message)
	}
	return c
}

func TestPartsKeepTheirBytesBothWays(t *testing.T) {
	for current, older := range map[string]string{
		`{"text":"\u00e9 <","metadata":{ "n": 1.10 }}`:    `{"kind":"text","text":"\u00e9 <","metadata":{ "n": 1.10 }}`,
		`{"raw":"YQ==","mediaType":"a/b","filename":"n"}`: `{"kind":"file","file":{"bytes":"YQ==","mimeType":"a/b","name":"n"}}`,
		`{"url":"https:\/\/a"}`:                           `{"kind":"file","file":{"uri":"https:\/\/a"}}`,
		`{"data":{"b":12345678901234567890, "a":1e3}}`:    `{"kind":"data","data":{"b":12345678901234567890, "a":1e3}}`,
		`{"data":[1.10],"metadata":{"a":1}}`:              `{"kind":"data","data":{"value":[1.10]},"metadata":{"a":1,"data_part_compat":true}}`,
		`{"data":null}`:                                   `{"kind":"data","data":{"value":null},"metadata":{"data_part_compat":true}}`,
	} {
		current, older = `{"role":"ROLE_USER","parts":[`+current+`]}`, `{"kind":"message","role":"user","parts":[`+older+`]}`
		c := olderCall(t, `{"message":`+older+`}`)
		if got := string(jsonscan.Get(c.Body, "message")); got != current {
			t.Errorf("got  %s\nwant %s", got, current)
		}
		request, _ := a2arpc.Older.Request(call.Operation{Name: a2a.SendMessage}, nil, c.Body)
		if got := string(jsonscan.Get(request, "params")); got != `{"message":`+older+`,"configuration":{"blocking":true}}` {
			t.Errorf("got  %s\nwant %s", got, older)
		}
	}
}

func TestMembersOfTheOtherVersionDoNotPass(t *testing.T) {
	c := olderCall(t, `{"tenant":"other","message":{"parts":[{"kind":"text","text":"a","url":"u","raw":"YQ=="}]},"configuration":{"taskPushNotificationConfig":{}}}`)
	if want := `{"message":{"parts":[{"text":"a"}]},"configuration":{"returnImmediately":false}}`; string(c.Body) != want || c.Target != "/a2a/message:send" {
		t.Errorf("%s got %s", c.Target, c.Body)
	}
	request, _ := a2arpc.Older.Request(call.Operation{Name: a2a.SendMessage}, nil,
		[]byte(`{"id":"t","message":{"parts":[{"kind":"file","data":{"value":{"account":"x"}},"metadata":{"data_part_compat":true}}]},"configuration":{"blocking":false}}`))
	const want = `{"message":{"kind":"message","parts":[{"kind":"data","data":{"value":{"account":"x"}}}]},"configuration":{"blocking":true}}`
	if got := string(jsonscan.Get(request, "params")); got != want {
		t.Errorf("got %s", got)
	}
}

func TestDataThatIsMoreThanAWrapperStaysWhole(t *testing.T) {
	const content = `"data":{"value":1,"currency":"CNY"},"metadata":{"data_part_compat":true}`
	c := olderCall(t, `{"message":{"parts":[{"kind":"data",`+content+`}]}}`)
	if got := string(jsonscan.Get(c.Body, "message", "parts")); got != "[{"+content+"}]" {
		t.Errorf("got %s", got)
	}
}

func TestErrorsKeepTheirCodeAndData(t *testing.T) {
	for _, code := range []int{-32700, -32601, -32602, -32603, -32001, -32002, -32007, -32000, 42} {
		status, body := (&a2arpc.Error{Code: code, Message: "m", Data: []byte(`{"n":1.10}`)}).HTTP()
		got, _ := olderCall(t, "{}").Response(status, body)
		if want := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"error":{"code":%d,"message":"m","data":{"n":1.10}}}`, code); string(got) != want || (status == 404) != (code == -32001) {
			t.Errorf("status %d: got %s", status, got)
		}
	}
}

func TestBrokenStreamNeverLooksComplete(t *testing.T) {
	const good = `data: {"jsonrpc":"2.0","id":1,"result":{"kind":"task","id":"t"}}` + "\n\n"
	for _, rest := range []string{`data: {"jsonrpc"`, "data: {}\n\n", `data: {"jsonrpc":"2.0","result":{"kind":"novel"}}` + "\n\n"} {
		events := sse.NewReader(a2arpc.Older.ServerStream(sse.NewReader(strings.NewReader(good+rest), 1<<10)), 1<<10)
		if first, err := events.Next(); string(first.Data) != `{"task":{"id":"t"}}` {
			t.Errorf("%s: began with %s, %v", rest, first.Data, err)
		}
		if _, err := events.Next(); err == nil || errors.Is(err, io.EOF) {
			t.Errorf("%s: ended with %v", rest, err)
		}
	}
}
