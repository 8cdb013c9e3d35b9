package fuzz

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/proxy/adapter"
)

const (
	// A request that takes longer than overdue stops the faults until it ends. So a
	// slow machine cannot starve it, and a restart cannot hide that it was stuck.
	overdue = 15 * time.Second
	// patience is how long a request may take in all before it counts as hung.
	patience = time.Minute
)

// A partner makes requests, and keeps a view of each.
type partner struct {
	keys      *config.Adapter
	transport *http.Transport
	adapter   *adapter.Adapter

	mu    sync.Mutex
	views []view
	open  sync.Map // of *time.Time: when each unfinished request began
}

func newPartner(t *testing.T, keys *config.Adapter) *partner {
	p := &partner{keys: keys, transport: &http.Transport{DisableCompression: true}}
	p.adapter = testkit.Must(adapter.New(adapter.Config{
		Gateway: keys.Gateway, AppID: keys.AppID, Signer: keys.SigningKey.Software, BankKeys: keys.BankKeys,
		Routes: []adapter.Route{{Path: "/a2a/", Kind: adapter.A2A}, {Path: "/mcp", Kind: adapter.MCP}}, Transport: p.transport, Decrypter: keys.Decrypter,
		ResumeFor: patience, Logger: slog.New(slog.DiscardHandler),
	}))
	t.Cleanup(p.transport.CloseIdleConnections)
	return p
}

// pursue asks until it has a final answer. A raw client resumes by itself. One
// behind the adapter must have no need to, once its stream has begun.
func (p *partner) pursue(r request, adapted bool) view {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	v, ask, began := view{request: r, adapted: adapted}, p.askRaw, time.Now()
	p.open.Store(&began, nil)
	defer p.open.Delete(&began)
	if adapted {
		ask = p.askAdapter
	}
	for backoff := (retry.Backoff{First: 20 * time.Millisecond, Last: lease}); ; {
		v.ending = ask(ctx, r, &v)
		if !passing[v.ending] || adapted && len(v.events) > 0 || !backoff.Wait(ctx) {
			break
		}
		if len(v.events) > 0 {
			r = request{task: v.taskID(), after: v.events[len(v.events)-1].cursor}
		}
	}
	v.took = time.Since(began)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.views = append(p.views, v)
	return v
}

func (p *partner) finished() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.views)
}

func (p *partner) hasOverdue() bool {
	for began := range p.open.Range {
		if time.Since(*began.(*time.Time)) > overdue {
			return true
		}
	}
	return false
}

// taskID is the task that the client was told of, if any.
func (v view) taskID() string {
	data := v.body
	if len(v.events) > 0 {
		data = v.events[0].data
	}
	read, _ := a2a.ReadEvent([]byte(data))
	return string(read.Task)
}

func (p *partner) post(ctx context.Context, target, body string) *http.Request {
	// A body that net/http cannot rewind is never sent twice under one nonce.
	r := testkit.Must(http.NewRequestWithContext(ctx, http.MethodPost, p.keys.Gateway+target, io.NopCloser(strings.NewReader(body))))
	r.ContentLength = int64(len(body))
	if body == "" {
		r.Body = http.NoBody
	}
	return r
}

func (p *partner) askRaw(ctx context.Context, r request, v *view) (ending string) {
	target, body, headers := r.wire()
	signed, post := testbed.Sign(p.keys, http.MethodPost, target, body, headers...), p.post(ctx, target, body)
	for name, value := range signed.Header {
		post.Header.Set(name, value)
	}
	response, err := p.transport.RoundTrip(post)
	if err != nil {
		return cut
	}
	defer func() { _ = response.Body.Close() }()
	verifier := testbed.Verifier(p.keys, signed.SignedRequest)
	if refusal := response.Header.Get(envelope.HeaderError); refusal != "" {
		return refusal
	} else if response.Header.Get(envelope.HeaderHead) != "" {
		return v.verifyWhole(verifier, response)
	} else if response.StatusCode == http.StatusBadGateway { // nginx's own
		return cut
	}
	verifier.TaskID, verifier.ResumeAfter = r.task, r.after.Seq
	return v.verifyStream(verifier.Stream(response.Body))
}

