package demo

import (
	"context"
	"errors"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/qifeng-gateway/qifeng/internal/dev/deployment"
)

// governSkills plays on a set-up of its own, which is that of "init --with assets".
func (s *Stage) governSkills(ctx context.Context) (err error) {
	bank, err := s.services("assets", "assets")
	if bank == nil {
		return err
	}
	defer func() { err = errors.Join(err, bank.Stop()) }()
	if err := bank.Start(ctx); err != nil {
		return err
	} else if _, err := bank.Run(ctx, "assets", "publish", bank.Path("sample-assets"), "--now"); err != nil {
		return err
	}
	var agents [2]*mcp.ClientSession
	for i, route := range []string{"/assets/mcp", "/mcp"} {
		if agents[i], err = connect(ctx, "http://"+bank.Partner.Address+route); err != nil {
			return err
		}
		defer func() { _ = agents[i].Close() }() // the gateway keeps no session
	}
	id, err := findAndLoad(ctx, agents[0])
	if err != nil {
		return err
	}
	return revokeAndCall(ctx, bank, id, agents[1])
}

func findAndLoad(ctx context.Context, registry *mcp.ClientSession) (id string, _ error) {
	var got struct {
		Application, Text string
		Assets            []struct{ ID string }
	}
	if err := errors.Join(use(ctx, registry, "open_session", map[string]any{}, &got), use(ctx, registry, "find_assets", map[string]any{"query": "排查慢查询"}, &got)); err != nil || len(got.Assets) == 0 {
		return "", errors.Join(err, errors.New("the search has found nothing"))
	} else if err := use(ctx, registry, "load_asset", map[string]any{"id": got.Assets[0].ID}, &got); err != nil {
		return "", err
	}
	say("the agent works for %s, asks 排查慢查询, and loads %s, with that application's extension:\n%s", got.Application, got.Assets[0].ID, got.Text)
	if use(ctx, registry, "load_asset", map[string]any{"id": "apps/ledger/knowledge/shard-map"}, &got) == nil {
		return "", errors.New("the agent could load a dependency's internal asset")
	}
	say("a dependency's internal knowledge is refused")
	return got.Assets[0].ID, nil
}

func revokeAndCall(ctx context.Context, bank *deployment.Services, id string, agent *mcp.ClientSession) error {
	call := func() error { return use(ctx, agent, "loan_limit", map[string]any{"customer": "0571-001"}, new(any)) }
	if err := call(); err != nil {
		return err
	}
	recipients, err := bank.Run(ctx, "assets", "revoke", id)
	if err != nil {
		return err
	}
	say("%s", recipients)
	for began := time.Now(); time.Since(began) < 5*time.Second; time.Sleep(10 * time.Millisecond) {
		if refusal := call(); refusal != nil {
			say("after %s, its call of a tool on another route is refused: %v", time.Since(began).Round(time.Millisecond), refusal)
			return nil
		}
	}
	return errors.New("the agent can still call tools")
}
