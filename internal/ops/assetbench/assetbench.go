// Package assetbench is "qifeng bench assets". docs/reviewers/performance.md has the method.
package assetbench

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/dev/child"
	"github.com/qifeng-gateway/qifeng/internal/dev/deployment"
	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/ops/admit"
	"github.com/qifeng-gateway/qifeng/internal/ops/console"
	"github.com/qifeng-gateway/qifeng/internal/ops/partner"
	"github.com/qifeng-gateway/qifeng/internal/protocol/asset"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/proxy/adapter"
	"github.com/qifeng-gateway/qifeng/services/benchmark"
)

// A Job is the command's flags.
type Job struct {
	Database, Dir                         string
	Assets, Applications, Samples, Rounds int
	JSON                                  bool
}

type report struct {
	Registries []benchmark.AssetRow `json:"registries"`
	// These are the median times of a tool call through a gateway that checks sessions, and through one that does not.
	Checked   float64  `json:"checked_call_us"`
	Unchecked float64  `json:"unchecked_call_us"`
	Delays    []string `json:"revocation_delays"`
	Setup     string   `json:"revocation_setup"`
}

// Run measures, and prints.
func (j *Job) Run(ctx context.Context) error {
	if j.Applications < 20 || j.Assets < 20*j.Applications || j.Assets > 5000*j.Applications || j.Samples < 1 || j.Rounds < 1 {
		return console.Usagef("it takes 20 applications or more, 20 to 5,000 assets for each, and --samples and --rounds above 0")
	}
	command, err := os.Executable()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp(j.Dir, "qifeng-bench-")
	if err == nil {
		dir, err = filepath.Abs(dir)
	}
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }() // nothing in it counts
	var r report
	if r.Registries, err = benchmark.Assets(ctx, benchmark.Options{Database: j.Database, Dir: dir}, j.Assets, j.Applications, j.Samples); err != nil {
		return err
	} else if r.Checked, r.Unchecked, err = j.timeCalls(ctx, command, dir); err != nil {
		return err
	}
	for range j.Rounds {
		own, err := os.MkdirTemp(dir, "")
		var delay string
		if err == nil {
			delay, r.Setup, err = admit.RevocationDelay(ctx, command, own)
		}
		if r.Delays = append(r.Delays, delay); err != nil {
			return err
		}
	}
	if j.JSON {
		return console.JSONLine(r)
	}
	return r.print()
}

func (r report) print() error {
	table, large := console.NewTable("ASSETS", "APPLICATIONS", "OPEN µs", "LOAD µs", "FIRST OPEN µs"), r.Registries[0]
	for i, row := range r.Registries {
		cell := func(own, largest float64) string {
			if i == 0 {
				return fmt.Sprintf("%.0f", own)
			}
			return fmt.Sprintf("%.0f (the first takes %.2f×)", own, largest/own)
		}
		table.Row(row.Assets, row.Applications, cell(row.Open, large.Open), cell(row.Load, large.Load), cell(row.ColdOpen, large.ColdOpen))
	}
	err := table.Flush()
	fmt.Printf("\nA tool call takes %.0f µs with the check for revoked assets, and %.0f µs without: %+.1f%%.\n", r.Checked, r.Unchecked, 100*(r.Checked/r.Unchecked-1))
	fmt.Printf("A revocation reached every gateway in %v. %s\n", r.Delays, r.Setup)
	return err
}

// timeCalls takes turns between two set-ups, of which only the first has a registry.
func (j *Job) timeCalls(ctx context.Context, command, dir string) (checked, unchecked float64, err error) {
	var agents [2]*adapter.Adapter
	for i, with := range []string{"assets", "dispatch"} {
		bank, failure := deployment.NewServices(command, filepath.Join(dir, with), with)
		if failure != nil {
			return 0, 0, failure
		}
		defer func() { err = errors.Join(err, bank.Stop()) }()
		if agents[i], failure = connect(ctx, bank); failure != nil {
			return 0, 0, failure
		}
	}
	opened, err := use(ctx, agents[0], "/assets/mcp", "", "open_session", `{}`)
	var times [2][]time.Duration
	for n := 0; n < 10*j.Samples && err == nil; n++ {
		i, began := n%2^n/2%2, time.Now() // each goes first as often as the other
		_, err = use(ctx, agents[i], "/mcp", []string{opened.Session, ""}[i], "loan_limit", `{"customer":"0571-001"}`)
		times[i] = append(times[i], time.Since(began))
	}
	if err != nil {
		return 0, 0, err
	}
	return benchmark.Median(times[0]), benchmark.Median(times[1]), nil
}

func connect(ctx context.Context, bank *deployment.Services) (*adapter.Adapter, error) {
	cfg, err := config.LoadAdapter(bank.Path(devsetup.AdapterFile))
	if err != nil {
		return nil, err
	}
	for _, p := range []*child.Process{bank.Gateways[0], bank.Assets} { // and nothing else that would use the processors
		if p != nil {
			err = errors.Join(err, p.Start(ctx))
		}
	}
	settings := partner.AdapterConfig(cfg, slog.New(slog.DiscardHandler))
	settings.Evidence = nil
	agent, failure := adapter.New(settings)
	return agent, errors.Join(err, failure)
}

type result struct{ Session string }

func use(ctx context.Context, agent *adapter.Adapter, route, session, tool, arguments string) (result, error) {
	header, body := mcp.Request("tools/call", map[string]json.RawMessage{"name": []byte(`"` + tool + `"`), "arguments": []byte(arguments)})
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, "http://localhost"+route, bytes.NewReader(body)) // it is well formed
	if header["content-type"] = "application/json"; session != "" {
		header[asset.SessionHeader] = session
	}
	for name, value := range header {
		request.Header.Set(name, value)
	}
	response, err := agent.RoundTrip(request)
	if err != nil {
		return result{}, err
	}
	text, err := io.ReadAll(response.Body)
	if err = errors.Join(err, response.Body.Close()); err == nil && !bytes.Contains(text, []byte(`"structuredContent"`)) {
		err = fmt.Errorf("%s: %s", tool, text)
	}
	var answer struct {
		Result struct{ StructuredContent result }
	}
	_ = json.Unmarshal(text, &answer) // a stream has no session
	return answer.Result.StructuredContent, err
}
