package dispatch

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"sync/atomic"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/proxy/behind"
	"github.com/qifeng-gateway/qifeng/services/internal/database"
)

// An agent is one operation, as the SDK's a2asrv.RequestHandler. The gateway has decided whose tasks a caller may reach.
type agent struct {
	*Dispatcher
	op *config.Operation
}

func (a agent) lookUp(ctx context.Context, id a2a.TaskID) (*task, error) {
	t, err := a.get(ctx, string(id))
	if err == nil && t.Operation != a.op.Name {
		return nil, a2a.ErrTaskNotFound
	}
	return t, err
}

// show answers with a task, or with the error that came in its place.
func (a agent) show(ctx context.Context, t *task, err error, historyLength *int) (*a2a.Task, error) {
	var whole *a2a.Task
	if err == nil {
		whole, err = a.whole(ctx, t, historyLength)
	}
	return whole, a.refuse(ctx, err)
}

func (a agent) GetTask(ctx context.Context, r *a2a.GetTaskRequest) (*a2a.Task, error) {
	t, err := a.lookUp(ctx, r.ID)
	return a.show(ctx, t, err, r.HistoryLength)
}

// CancelTask answers at once. A task with something to undo or to reconcile is then still working.
func (a agent) CancelTask(ctx context.Context, r *a2a.CancelTaskRequest) (*a2a.Task, error) {
	why := "its caller cancelled it"
	if behind.From(ctx).ByGateway {
		why = "the gateway withdrew its authority"
	}
	t, err := a.lookUp(ctx, r.ID)
	if err == nil {
		t, err = a.change(ctx, t, func(t *task) error {
			if t.Phase == Ended && t.State != a2a.TaskStateCanceled {
				return a2a.NewError(a2a.ErrTaskNotCancelable, "the task has ended")
			} else if t.Stop != nil || t.Phase == Ended {
				return errUnchanged
			}
			t.cancel(why, a.op)
			return nil
		})
	}
	return a.show(ctx, t, err, nil)
}

func (a agent) SendMessage(ctx context.Context, r *a2a.SendMessageRequest) (a2a.SendMessageResult, error) {
	options := cmp.Or(r.Config, new(a2a.SendMessageConfig))
	t, err := a.take(ctx, r)
	if err == nil && !options.ReturnImmediately {
		for t, err = range a.versions(ctx, t) {
			if err != nil || t.Phase != Queued {
				break
			}
		}
	}
	return a.show(ctx, t, err, options.HistoryLength)
}

func (a agent) SendStreamingMessage(ctx context.Context, r *a2a.SendMessageRequest) iter.Seq2[a2a.Event, error] {
	t, err := a.take(ctx, r)
	return a.stream(ctx, t, err, cmp.Or(r.Config, new(a2a.SendMessageConfig)).HistoryLength)
}

func (a agent) SubscribeToTask(ctx context.Context, r *a2a.SubscribeToTaskRequest) iter.Seq2[a2a.Event, error] {
	t, err := a.lookUp(ctx, r.ID)
	if err == nil && t.Phase == Ended {
		err = a2a.NewError(a2a.ErrUnsupportedOperation, "the task has ended")
	}
	return a.stream(ctx, t, err, nil)
}

// stream gives the task as it stands, and then each event until it ends or needs input.
func (a agent) stream(ctx context.Context, t *task, err error, historyLength *int) iter.Seq2[a2a.Event, error] {
	first, err := a.show(ctx, t, err, historyLength)
	return func(yield func(a2a.Event, error) bool) {
		if open := yield(first, err); !open || err != nil || rests(t.State) {
			return
		}
		at, open := t.last(), true
		for t, err := range a.versions(ctx, t) {
			if err == nil {
				err = a.read(ctx, t, &at, func(e event) bool {
					if update := t.update(e); update != nil {
						open = yield(update, nil) && (e.Status == nil || !rests(e.Status.State))
					}
					return open
				})
			}
			if err != nil || !open { // without a last event, the gateway subscribes again
				return
			}
		}
	}
}

func rests(state a2a.TaskState) bool { return state.Terminal() || state == a2a.TaskStateInputRequired }

// versions yields a task, and then again whenever it has changed. It waits out an outage.
func (a agent) versions(ctx context.Context, t *task) iter.Seq2[*task, error] {
	return func(yield func(*task, error) bool) {
		var seen atomic.Int64
		changed := make(chan struct{}, 1)
		changed <- struct{}{} // it may have, before the watch began
		defer a.news.watch(t.ID, func(m mark) {
			if m.version > seen.Load() {
				retry.Nudge(changed)
			}
		})()
		for open := yield(t, nil); open; {
			if !retry.Await(ctx, changed) {
				yield(nil, ctx.Err())
				return
			}
			if next, err := a.get(ctx, t.ID); err == nil {
				seen.Store(next.Version)
				open = yield(next, nil)
			} else if !errors.Is(err, database.ErrUnavailable) {
				yield(nil, err)
				return
			}
		}
	}
}

func (agent) GetExtendedAgentCard(context.Context, *a2a.GetExtendedAgentCardRequest) (*a2a.AgentCard, error) {
	return nil, a2a.ErrExtendedCardNotConfigured
}

// A webhook would deliver events without seals.

func (agent) CreateTaskPushConfig(context.Context, *a2a.PushConfig) (*a2a.PushConfig, error) {
	return nil, a2a.ErrPushNotificationNotSupported
}

func (agent) GetTaskPushConfig(context.Context, *a2a.GetTaskPushConfigRequest) (*a2a.PushConfig, error) {
	return nil, a2a.ErrPushNotificationNotSupported
}

func (agent) ListTaskPushConfigs(context.Context, *a2a.ListTaskPushConfigRequest) (*a2a.ListTaskPushConfigResponse, error) {
	return nil, a2a.ErrPushNotificationNotSupported
}

func (agent) DeleteTaskPushConfig(context.Context, *a2a.DeleteTaskPushConfigRequest) error {
	return a2a.ErrPushNotificationNotSupported
}
