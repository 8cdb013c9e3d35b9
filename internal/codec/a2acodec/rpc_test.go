package a2acodec_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/internal/transport/memory"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
)

func agentOf(version string) *server {
	return &server{cards: cardAt("/agents/loans/", "JSONRPC "+version+" http://a/rpc"), rpc: []string{"/rpc"}}
}

func helloWith(parts string) string { return strings.Replace(hello, "]", ","+parts+"]", 1) }

func TestListIsNotWrappedIntoABoundPlace(t *testing.T) {
	const list, object = `{"data":[{"account":"unseen"}]}`, `{"data":{"value":[{"account":"seen"}]}}`
	for _, c := range []struct {
		version, place, part string
		sent                 bool
	}{
		{"0.3", "message.parts.data.value.account", list, false},
		{"0.3", "message.parts.data.value.account", object, true},
		{"0.3", "message.parts.data.account", list, true},
		{"1.0", "message.parts.data.value.account", list, true},
	} {
		s, bind := agentOf(c.version), call.Bindings{Accounts: call.Places{testkit.Must(call.ParsePlace(c.place))}}
		got, err := ask(t, connect(t, s, call.Route{Bind: bind}, a2a.Rules{}), "POST", "/agents/loans/message:send", helloWith(c.part))
		if err != nil || (len(s.sends) == 1) != c.sent || strings.Contains(got, "INVALID_PARAMS") == c.sent {
			t.Errorf("%+v: sent %q, and got %s, %v", c, s.sends, got, err)
		}
	}
}

func TestTranslationThatGrowsIsPaidFor(t *testing.T) {
	body := helloWith(strings.Repeat(`{"data":0},`, 1<<14) + `{"data":0}`)
	for _, times := range []int{5, 20} {
		s, budget := agentOf("0.3"), memory.NewBudget(times*len(body), time.Second)
		client, hold := connect(t, s, call.Route{}, a2a.Rules{}), budget.Open("erp")
		request := &upstream.Request{Method: "POST", Target: "/agents/loans/message:send", Body: []byte(body), Header: map[string]string{a2a.VersionHeader: "1.0"}}
		response, err := client.Do(memory.With(t.Context(), hold), request, time.Now().Add(time.Minute))
		if err == nil {
			response.Close()
		}
		if times == 5 && (!errors.Is(err, upstream.ErrNotSent) || upstream.Fault(err).Status != 503 || s.sends != nil) {
			t.Errorf("without room: sent %q, with %v", s.sends, err)
		} else if held := budget.Held()["erp"]; times == 20 && (err != nil || held < len(s.body)-len(body)) {
			t.Errorf("%d bytes became %d, for which %d are held: %v", len(body), len(s.body), held, err)
		}
	}
}
