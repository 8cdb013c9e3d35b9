package pipeline_test

import (
	"context"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/state/owners"
	"github.com/qifeng-gateway/qifeng/internal/state/revocation"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/ledger"
)

// unlistedTasks hides every task from the rounds and the sweeps, as a vast ledger does for a while.
type unlistedTasks struct{ ledger.Store }

func (s unlistedTasks) RecordNames(ctx context.Context, prefix string) ([]string, error) {
	if prefix == owners.TaskPrefix {
		return nil, nil
	}
	return s.Store.RecordNames(ctx, prefix)
}

func startWithUnlistedTask(t *testing.T) (agent, *movingPolicy) {
	policy := new(movingPolicy)
	a := startAgent(t, testbed.Options{
		Store:  func(s ledger.Store) ledger.Store { return unlistedTasks{s} },
		Config: func(c *config.Gateway) { c.Policy.Recheck = quickRecheck },
		Policy: policy.over,
	})
	a.forwards(toolCall, madeTask)
	return a, policy
}

func TestMCPTaskWaitsForNoRound(t *testing.T) {
	t.Parallel()
	for name, withdraw := range map[string]func(agent, *movingPolicy){
		"its app revoked":  func(a agent, _ *movingPolicy) { a.revoke(revocation.App, devsetup.AppID) },
		"its tool revoked": func(a agent, _ *movingPolicy) { a.revoke(revocation.Tool, "pay") },
		"the policy":       func(_ agent, policy *movingPolicy) { policy.refuse("call_tool") },
		"a reload": func(a agent, _ *movingPolicy) {
			a.Folder.Edit(devsetup.GatewayFile, mcpRoute, "  - path: /other\n")
			a.Reload()
		},
	} {
		t.Run(name, func(t *testing.T) {
			a, policy := startWithUnlistedTask(t)
			withdraw(a, policy)
			a.stopsMCPTask()
		})
	}
}

func TestMCPTaskRunsOnTheAuthorityOfItsLatestInputAtAnyGateway(t *testing.T) {
	a, _ := startWithUnlistedTask(t)
	table, name := owners.Table{Rows: vault.Table[owners.Entry]{Records: a.Store, Vault: a.Config.Vault}, Retention: time.Hour}, owners.Task("/mcp", "m")
	entry := testkit.Must(table.Look(t.Context(), name))
	first := entry.Caller.Key
	entry.Caller.Key = "next"
	if err := table.Claim(t.Context(), name, entry); err != nil {
		t.Fatal(err)
	}
	a.revoke(revocation.Key, first)
	select {
	case <-a.puppet:
		t.Fatal("it was recalled for a key that it had left behind")
	case <-time.After(5 * revocation.PollInterval):
	}
	a.revoke(revocation.Key, "next")
	a.stopsMCPTask()
}
