package bench

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/dev/child"
	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/dev/manytools"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/ops/daemon"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/retry"
)

const (
	toolsOfAServer = 1000
	// mostSeekers take turns, so that no one caller's tools stay in the processor's caches.
	mostSeekers = 25
	// readyPatience is far above any start that could be called good.
	readyPatience = 10 * time.Minute
)

// A largeBank has a catalogue with an entry for each tool. The tools are dealt out to its branches in turn, so each caller's lie on all servers.
type largeBank struct {
	GatewaySearchOptions
	*setup
	servers, branches int
	kept              string // the folder of the catalogue and the pins
}

func newLargeBank(options GatewaySearchOptions, tools int) *largeBank {
	servers := (tools + toolsOfAServer - 1) / toolsOfAServer
	return &largeBank{
		GatewaySearchOptions: options, servers: servers, branches: servers * toolsOfAServer / options.Visible,
		kept: filepath.Join(options.Dir, fmt.Sprintf("%d-servers-%d-visible", servers, options.Visible)),
	}
}

func (b *largeBank) tools() int { return b.servers * toolsOfAServer }

// branchOf gives the tools that are left over to a branch that has no caller.
func (b *largeBank) branchOf(tool int) int {
	if tool >= b.branches*b.Visible {
		return b.branches
	}
	return tool % b.branches
}

func (b *largeBank) measure(ctx context.Context, dir string) (row gatewayRow, err error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return row, err
	}
	upstreams := manytools.New(b.servers, toolsOfAServer)
	go func() { _ = daemon.ServeHTTP(ctx, listener, upstreams) }() // the gateway reports a failure
	b.setup = newSetup(dir, listener.Addr().String(), 0)
	seekers, err := b.configure(upstreams)
	if err == nil {
		err = b.pin(ctx)
	}
	if err == nil {
		err = b.warm(ctx)
	}
	if err != nil {
		return row, err
	}

	tell(b.Progress, "%d tools: starting the gateway", b.tools())
	gateway, began := &child.Process{Name: "gateway", Logs: dir, Args: []string{b.Qifeng, "serve", "-c", b.path(devsetup.GatewayFile)}, Ready: "the status page"}, time.Now()
	defer func() { err = errors.Join(err, gateway.Stop()) }()
	if err := gateway.Start(ctx); err != nil {
		return row, err
	} else if err := b.awaitIndex(ctx); err != nil {
		return row, gateway.Explain(err)
	}
	row = gatewayRow{Tools: b.tools(), Ready: time.Since(began).Seconds()}
	tell(b.Progress, "%d tools: ready after %.1f s, and searching", b.tools(), row.Ready)
	if err := b.search(ctx, seekers, &row); err != nil {
		return row, gateway.Explain(err)
	}
	used, err := usageOf(gateway.PID())
	row.Resident, row.Peak = float64(used.resident)/(1<<20), float64(used.peak)/(1<<20)
	return row, err
}

// configure writes the set-up, and returns a caller for each of the first branches.
func (b *largeBank) configure(upstreams *manytools.Servers) (seekers []*partner, _ error) {
	if err := b.write(new(peer), false); err != nil {
		return nil, err
	}
	first, err := config.LoadAdapter(b.path(devsetup.AdapterFile))
	if err != nil {
		return nil, err
	}
	services := "    services:\n"
	for branch := range min(b.branches, mostSeekers) {
		stem, settings := fmt.Sprint("partner/branch-", branch), *first
		if err = keyfile.Generate(b.path(stem)); err == nil {
			settings.SigningKey.Software, err = keyfile.Private(b.path(stem + ".key.pem"))
		}
		if err != nil {
			return nil, err
		}
		services += fmt.Sprintf("      - {name: branch-%d, branch: %[1]d, roles: [teller], signing_keys: [{public_key: %s.pub.pem}], operations: ['*']}\n", branch, stem)
		seekers = append(seekers, &partner{Adapter: &settings, address: b.Listen})
	}
	route := fmt.Sprintf("servers: %s\n    catalogue: {tools: %q, pins: %q, closed: true}\n    search: {}\n",
		upstreams.Config("http://"+b.Upstream), filepath.Join(b.kept, "tools"), filepath.Join(b.kept, "pins"))
	return seekers, errors.Join(
		b.edit(devsetup.GatewayFile, "    services:\n", services), b.edit(devsetup.GatewayFile, "listen: 127.0.0.1:0", "listen: "+b.Counter),
		b.edit(devsetup.GatewayFile, fmt.Sprintf("upstream: %q\n", "http://"+b.Upstream+mcpTarget), route))
}

