package catalogue

import (
	"context"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/retry"
)

// listen keeps a subscription of the gateway's own, since no caller need have one.
func (w *watch) listen(ctx context.Context) {
	backoff := retry.Backoff{First: 200 * time.Millisecond, Last: max(w.keeper.Poll, time.Second)}
	for ; ctx.Err() == nil; backoff.Wait(ctx) {
		if began := time.Now(); w.subscribe(ctx) {
			w.failed(false) // it may have ended because the server did
			if time.Since(began) > time.Second {
				backoff.Reset()
			}
		}
	}
}

// subscribe follows one subscription to its end, and reports whether there was one. Without any, the polls remain.
func (w *watch) subscribe(ctx context.Context) (subscribed bool) {
	discovery, err := discover(ctx, w.client)
	interest := mcp.ChangesToldOf(discovery)
	if err != nil || len(interest.Lists) == 0 {
		return false
	}
	header, body := interest.Request()
	response, err := w.client.Follow(ctx, ownRequest(w.client, header, body), time.Now().Add(pageTimeout))
	if err != nil {
		return false
	}
	defer response.Close()
	for events := response.Events(w.client.MaxEvent); response.IsStream(); {
		event, err := events.Next()
		if err != nil {
			break
		}
		if w.hear(event.Data); !subscribed && mcp.ReadInbound(event.Data).Acknowledges("") {
			subscribed = true
			response.SetDeadline(time.Time{})
			for _, poller := range w.pollers { // for what changed since the last look
				poller.Ask()
			}
		}
	}
	return subscribed
}
