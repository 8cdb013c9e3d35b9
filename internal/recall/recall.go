// Package recall asks upstreams to cancel the tasks whose authority was withdrawn.
package recall

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/a2a"
	"github.com/qifeng-gateway/qifeng/internal/audit"
	"github.com/qifeng-gateway/qifeng/internal/history"
	"github.com/qifeng-gateway/qifeng/internal/mcp"
	"github.com/qifeng-gateway/qifeng/internal/owners"
	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/internal/revocation"
	"github.com/qifeng-gateway/qifeng/internal/tasks"
	"github.com/qifeng-gateway/qifeng/internal/upstream"
)

const (
	// patience is how long an upstream has to show a task as cancelled.
	patience = 10 * time.Second
	// storePatience outlasts an outage that a recorder survives. Whoever takes its task over decides afresh.
	storePatience = time.Minute
	parallelism   = 16
)

// A Recaller cancels tasks under the gateway's own identity.
type Recaller struct {
	Owners      *owners.Table
	Tasks       *tasks.Manager
	Upstreams   upstream.Directory
	Revocations revocation.Table
	Audit       *audit.Log
	Log         *slog.Logger

	ctx     context.Context
	turns   chan struct{}
	news    chan revocation.List
	working sync.WaitGroup
}

// Start works until ctx ends. The function that it returns then waits for that.
func (r *Recaller) Start(ctx context.Context) (wait func()) {
	r.ctx, r.turns, r.news = ctx, make(chan struct{}, parallelism), make(chan revocation.List, 1)
	r.working.Go(r.sweepOnNews)
	return r.working.Wait
}

// Recall cancels a running task in the background. If it completes first, it is listed.
func (r *Recaller) Recall(task history.Task) {
	if r.ctx.Err() != nil {
		return
	}
	r.working.Go(func() {
		select {
		case r.turns <- struct{}{}:
			defer func() { <-r.turns }()
		case <-r.ctx.Done(): // whoever takes the task over finds the same
			return
		}
		if err := retry.Persist(r.ctx, storePatience, func() error { return r.recall(task, false) }); err != nil {
			r.Log.Error("a task could not be recalled", "route", task.Route, "task", task.ID, "error", err)
		}
	})
}

// recall marks the task first, so that one gateway asks, and a crash leaves it listed.
// An untracked task may have ended long ago.
func (r *Recaller) recall(task history.Task, untracked bool) error {
	client := r.Upstreams.Get(task.Route)
	if client == nil {
		return nil
	}
	cancel := r.cancelMCP
	if _, isA2A := client.Route.Protocol.(a2a.Protocol); isA2A && untracked {
		cancel = r.cancelUntrackedA2A
	} else if isA2A {
		cancel = r.cancelA2A
	}
	name := owners.Task(task.Route, task.ID)
	entry, marked, err := r.Owners.Mark(r.ctx, name, owners.Running, owners.Reconciling)
	if !marked {
		return err
	}

	intent := r.Audit.Insist(audited(task, entry))
	ctx, stop := context.WithTimeout(context.WithoutCancel(r.ctx), patience)
	defer stop()
	log := r.Log.With("route", task.Route, "task", task.ID, "app", entry.Owner.App)
	if err := cancel(ctx, client, task, entry); err != nil {
		log.Error("ALERT: a task's authority was withdrawn, and it was not cancelled: reconciling, do not retry", "alert", true, "error", err)
		r.Audit.Conclude(intent, "", audit.Outcome{End: audit.Reconciling, Alert: true})
		return nil
	}
	r.Audit.Conclude(intent, "", audit.Outcome{End: audit.Stopped})
	log.Info("a task's authority was withdrawn, and it has stopped")
	_, _, err = r.Owners.Mark(ctx, name, owners.Reconciling, owners.Stopped)
	return err
}

// audited names the task's creator, whose authority was withdrawn.
func audited(task history.Task, entry owners.Entry) audit.Call {
	c := audit.CallBy(&entry.Caller)
	c.Route, c.Operation, c.Resources, c.Tool, c.Decision = task.Route, "cancel", []string{"task:" + task.ID}, entry.Tool, audit.Recall
	return c
}

// cancelA2A succeeds only if the task ends without having completed.
func (r *Recaller) cancelA2A(ctx context.Context, client *upstream.Client, task history.Task, entry owners.Entry) error {
	request := tasks.OwnRequest(client.Route, task.ID, entry, http.MethodPost, ":cancel")
	request.Body, request.Header["content-type"] = []byte("{}"), "application/json"
	defer func() { _, _ = r.Tasks.Refresh(ctx, task, envelope.Cursor{}) }() // a resting task has no recorder
	for backoff, asked := pace(), false; ; asked = true {
		status, body, err := client.Ask(ctx, request)
		if err != nil {
			return err
		}
		switch stopped, ended := a2a.Stopped(body); {
		case status == http.StatusOK && stopped:
			return nil
		case ended:
			return errors.New("the task has completed")
		case status != http.StatusOK && asked:
			return fmt.Errorf("the upstream answered %d", status)
		case !backoff.Wait(ctx):
			return errors.New("the task is still running")
		}
		request = tasks.OwnRequest(client.Route, task.ID, entry, http.MethodGet, "")
	}
}

func (r *Recaller) cancelUntrackedA2A(ctx context.Context, client *upstream.Client, task history.Task, entry owners.Entry) error {
	status, body, _ := client.Ask(ctx, tasks.OwnRequest(client.Route, task.ID, entry, http.MethodGet, ""))
	if _, ended := a2a.Stopped(body); ended || status == http.StatusNotFound {
		return nil
	}
	return r.cancelA2A(ctx, client, task, entry)
}

// cancelMCP looks first, since the gateway does not follow these tasks.
func (r *Recaller) cancelMCP(ctx context.Context, client *upstream.Client, task history.Task, entry owners.Entry) error {
	ask := func(method string) ([]byte, error) {
		header, body := mcp.TaskRequest(method, task.ID)
		_, answer, err := client.Ask(ctx, &upstream.Request{
			Method: http.MethodPost, Target: client.Route.Upstream.EscapedPath(), Header: header, Body: body, Caller: &entry.Caller,
		})
		return answer, err
	}
	for backoff, asked := pace(), false; ; asked = true {
		answer, err := ask("tasks/get")
		if err != nil {
			return err
		}
		switch status := mcp.TaskStatus(answer); {
		case status == "cancelled", status == "failed", !asked && (status == "completed" || status == mcp.TaskUnknown):
			return nil
		case status == "completed":
			return errors.New("the task has completed")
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