// pin writes the catalogue and has its tools pinned, unless an earlier run did.
func (b *largeBank) pin(ctx context.Context) error {
	done := filepath.Join(b.kept, "pinned")
	if _, err := os.Stat(done); err == nil {
		return nil
	} else if err := os.MkdirAll(filepath.Join(b.kept, "tools"), 0o755); err != nil {
		return err
	}
	tell(b.Progress, "%d tools: writing the catalogue, and pinning", b.tools())
	for server := range b.servers {
		text := []byte("catalogue:\n")
		for tool := range toolsOfAServer {
			const entry = "  - tools: [%s]\n    class: {level: A2, impact: L1}\n    for: {branches: [%d], roles: [teller]}\n    domain: %s\n"
			text = fmt.Appendf(text, entry, manytools.Tool(server, tool), b.branchOf(server*toolsOfAServer+tool), []string{"lending", "支付"}[server%2])
		}
		if err := os.WriteFile(filepath.Join(b.kept, "tools", manytools.Name(server)+".yaml"), text, 0o644); err != nil {
			return err
		}
	}
	pinning := exec.CommandContext(ctx, b.Qifeng, "tools", "pin", "-c", b.path(devsetup.GatewayFile))
	var said bytes.Buffer
	if pinning.Stderr = &said; pinning.Run() != nil {
		return fmt.Errorf("pinning failed: %.2000s", &said)
	}
	return os.WriteFile(done, nil, 0o644)
}

// warm has the simulated servers make their pages, which would otherwise count as the gateway's start.
func (b *largeBank) warm(ctx context.Context) error {
	for server := range b.servers {
		for cursor, more := (*string)(nil), true; more; {
			_, body := mcp.ListRequest(mcp.ListTools, cursor)
			page, err := fetch(ctx, http.MethodPost, "http://"+b.Upstream+"/"+manytools.Name(server), body, "")
			if err != nil {
				return err
			}
			cursor = new(string(jsonscan.Text(jsonscan.Get(page, "result", "nextCursor"))))
			more = *cursor != ""
		}
	}
	return nil
}

func fetch(ctx context.Context, method, url string, body []byte, token string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	return io.ReadAll(response.Body)
}

func (b *largeBank) awaitIndex(ctx context.Context) error {
	token, err := config.ReadPassword(b.path(devsetup.AdminTokenFile))
	ctx, cancel := context.WithTimeout(ctx, readyPatience)
	defer cancel()
	for whole := fmt.Appendf(nil, "\nqifeng_search_tools{route=%q} %g\n", mcpTarget, float64(b.tools())); err == nil; retry.Sleep(ctx, 200*time.Millisecond) {
		var metrics []byte
		if metrics, err = fetch(ctx, http.MethodGet, "http://"+b.Counter+"/metrics", nil, token); bytes.Contains(metrics, whole) {
			return nil
		}
	}
	return fmt.Errorf("waiting for every tool to be indexed: %w", err)
}

// search asks for one of a caller's tools at a time, by the start of its description, and then calls the best that was found.
func (b *largeBank) search(ctx context.Context, seekers []*partner, row *gatewayRow) error {
	var searches, firsts, calls histogram
	random, c := rand.New(rand.NewPCG(1, 2)), seekers[0].newClient(ctx, largeBuffer)
	for turn, end := 0, time.Now().Add(b.Duration); time.Now().Before(end); turn++ {
		branch := turn % len(seekers)
		tool := branch + random.IntN(b.Visible)*b.branches
		description := []rune(string(jsonscan.Text(jsonscan.Get(manytools.Definition(tool/toolsOfAServer, tool%toolsOfAServer, 0), "description"))))
		query := string(description[:len(description)/4])
		times := []*histogram{&searches}
		if turn < len(seekers) {
			times = append(times, &firsts)
		}
		result, err := c.timeTool(seekers[branch], mcp.SearchTools, call.Object{"query": query}, times...)
		if err != nil {
			return err
		}
		found := slices.Collect(jsonscan.Elements(jsonscan.Get(result, "structuredContent", "tools")))
		if len(found) == 0 {
			return fmt.Errorf("%q found nothing: %.300s", query, result)
		} else if _, err := c.timeTool(seekers[branch], string(jsonscan.Text(jsonscan.Get(found[0], "name"))), call.Object{}, &calls); err != nil {
			return err
		}
	}
	row.Searches, row.P50, row.P99, row.CallP50, row.CallP99 = searches.count(), searches.quantile(.5), searches.quantile(.99), calls.quantile(.5), calls.quantile(.99)
	row.FirstP50, row.FirstMax = firsts.quantile(.5), firsts.quantile(1)
	return nil
}

// timeTool returns a tool's result. Signing the request and verifying the answer are the partner's work, and are not timed.
func (c *client) timeTool(as *partner, tool string, arguments call.Object, times ...*histogram) (result []byte, _ error) {
	q := as.toolCall(tool)
	q.body = strings.Replace(q.body, `"_meta"`, `"arguments":`+string(arguments.JSON())+`,"_meta"`, 1)
	r, err := as.prepare(q, true)
	if err != nil {
		return nil, err
	}
	began := time.Now()
	response, err := c.send(r)
	if err != nil {
		return nil, err
	}
	body, err := io.ReadAll(response.Body)
	took := time.Since(began)
	for _, h := range times {
		h.add(took)
	}
	if err != nil {
		return nil, err
	}
	body, err = as.open(r, response, body)
	return jsonscan.Get(body, "result"), errors.Join(err, c.finish(response))
}
