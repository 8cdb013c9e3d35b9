package adapter

import (
	"net/http"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
)

// holds reports whether this exchange's artifacts wait for their task to complete.
func (x *exchange) holds() bool {
	return x.config.HoldArtifacts && x.binding.hasTasks && !a2a.AsksForCard(x.operation)
}

// checkSeals lets nothing pass for formal before its task has completed.
func (x *exchange) checkSeals(data []byte) error {
	if !x.binding.hasTasks {
		return nil
	} else if err := a2a.CheckSeals(data); err != nil {
		return ownFault(http.StatusBadGateway, "not_formal", "%v", err)
	}
	return nil
}

// holdWhole leaves an answer only the artifacts of completed tasks.
func (x *exchange) holdWhole(got *answer) (err error) {
	if !x.holds() || got.head.Status >= http.StatusBadRequest {
		return nil
	}
	if got.body, err = a2a.OnlyCompletedArtifacts(x.operation.Name, got.body); err != nil {
		return ownFault(http.StatusBadGateway, "not_held", "%v, so its artifacts cannot be held", err)
	}
	delete(got.head.Headers, "etag")
	return nil
}

// A hold keeps one stream's artifacts back. It outlasts resumes, and goes with the stream.
type hold struct {
	limit     int
	events    []byte // as the agent will get them
	completed bool
}

// pass appends what the agent may have, now that this event is verified.
func (h *hold) pass(dst []byte, event envelope.Event) ([]byte, error) {
	read, _ := a2a.ReadEvent(event.Data)
	switch {
	case h.completed, event.Withheld, event.Opaque:
		return event.AppendNative(dst), nil
	case read.State == a2a.Completed:
		dst, h.events, h.completed = append(dst, h.events...), nil, true
		return event.AppendNative(dst), nil
	case read.Kind == a2a.ArtifactUpdate, read.Kind == a2a.Other && string(event.Type) != "error": // what is not understood may be one
		h.events = event.AppendNative(h.events)
		return dst, h.checkSize()
	case read.Kind == a2a.Snapshot:
		event.Data = a2a.WithoutArtifacts(event.Data)
		h.replace(read.ArtifactUpdates())
	}
	if read.Phase == a2a.Terminal {
		h.events = nil
	}
	if len(h.events) > 0 { // an agent that resumed from here by itself would miss them
		event.Cursor = envelope.Cursor{}
	}
	return event.AppendNative(dst), h.checkSize()
}

// replace takes a snapshot's artifacts, if it has any, since they sum up the updates before it.
func (h *hold) replace(updates [][]byte) {
	if len(updates) > 0 {
		h.events = nil
	}
	for _, data := range updates {
		h.events = sse.Event{Data: data}.Append(h.events)
	}
}

func (h *hold) checkSize() error {
	if len(h.events) <= h.limit {
		return nil
	}
	h.events = nil
	return ownFault(http.StatusBadGateway, "too_much_held", "the task's artifacts are over the %d bytes that the adapter holds; get the task once it has completed", h.limit)
}