func (v *view) verifyWhole(verifier *envelope.Verifier, response *http.Response) (ending string) {
	received, err := io.ReadAll(response.Body)
	if err != nil {
		return cut
	}
	head, body, err := verifier.Response(&envelope.Response{
		Status: response.StatusCode, Head: response.Header.Get(envelope.HeaderHead), Seal: response.Header.Get(envelope.HeaderSeal), Body: received,
	})
	if err != nil {
		return err.Error()
	}
	return v.takeWhole(head.Status, body)
}

func (v *view) takeWhole(status int, body []byte) (ending string) {
	if status != http.StatusOK {
		return endingOf(body)
	}
	v.body = string(body)
	return complete
}

func (v *view) verifyStream(stream *envelope.StreamReader) (ending string) {
	for {
		e, err := stream.Next()
		switch end, ended := errors.AsType[*envelope.EndError](err); {
		case err == nil:
			v.events = append(v.events, event{e.Cursor, string(e.Data), e.Resync})
		case ended:
			return string(end.Reason)
		case errors.Is(err, envelope.ErrTruncated):
			return cut
		case errors.Is(err, io.EOF):
			return complete
		default:
			return err.Error()
		}
	}
}

func (p *partner) askAdapter(ctx context.Context, r request, v *view) (ending string) {
	target, body, headers := r.wire()
	post := p.post(ctx, target, body)
	for i := 0; i < len(headers); i += 2 {
		post.Header.Set(headers[i], headers[i+1])
	}
	response, err := p.adapter.RoundTrip(post)
	if err != nil {
		return err.Error()
	}
	defer func() { _ = response.Body.Close() }()
	if response.Header.Get("Content-Type") != sse.MediaType {
		return v.takeWhole(response.StatusCode, testkit.Must(io.ReadAll(response.Body)))
	}
	return v.readNative(bufio.NewScanner(response.Body))
}

// readNative reads what an agent would. Each event's data is one line.
func (v *view) readNative(lines *bufio.Scanner) (ending string) {
	var cursor envelope.Cursor
	for failed := false; lines.Scan(); {
		switch field, value, _ := strings.Cut(lines.Text(), ": "); {
		case field == "id":
			cursor, _ = envelope.ParseCursor(value) // the checker refuses the zero Cursor
		case field == "event":
			failed = value == "error"
		case field == "data" && failed:
			return endingOf([]byte(value))
		case field == "data":
			v.events = append(v.events, event{cursor: cursor, data: value})
		}
	}
	if err := lines.Err(); err != nil {
		return err.Error()
	}
	return complete
}

// converse takes a task through its turns, while others retry and subscribe.
func (p *partner) converse(name string, source *rand.Rand) {
	dice := rand.New(rand.NewPCG(source.Uint64(), 0)) // so that an early end leaves later tasks as they were
	var onlookers sync.WaitGroup
	defer onlookers.Wait()
	meanwhile := func(r request) {
		if delay, adapted := between(dice, 0, lease), dice.IntN(2) == 0; dice.IntN(2) == 0 {
			onlookers.Go(func() {
				time.Sleep(delay)
				p.pursue(r, adapted)
			})
		}
	}
	var task string
	for turn, turns := 1, 1+dice.IntN(3); turn <= turns; turn++ {
		next := plan{Chunks: dice.IntN(20), Pace: between(dice, 0, 50*time.Millisecond), Ending: inputRequired, Recap: dice.IntN(2) == 0}
		if turn == turns {
			next.Ending = completed
		}
		send := request{message: message{fmt.Sprint(name, ".", turn), task, next}, whole: dice.IntN(5) == 0}
		meanwhile(send)
		v := p.pursue(send, dice.IntN(2) == 0)
		if v.ending != complete {
			return
		}
		task = v.taskID()
		meanwhile(request{task: task})
		if len(v.events) > 0 {
			meanwhile(request{task: task, after: v.events[dice.IntN(len(v.events))].cursor})
		}
	}
}
