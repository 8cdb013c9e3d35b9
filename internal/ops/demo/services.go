package demo

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"strings"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/qifeng-gateway/qifeng/internal/dev/child"
	"github.com/qifeng-gateway/qifeng/internal/dev/deployment"
	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/ops/builtin"
)

// surviveCrashes plays on a set-up of its own, which is that of "init --with tokens,dispatch", with each part in a process that can be killed.
func (s *Stage) surviveCrashes(ctx context.Context) (err error) {
	bank, err := s.services("services", "tokens", "dispatch")
	if bank == nil {
		return err
	}
	defer func() { err = errors.Join(err, bank.Stop()) }()
	if err := errors.Join(bank.Edit(devsetup.GatewayFile, "lease: 10s", "lease: 1s"), bank.Edit(devsetup.GatewayFile, "retention: 7d", "retention: 7d\n  lease: 1s")); err != nil {
		return err
	} else if err := bank.Start(ctx); err != nil {
		return err
	} else if _, err := bank.Run(ctx, "consent", "grant", "alice", "--client", devsetup.AppID, "--scopes", "tasks", "--for", "1h"); err != nil {
		return err
	}
	token, err := bank.SignIn(ctx, "alice", "partner-app")
	if err != nil {
		return err
	}
	say("alice consents, and signs in at a simulated identity provider; the adapter exchanges her token")
	return killInTurn(ctx, bank, token)
}

// killInTurn kills one process in each step of a task, just after the worker has committed that step.
func killInTurn(ctx context.Context, bank *deployment.Services, token string) error {
	victims := []struct {
		name string
		*child.Process
	}{{"worker", bank.Sample}, {"dispatcher", bank.Dispatcher}, {"token service", bank.Tokens}, {"gateway", bank.Gateways[0]}, {"adapter", bank.Partner}}
	agent, err := bank.Agent(ctx, token)
	if err != nil {
		return err
	}
	message := a2a.NewMessage(a2a.MessageRoleUser, a2a.NewTextPart("five steps, please"))
	message.SetMeta("sample", map[string]int{"steps": len(victims), "stall_after": 60000})
	f := new(follower)
	f.open(agent.SendStreamingMessage(ctx, &a2a.SendMessageRequest{Message: message}))
	defer func() { f.stop() }()
	for i, victim := range victims {
		if err := f.until(func() bool { return strings.Contains(f.said, fmt.Sprintf("step %d is after", i+1)) }); err != nil {
			return err
		}
		say("step %d is committed; kill -9 of the %s", i+1, victim.name)
		if err := errors.Join(victim.Kill(), victim.Start(ctx)); err != nil {
			return err
		}
		if victim.Process == bank.Partner {
			say("the client's connection went with it, so the client subscribes again")
			f.stop()
			f.open(agent.SubscribeToTask(ctx, &a2a.SubscribeToTaskRequest{ID: f.task}))
			if err := f.read(); err != nil {
				return err
			}
		}
		if victim.Process != bank.Sample && victim.Process != bank.Dispatcher { // whose step is sent again, and does not stall then
			if err := bank.Release(ctx, "first"); err != nil {
				return err
			}
		}
	}
	if err := f.until(func() bool { return f.state == a2a.TaskStateCompleted }); err != nil {
		return err
	}
	books, err := bank.Books(ctx)
	if say("%s, and the worker's books have %d entries for its %d steps", f.state, len(books[string(f.task)]), len(victims)); err == nil && len(books[string(f.task)]) != len(victims) {
		return errors.New("a step was lost, or took effect twice")
	}
	return err
}

// A follower reads a task's stream.
type follower struct {
	next  func() (a2a.Event, error, bool)
	stop  func()
	task  a2a.TaskID
	state a2a.TaskState
	said  string
}

func (f *follower) open(events iter.Seq2[a2a.Event, error]) { f.next, f.stop = iter.Pull2(events) }

func (f *follower) until(holds func() bool) error {
	for !holds() {
		if err := f.read(); err != nil {
			return err
		}
	}
	return nil
}

func (f *follower) read() error {
	event, err, open := f.next()
	var status a2a.TaskStatus
	switch event := event.(type) {
	case *a2a.Task:
		f.task, status = event.ID, event.Status
	case *a2a.TaskStatusUpdateEvent:
		status = event.Status
	default:
		if !open {
			return fmt.Errorf("the stream ended quietly in state %s", f.state)
		}
		return err
	}
	if f.state = status.State; status.Message != nil {
		f.said = status.Message.Parts[0].Text()
	}
	return nil
}

// services writes a set-up in a folder, and starts nothing. It returns nil in a partner's build.
func (s *Stage) services(folder string, with ...string) (*deployment.Services, error) {
	if !builtin.HasServices {
		say("(left out: a partner's build has no services)")
		return nil, nil
	}
	command, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return deployment.NewServices(command, s.path(folder), with...)
}
