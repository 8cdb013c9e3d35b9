package admit

import (
	"context"
	"fmt"
	"io"
	"iter"
	"net/http"
	"sync/atomic"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2asrv"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/retry"
)

// A desk is the part of the bank that a case can steer. Its work waits at a
// gate, so that a fault meets it under way however slow the machine is.
type desk struct {
	gate atomic.Pointer[gate]
	fx   *mcp.Server
}

type gate struct {
	opened  context.Context
	open    context.CancelFunc
	waiting atomic.Int64
}

func newDesk(mux *http.ServeMux) *desk {
	d := &desk{fx: mcp.NewServer(&mcp.Implementation{Name: "fx", Version: "1"}, nil)}
	d.newGate()
	d.offer("fx_rate", "Quote a rate.")
	d.offer("fx_trade", "Buy or sell a currency.")
	mux.Handle("/fx", mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return d.fx }, &mcp.StreamableHTTPOptions{Stateless: true}))
	mux.Handle("/desk/", http.StripPrefix("/desk", a2asrv.NewRESTHandler(a2asrv.NewHandler(d))))
	mux.HandleFunc("POST /http/drafts", func(w http.ResponseWriter, r *http.Request) {
		if d.pass(r.Context()) {
			_, _ = io.WriteString(w, "drafted")
		}
	})
	mux.HandleFunc("POST /http/", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "done") })
	mux.HandleFunc("GET /http/ticker", func(w http.ResponseWriter, r *http.Request) {
		if tick(w, 1); d.pass(r.Context()) {
			tick(w, 2)
			tick(w, 3)
		}
	})
	mux.HandleFunc("GET /http/crash", func(w http.ResponseWriter, _ *http.Request) {
		tick(w, 1)
		panic(http.ErrAbortHandler)
	})
	return d
}

func tick(w http.ResponseWriter, n int) {
	w.Header().Set("Content-Type", sse.MediaType)
	_, _ = fmt.Fprintf(w, "data: tick %d\n\n", n)
	_ = http.NewResponseController(w).Flush()
}

func (d *desk) newGate() *gate {
	g := new(gate)
	g.opened, g.open = context.WithCancel(context.Background())
	d.gate.Store(g)
	return g
}

// pass reports whether the gate opened in time.
func (d *desk) pass(ctx context.Context) bool {
	g := d.gate.Load()
	g.waiting.Add(1)
	return retry.Await(ctx, g.opened.Done())
}

// offer adds a tool, or changes its description.
func (d *desk) offer(name, description string) {
	mcp.AddTool(d.fx, &mcp.Tool{Name: name, Description: description}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "7.1042"}}}, nil, nil
	})
}

// Execute makes an artifact of the message, once the gate opens.
func (d *desk) Execute(ctx context.Context, task *a2asrv.ExecutorContext) iter.Seq2[a2a.Event, error] {
	return func(yield func(a2a.Event, error) bool) {
		_ = yield(a2a.NewSubmittedTask(task, task.Message), nil) &&
			yield(a2a.NewStatusUpdateEvent(task, a2a.TaskStateWorking, nil), nil) &&
			d.pass(ctx) &&
			yield(a2a.NewArtifactEvent(task, task.Message.Parts...), nil) &&
			yield(a2a.NewStatusUpdateEvent(task, a2a.TaskStateCompleted, nil), nil)
	}
}

func (d *desk) Cancel(_ context.Context, task *a2asrv.ExecutorContext) iter.Seq2[a2a.Event, error] {
	return func(yield func(a2a.Event, error) bool) {
		yield(a2a.NewStatusUpdateEvent(task, a2a.TaskStateCanceled, nil), nil)
	}
}
