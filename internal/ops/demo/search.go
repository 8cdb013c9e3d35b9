package demo

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/sync/errgroup"

	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/dev/samplebank"
	"github.com/qifeng-gateway/qifeng/internal/ops/daemon"
)

// searchTools plays on a set-up of its own, which is that of "init --with search".
func (s *Stage) searchTools(ctx context.Context) (err error) {
	ctx, stop := context.WithCancel(ctx)
	servers, ctx := errgroup.WithContext(ctx)
	defer func() {
		stop()
		err = errors.Join(err, servers.Wait())
	}()
	listeners, err := listen(4)
	if err != nil {
		return err
	}
	dir, bank, gateway := s.path("search"), "http://"+listeners[0].Addr().String(), listeners[1]
	if err := devsetup.Write(dir, devsetup.Options{Upstream: bank, Listen: gateway.Addr().String(), AdapterListen: "127.0.0.1:0", With: []string{"search"}}); err != nil {
		return err
	}
	servers.Go(func() error { return daemon.ServeHTTP(ctx, listeners[0], samplebank.WithCounter(bank)) })
	startGateway(ctx, servers, dir, gateway, slog.New(slog.DiscardHandler))
	var agents []*mcp.ClientSession
	for i, file := range []string{devsetup.AdapterFile, devsetup.RetailAdapterFile} {
		local := listeners[2+i]
		if _, err := startAdapter(ctx, servers, filepath.Join(dir, file), local, slog.New(slog.DiscardHandler)); err != nil {
			return err
		}
		agent, err := connect(ctx, "http://"+local.Addr().String()+"/mcp")
		if err != nil {
			return err
		}
		defer func() { _ = agent.Close() }()
		agents = append(agents, agent)
	}
	return compareSearches(ctx, agents[0], agents[1])
}

func compareSearches(ctx context.Context, manager, customer *mcp.ClientSession) error {
	const report, limit = "credit_report", "loan_limit"
	for _, turn := range []struct {
		who, query string
		agent      *mcp.ClientSession
		right      func(found []string) bool
	}{
		{"a relationship manager", "查张三的征信", manager, func(found []string) bool { return slices.Index(found, report) == 0 }},
		{"a retail customer", "查张三的征信", customer, func(found []string) bool { return !slices.Contains(found, report) }},
		{"a retail customer", "我能贷多少钱", customer, func(found []string) bool { return slices.Index(found, limit) == 0 }},
	} {
		var found struct{ Tools []mcp.Tool }
		if err := use(ctx, turn.agent, "search_tools", map[string]any{"query": turn.query, "limit": 3}, &found); err != nil {
			return err
		}
		var names []string
		for _, tool := range found.Tools {
			names = append(names, tool.Name)
		}
		if say("%s asks %s: [%s]", turn.who, turn.query, strings.Join(names, ", ")); !turn.right(names) {
			return errors.New("that is not what the search should find")
		}
	}
	var answer json.RawMessage
	byName := func(tool string) map[string]any {
		return map[string]any{"name": tool, "arguments": map[string]string{"customer": "0571-001"}}
	}
	if err := use(ctx, customer, "call_tool", byName(limit), &answer); err != nil {
		return err
	}
	say("the customer calls %s: %s", limit, answer)
	refusal := use(ctx, customer, "call_tool", byName(report), &answer)
	if refusal == nil {
		return errors.New("the customer could call a tool that is hidden")
	}
	say("the customer guesses the name %s: %v", report, refusal)
	return nil
}

// use calls a tool, and decodes its structured result.
func use(ctx context.Context, agent *mcp.ClientSession, tool string, arguments, into any) error {
	result, err := agent.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: arguments})
	if err != nil {
		return err
	} else if result.IsError {
		return fmt.Errorf("%s failed", tool)
	}
	text, err := json.Marshal(result.StructuredContent)
	return errors.Join(err, json.Unmarshal(text, into))
}
