package mcpcodec_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/codec/mcpcodec"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
)

const (
	question = `{"jsonrpc":"2.0","id":0,"method":"elicitation/create","params":{"message":"Sure?"}}`
	answered = `{"jsonrpc":"2.0","id":0,"result":{"action":"accept"}}`
)

func stateIn(t *testing.T, got <-chan string) string {
	t.Helper()
	state, _ := mcp.AsksForInput([]byte(expect(t, got, `"inputRequests":{"input":{"method":"elicitation/create","params":{"message":"Sure?"}}}`)))
	return state
}

func answering(state string) string {
	return eliciting + `,"requestState":"` + state + `","inputResponses":{"input":{"action":"accept"}}`
}

func progress(token string) string {
	return `{"method":"notifications/progress","params":{"progressToken":` + token + `,"progress":1}}`
}

func TestArgumentsAndResultsKeepTheirBytes(t *testing.T) {
	const odd = `{ "n": 12345678901234567890.10, "s": "\u534e<\/>" }`
	o := newOlder()
	got := connect(t, o, defaults).call(user("ann"), plain+`,"Task":{"ttl":1},"arguments":`+odd)
	request := <-o.requests
	if want := `{"jsonrpc":"2.0","id":` + request.id + `,"method":"tools/call","params":{"name":"x","arguments":` + odd + `}}`; request.body != want || request.Header.Get("Mcp-Method") != "" {
		t.Errorf("the server got %s with %v", request.body, request.Header)
	}
	request.Answer(200, request.response(odd))
	expect(t, got, `{"jsonrpc":"2.0","id":1,"result":{"resultType":"complete",`+odd[1:]+`}`)
}

func TestResultsMeanWhatTheyDidInTheirRevision(t *testing.T) {
	o := newOlder()
	r := connect(t, o, defaults)
	for _, c := range [][3]string{
		{"tools/call", `"result":{"resultType":"task"}`, complete},
		{"resources/read", `"result":{"cacheScope":"public","contents":[]}`, `{"resultType":"complete","ttlMs":0,"cacheScope":"private","contents":[]}`},
		{"resources/read", `"error":{"code":-32002,"message":"none"}`, `{"id":1,"error":{"code":-32602,"message":"none"}}`},
	} {
		got := r.begin(t.Context(), user("ann"), c[0], plain)
		request := <-o.requests
		request.Answer(200, `{"id":`+request.id+`,`+c[1]+`}`)
		expect(t, got, c[2])
	}
}

func TestCallsWithOneIDGetTheirOwnProgressAndCancellation(t *testing.T) {
	o := newOlder()
	r := connect(t, o, defaults)
	ctx, leave := context.WithCancel(t.Context())
	left := r.begin(ctx, user("ann"), "tools/call", eliciting)
	first := <-o.requests
	stays := r.call(user("ann"), eliciting)
	second := <-o.requests

	first.Send(`{"method":"notifications/message","params":{"level":"info"}}`, progress(second.id), progress(first.id))
	expect(t, left, progress(`"mine"`))
	o.aside(second.session, progress(second.id))
	expect(t, stays, progress(`"mine"`))

	leave()
	expect(t, left, "error: ")
	o.awaitTold(t, `"notifications/cancelled","params":{"requestId":`+first.id)
	<-first.Context().Done()
	second.Answer(200, "\r\n"+second.response("{\r\n}"))
	expect(t, stays, `"id":1,"result":{"resultType":"complete"`)
}

func TestAQuestionBecomesARoundOfInput(t *testing.T) {
	o := newOlder()
	r := connect(t, o, defaults)
	got := r.call(user("ann"), eliciting)
	request := <-o.requests
	request.Send(`{"id":"p","method":"ping"}`, `{"id":"s","method":"sampling/createMessage"}`, question)
	state := stateIn(t, got)
	o.awaitTold(t, `"id":"p","jsonrpc":"2.0","result":{}`)
	o.awaitTold(t, `a kind that the client declared`)

	expect(t, r.call(user("bob"), answering(state)), "unknown_state")
	state = stateIn(t, r.call(user("ann"), eliciting+`,"requestState":"`+state+`"`)) // without the input, it is asked for again
	got = r.call(user("ann"), answering(state))
	o.awaitTold(t, answered)
	request.Send(request.response("{}")).Close()
	expect(t, got, complete)
	if expect(t, r.call(user("ann"), answering(state)), "unknown_state"); len(o.requests) > 0 {
		t.Error("the call was made again")
	}
}

func TestACallThatGetsNoInputIsCancelled(t *testing.T) {
	o, rules := newOlder(), defaults
	rules.InputTimeout = time.Millisecond
	r := connect(t, o, rules)
	got := r.call(user("ann"), eliciting)
	request := <-o.requests
	request.Send(question)
	state := stateIn(t, got)
	o.awaitTold(t, `"requestId":`+request.id)
	expect(t, r.call(user("ann"), answering(state)), "unknown_state")
}

