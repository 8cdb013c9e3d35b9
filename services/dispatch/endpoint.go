package dispatch

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"slices"
	"sync/atomic"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/protocol/upstreamctx"
	"github.com/qifeng-gateway/qifeng/services/dispatch/internal/wire"
)

// An endpoint is the way to one operation's workers.
type endpoint struct {
	*config.Operation
	transport *http.Transport
	signer    *upstreamctx.Signer
}

// A miss is a request that got no proper end. Its problem quotes nothing that the worker wrote.
type miss struct {
	problem string
	sent    bool
}

func (m *miss) Error() string { return m.problem }

// call sends a step, and hands over the reports in the groups in which they come, up to the end. Its error is keep's, or a *miss.
func (e *endpoint) call(ctx context.Context, t *task, messages []wire.Message, keep func([]wire.Report) error) error {
	var connected atomic.Bool
	request, err := e.request(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }}), t, messages)
	if err != nil {
		return err
	}
	response, err := e.transport.RoundTrip(request)
	if err != nil && !connected.Load() {
		return &miss{problem: "the worker cannot be reached: " + err.Error()}
	} else if err != nil {
		return cut(ctx)
	}
	defer func() { _ = response.Body.Close() }() // all that counts has been read
	if status := response.StatusCode; status != http.StatusOK {
		// A refusal comes before the work. Any other status may follow it, or be that of a proxy which has given up.
		return &miss{problem: fmt.Sprintf("the worker answered with status %d", status), sent: !slices.Contains(refusals, status)}
	}
	return (&answer{room: maxBytes - t.Size, begun: map[string]bool{}}).read(ctx, response.Body, keep)
}

var refusals = []int{http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound, http.StatusRequestEntityTooLarge, http.StatusTooManyRequests}

func cut(ctx context.Context) *miss {
	return &miss{cmp.Or(context.Cause(ctx), errors.New("the worker's answer was cut before its end")).Error(), true}
}

func (e *endpoint) request(ctx context.Context, t *task, messages []wire.Message) (*http.Request, error) {
	var body bytes.Buffer
	encoder := json.NewEncoder(&body)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(wire.Request{
		Task: t.ID, ContextID: t.ContextID, Operation: t.Operation, Generation: t.Generation, Step: t.Step, Attempt: t.Failures + 1,
		IdempotencyKey: t.workersKey(), Undo: t.Undoing, Checkpoint: t.Checkpoint, Messages: messages,
	}); err != nil {
		return nil, err
	}
	return wire.Mark.Post(ctx, e.signer, e.Worker, &t.Caller, body.Bytes())
}

// An answer is a worker's, as far as it has been read.
type answer struct {
	room  int
	begun map[string]bool // artifacts
}

func (a *answer) read(ctx context.Context, body io.Reader, keep func([]wire.Report) error) error {
	var group []wire.Report
	var more bool // lines are at hand
	lines := bufio.NewScanner(body)
	lines.Buffer(nil, wire.MaxReport)
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		n, line, err := bufio.ScanLines(data, atEOF)
		more = bytes.IndexByte(data[n:], '\n') >= 0
		return n, line, err
	})
	for lines.Scan() {
		var r wire.Report
		if len(lines.Bytes()) > 0 { // an empty line keeps a connection alive
			if problem := a.parse(lines.Bytes(), &r); problem != "" && ctx.Err() != nil {
				break
			} else if problem != "" {
				return &miss{"a report of the worker's " + problem, true}
			}
			group = append(group, r)
		}
		if len(group) > 0 && (!more || r.End != "") {
			if err := keep(group); err != nil || r.End != "" {
				return err
			}
			group = nil
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return &miss{"a report of the worker's is over 8 MiB", true}
	}
	return cut(ctx)
}

func (a *answer) parse(line []byte, r *wire.Report) (problem string) {
	if json.Unmarshal(line, r) != nil {
		return "is not a line of JSON with the right types"
	}
	kinds := slices.DeleteFunc([]bool{r.Progress != "", r.Artifact != nil, r.Document != nil, len(r.Content) > 0, r.End != ""}, func(has bool) bool { return !has })
	const overhead = 100     // of a stored event
	if len(r.Content) == 0 { // which has limits of its own
		a.room -= len(line) + overhead
	}
	switch {
	case len(kinds) != 1:
		return "must have one of progress, artifact, document, content and end"
	case r.End != "" && !slices.Contains([]wire.End{wire.Step, wire.Input, wire.Completed, wire.Failed, wire.Retry}, r.End):
		return "has an end other than step, input, completed, failed and retry"
	case len(r.Checkpoint) > wire.MaxCheckpoint || len(r.Text)+len(r.Progress) > wire.MaxCheckpoint:
		return "has a checkpoint or a text of over 64 KiB"
	case r.End != "":
	case a.room < 0:
		return "takes the task over 64 MiB"
	case r.Artifact == nil:
	case r.Artifact.ID == "" || len(r.Artifact.Parts) == 0:
		return "has an artifact that lacks its artifactId or parts"
	case r.Artifact.Append && !a.begun[r.Artifact.ID]:
		return "appends to an artifact that this answer has not begun"
	default:
		a.begun[r.Artifact.ID] = true
	}
	return ""
}
