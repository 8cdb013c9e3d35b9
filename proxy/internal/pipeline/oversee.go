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
	unwatch, err := g.reauthorizer.Admit(&access.Watch{
		Asker: access.Asker{Caller: &entry.Caller}, Needs: access.ToGoOn(task.Route, entry), Patient: true,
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
		End: func(*relay.End) { g.recaller.Recall(task) },
	})
	if err != nil {
		g.recaller.Recall(task)
		unwatch = func() {}
	} else if _, why := g.current.Load().termsOf(task, entry); why != nil && (!adopted || g.fleet.Leads()) {
		g.recaller.Recall(task) // the config changed while the upstream was asked, or while nobody recorded
	}
	if !adopted {
		return unwatch
	}
	release := g.limiter.Adopt(g.current.Load().identifier.Partners.Scopes(&entry.Caller))
	return func() { unwatch(); release() }
}

// taskWithdrawn is recall.Rounds.Withdrawn.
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
	denials, err := asker.Decide(ctx, s.policy, access.ToGoOn(task.Route, entry))
	if errors.Is(err, access.ErrTooComplex) {
		return err, nil
	} else if err != nil || denials[0] == nil {
		return nil, err
	}
	return denials[0], nil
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
	if keeper := s.catalogues[task.Route]; keeper != nil {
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
	client := s.upstreams[task.Route]
	if client == nil {
		return nil, errors.New("its route has been removed")
	}
	_, isMCP := client.Route.Protocol.(mcp.Protocol)
	if entry.Tool == "" && !bindingOf(client.Route).recordsTasks() || entry.Tool != "" && !isMCP {
		return nil, errors.New("its route is of another kind")
	}
	if s.routes.BarRoute(client.Route) {
		return nil, errors.New("its route is classed L3")
	}
	return client.Route, nil
}

func cancelTask(ctx context.Context, order tasks.Order) error {
	return bindingOf(order.Client.Route).cancel(ctx, order)
}
