package catalogue

import (
	"context"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/retry"
)

// listen keeps a subscription of the gateway's own, since no caller need have one.
func (k *Keeper) listen(ctx context.Context) {
	backoff := retry.Backoff{First: 200 * time.Millisecond, Last: max(k.Poll, time.Second)}
	for ; ctx.Err() == nil; backoff.Wait(ctx) {
		if began := time.Now(); k.subscribe(ctx) {
			k.failed(false) // it may have ended because the server did
			if time.Since(began) > time.Second {
				backoff.Reset()
			}
		}
	}
}

// subscribe follows one subscription to its end, and reports whether there was one. Without any, the polls remain.
func (k *Keeper) subscribe(ctx context.Context) (subscribed bool) {
	discovery, err := discover(ctx, k.client)
	interest := mcp.ChangesToldOf(discovery)
	if err != nil || len(interest.Lists) == 0 {
		return false
	}
	header, body := interest.Request()
	response, err := k.client.Follow(ctx, ownRequest(k.client, header, body), time.Now().Add(pageTimeout))
	if err != nil {
		return false
	}
	defer response.Close()
	for events := response.Events(k.client.MaxEvent); response.IsStream(); {
		event, err := events.Next()
		if err != nil {
			break
		}
		if k.Hear(event.Data); !subscribed && mcp.ReadInbound(event.Data).Acknowledges("") {
			subscribed = true
			response.SetDeadline(time.Time{})
			for _, poller := range k.pollers { // for what changed since the last look
				poller.Ask()
			}
		}
	}
	return subscribed
}
