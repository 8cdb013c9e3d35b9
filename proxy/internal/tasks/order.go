package tasks

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/internal/state/owners"
	"github.com/qifeng-gateway/qifeng/internal/state/tasklog"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
)

// An Order is one task to cancel.
type Order struct {
	Client *upstream.Client

	tasks     *Manager
	task      tasklog.Task
	entry     owners.Entry
	untracked bool // it may have ended long ago
	repeated  bool // so a completion may have come after the withdrawal
}

var (
	errTooLate   = errors.New("nothing is left to cancel")
	errCompleted = fmt.Errorf("the task has completed, so %w", errTooLate)
	errGone      = fmt.Errorf("the upstream does not know the task, so %w", errTooLate)
)

// stopA2A succeeds only if the task ends without having completed.
func (o Order) stopA2A(ctx context.Context) error {
	request := OwnRequest(o.Client.Route, o.task.ID, o.entry, http.MethodPost, ":cancel")
	request.Body, request.Header["content-type"] = []byte("{}"), "application/json"
	defer func() { _, _ = o.tasks.Refresh(ctx, o.task, envelope.Cursor{}) }() // a resting task has no recorder
	for backoff, asked := pace(), false; ; asked = true {
		status, body, err := o.Client.Ask(ctx, request)
		if err != nil {
			return err
		}
		switch stopped, ended := a2a.Stopped(body); {
		case status == http.StatusOK && stopped:
			return nil
		case ended:
			return errCompleted
		case status == http.StatusNotFound && asked:
			return errGone
		case status != http.StatusOK && asked:
			return fmt.Errorf("the upstream answered %d", status)
		case !backoff.Wait(ctx):
			return errors.New("the task is still running")
		}
		request = OwnRequest(o.Client.Route, o.task.ID, o.entry, http.MethodGet, "")
	}
}

// CancelA2A looks first at a task that is not tracked.
func (o Order) CancelA2A(ctx context.Context) error {
	if !o.untracked || o.repeated {
		return o.stopA2A(ctx)
	}
	status, body, _ := o.Client.Ask(ctx, OwnRequest(o.Client.Route, o.task.ID, o.entry, http.MethodGet, ""))
	if _, ended := a2a.Stopped(body); ended || status == http.StatusNotFound {
		return nil
	}
	return o.stopA2A(ctx)
}

// CancelMCP looks first, since the gateway does not follow these tasks.
func (o Order) CancelMCP(ctx context.Context) error {
	ask := func(method string) ([]byte, error) {
		header, body := mcp.TaskRequest(method, o.task.ID)
		_, answer, err := o.Client.Ask(ctx, &upstream.Request{
			Method: http.MethodPost, Target: o.Client.Route.Upstream.EscapedPath(), Header: header, Body: body, Caller: &o.entry.Caller,
		})
		return answer, err
	}
	for backoff, asked := pace(), false; ; asked = true {
		answer, err := ask("tasks/get")
		if err != nil {
			return err
		}
		switch status := mcp.TaskStatus(answer); {
		case status == "cancelled", status == "failed", !asked && !o.repeated && (status == "completed" || status == mcp.TaskUnknown):
			return nil
		case status == "completed":
			return errCompleted
		case status == mcp.TaskUnknown:
			return errGone
		case !asked:
			if _, err := ask("tasks/cancel"); err != nil {
				return err
			}
		}
		if !backoff.Wait(ctx) {
			return errors.New("the task is still running")
		}
	}
}

func pace() *retry.Backoff {
	return &retry.Backoff{First: 100 * time.Millisecond, Last: 2 * time.Second}
}