func TestAQuestionThatNamesNoCallGoesOnlyToTheOneThatAsked(t *testing.T) {
	o := newOlder()
	r := connect(t, o, defaults)
	begin := func() (<-chan string, *request) { return r.call(user("ann"), eliciting), <-o.requests }
	quick, quickRequest := begin()
	asking, askingRequest := begin()
	o.aside(askingRequest.session, question)
	o.aside(askingRequest.session, progress(quickRequest.id)) // so the question has been read
	expect(t, quick, "progress")
	later, laterRequest := begin()
	quickRequest.succeed()
	expect(t, quick, complete)
	stateIn(t, asking)

	another, anotherRequest := begin()
	o.aside(askingRequest.session, strings.Replace(question, `"id":0`, `"id":1`, 1))
	o.aside(askingRequest.session, strings.Replace(question, `"id":0`, `"id":2`, 1))
	o.awaitTold(t, `"id":1,"jsonrpc"`)
	o.awaitTold(t, `"id":2,"jsonrpc"`)
	laterRequest.succeed()
	anotherRequest.succeed()
	expect(t, later, complete)
	expect(t, another, complete)
}

func TestAStreamThatTheServerClosesEarlyIsResumed(t *testing.T) {
	o := newOlder()
	got := connect(t, o, defaults).call(user("ann"), plain)
	request := <-o.requests
	request.Write("id: e1\nretry: 1\ndata:\n\n").Close()
	rest := <-o.requests
	if rest.Method != "GET" || rest.Header.Get("Last-Event-Id") != "e1" {
		t.Errorf("the server got %s with %v", rest.Method, rest.Header)
	}
	rest.Send(`{"id":"another","result":{"secret":1}}`, request.response("{}")).Close()
	expect(t, got, complete)
}

func TestListChangesReachTheCallersOwnSubscriptions(t *testing.T) {
	o := newOlder()
	r := connect(t, o, defaults)
	listen := func(name string) <-chan string {
		news := r.begin(t.Context(), user(name), mcp.Listen, `"notifications":{"toolsListChanged":true,"promptsListChanged":true,"resourceSubscriptions":["a"]}`)
		expect(t, news, `"notifications":{"toolsListChanged":true}}`)
		return news
	}
	const changed = `"method":"notifications/tools/list_changed","params":{"_meta":{"io.modelcontextprotocol/subscriptionId":1}}`
	first, second, bobs := listen("ann"), listen("ann"), listen("bob")
	o.aside("1", `{"method":"notifications/prompts/list_changed"}`)
	o.aside("1", `{"method":"notifications/tools/list_changed"}`)
	expect(t, first, changed)
	expect(t, second, changed)

	o.aside("1", "") // whatever changed meanwhile is covered
	expect(t, first, changed)

	o.change(func() { o.sessions["2"] <- ""; clear(o.sessions) })
	expect(t, bobs, `"result":{"_meta":{"io.modelcontextprotocol/subscriptionId":1}`)
}

func TestAQuestionDoesNotPassToAnotherCallWhenItsOwnIsGone(t *testing.T) {
	for name, play := range map[string]func(r route, ask, leave, finish func()){
		"its caller leaves":         func(_ route, ask, leave, _ func()) { ask(); leave() },
		"its caller has just left":  func(_ route, ask, leave, _ func()) { leave(); ask() },
		"its tool gives up waiting": func(r route, ask, _, finish func()) { ask(); r.Codec.(*mcpcodec.Codec).Pass(time.Minute); finish() },
	} {
		t.Run(name, func(t *testing.T) {
			o := newOlder()
			r := connect(t, o, defaults)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			asking, askingRequest := r.begin(ctx, user("ann"), "tools/call", eliciting), <-o.requests
			other, otherRequest := r.call(user("ann"), eliciting), <-o.requests
			ask := func() {
				o.aside(askingRequest.session, question)
				o.aside(askingRequest.session, progress(otherRequest.id)) // so the question has been read
				expect(t, other, "progress")
			}
			leave := func() { cancel(); o.awaitTold(t, `"requestId":`+askingRequest.id) }
			play(r, ask, leave, func() { askingRequest.succeed(); expect(t, asking, complete) })
			o.awaitTold(t, "belong to one running call")

			r.Codec.(*mcpcodec.Codec).Pass(time.Minute)
			o.aside(otherRequest.session, question)
			stateIn(t, other)
		})
	}
}

func TestACallGoesOnOnlyWithTheRightsThatBeganIt(t *testing.T) {
	o := newOlder()
	r := connect(t, o, defaults)
	got := r.call(user("ann"), eliciting)
	request := <-o.requests
	request.Send(question)
	state, narrowed := stateIn(t, got), user("ann")
	narrowed.DataScope = "SELF"
	request.Send(request.response("{}")).Close()
	expect(t, r.call(narrowed, answering(state)), "unknown_state")
	expect(t, r.call(user("ann"), answering(state)), complete)
}

func TestAProgressTokenCannotBreakAnEvent(t *testing.T) {
	o := newOlder()
	got := connect(t, o, defaults).call(user("ann"), "\"name\":\"x\",\"_meta\":{\"progressToken\":[\r\r]}")
	request := <-o.requests
	request.Send(progress(request.id), request.response("{}")).Close()
	expect(t, got, complete)
}
