package pipeline

import (
	"context"
	"errors"
	"fmt"

	"github.com/qifeng-gateway/qifeng/internal/auth/access"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/state/owners"
	"github.com/qifeng-gateway/qifeng/internal/state/tasklog"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
	"github.com/qifeng-gateway/qifeng/proxy/internal/tasks"
)

// roundIntervals is how many rechecks pass between two rounds of the tasks that no recorder watches.
const roundIntervals = 12

// oversee has a task that is being recorded cancelled once its creator may no longer run it.
func (g *Gateway) oversee(task tasklog.Task, entry owners.Entry, adopted bool) (stop func()) {
	unwatch := g.watchTask(task, entry, g.recaller.Recall)
	if _, why := g.current.Load().termsOf(task, entry); why != nil && (!adopted || g.fleet.Leads()) {
		g.recaller.Recall(task) // the config changed while the upstream was asked, or while nobody recorded
	}
	if !adopted {
		return unwatch
	}
	release := g.limiter.Adopt(g.current.Load().identifier.Partners.Scopes(&entry.Caller))
	return func() { unwatch(); release() }
}

// watchTask calls end once a revocation, a reload or the policy refuses the task.
func (g *Gateway) watchTask(task tasklog.Task, entry owners.Entry, end func(tasklog.Task)) (stop func()) {
	stop, err := g.reauthorizer.Admit(&access.Watch{
		Asker: access.Asker{Caller: &entry.Caller}, Needs: access.ToGoOn(task.Route, entry), Tools: []string{entry.Tool}, Patient: true,
		Current: func() access.Asker {
			asker, _ := g.current.Load().termsOf(task, entry)
			return asker
		},
		Review: func() *relay.End {
			if _, why := g.current.Load().termsOf(task, entry); why != nil {
				return access.Withdrawn(why)
			}
			return nil
		},
		End: func(*relay.End) { end(task) },
	})
	if err != nil {
		end(task)
		return func() {}
	}
	return stop
}

// taskWithdrawn is tasks.Rounds.Withdrawn. An MCP task that may go on is watched from then on.
func (g *Gateway) taskWithdrawn(ctx context.Context, task tasklog.Task, entry owners.Entry, waits bool) (why, err error) {
	s := g.current.Load()
	if waits { // its next input is decided when it comes
		_, why = s.routeOf(task, entry)
		return why, nil
	}
	asker, why := s.termsOf(task, entry)
	if why != nil {
		return why, nil
	}
	if err := g.reauthorizer.Check(&entry.Caller, entry.Tool); errors.As(err, new(access.Revoked)) {
		return err, nil
	}
	denials, err := asker.Decide(ctx, s.policy, access.ToGoOn(task.Route, entry))
	switch {
	case errors.Is(err, access.ErrTooComplex):
		return err, nil
	case err != nil:
		return nil, err
	case denials[0] != nil:
		return denials[0], nil
	case entry.Tool != "":
		g.watchMCPTask(task, entry, mcpWatchMemory/2) // the rest is for new tasks, which are likelier to be running
	}
	return nil, nil
}

// termsOf returns who asks for a task under this config, and why that ends it whatever the policy says, if it does.
func (s *snapshot) termsOf(task tasklog.Task, entry owners.Entry) (_ access.Asker, why error) {
	asker := access.Asker{Caller: &entry.Caller, Route: task.Route, Operation: access.Recording}
	route, why := s.routeOf(task, entry)
	if why != nil {
		return asker, why
	}
	asker.Class = route.Class
	begunBy := []call.Operation{{Name: a2a.SendMessage}, {Name: a2a.SendStreamingMessage}}
	if entry.Tool != "" {
		asker.Operation, begunBy = mcp.CallTool, []call.Operation{{Name: mcp.CallTool, Resource: entry.Tool}}
	}
	service := s.config.Partners.Service(&entry.Caller)
	if service != nil {
		asker.Caller = service.Now(entry.Caller)
	}
	if keeper := s.routes[task.Route].catalogue; keeper != nil {
		classes := keeper.WithoutPins()
		if fault := classes.Check(entry.Tool, asker.Caller); fault != nil {
			return asker, fmt.Errorf("the catalogue refuses its tool: %s", fault.Message)
		}
		asker.Class = classes.Find(entry.Tool).Class
	}
	return asker, s.config.Partners.CheckTask(asker, entry, begunBy)
}

// routeOf returns why no task may run on its route, if none may.
func (s *snapshot) routeOf(task tasklog.Task, entry owners.Entry) (_ *call.Route, why error) {
	client := s.routes[task.Route].client
	if client == nil {
		return nil, errors.New("its route has been removed")
	}
	_, isMCP := client.Route.Protocol.(mcp.Protocol)
	if entry.Tool == "" && !bindingOf(client.Route).recordsTasks() || entry.Tool != "" && !isMCP {
		return nil, errors.New("its route is of another kind")
	}
	if client.Route.ServerOf(task.ID) < 0 {
		return nil, errors.New("its server has been removed")
	}
	if entry.Owner.Unsigned && !client.Route.Open.Has(entry.Tool) {
		return nil, errors.New("it is a stock client's, and what began it is no longer open")
	}
	if s.config.Routes.BarRoute(client.Route) {
		return nil, errors.New("its route is classed L3")
	}
	return client.Route, nil
}

func cancelTask(ctx context.Context, order tasks.Order) error {
	return bindingOf(order.Client.Route).cancel(ctx, order)
}
