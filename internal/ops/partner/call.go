package partner

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/live/backends"
	"github.com/qifeng-gateway/qifeng/internal/ops/console"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/proxy/adapter"
)

// A Call is the flags of "qifeng call".
type Call struct {
	Config, Target, Request string
	Header                  []string
	Data                    *string
	MCP                     string
	Include, DryRun         bool
}

// Send prints the verified answer.
func (c *Call) Send(ctx context.Context, log *slog.Logger) error {
	return c.exchange(ctx, log, func(*adapter.Config) {}, func(send sender) error { return send(c, c.print) })
}

// A sender makes a call with no other headers than the first, and hands its answer to read.
type sender func(c *Call, read func(*http.Response) error) error

// exchange opens the adapter that this call needs, for use to send with.
func (c *Call) exchange(ctx context.Context, log *slog.Logger, adjust func(*adapter.Config), use func(sender) error) (err error) {
	cfg, err := config.LoadAdapter(c.Config)
	if err != nil {
		return console.Usage(err)
	}
	request, err := c.request(ctx, cfg)
	if err != nil {
		return console.Usage(err)
	}
	closeTLCP, err := backends.Borrow(log, cfg.TLCPKeys...)
	if err != nil {
		return err
	}
	defer closeTLCP()
	settings, closeSettings, err := openAdapterConfig(cfg, log)
	if err != nil {
		return err
	}
	defer closeSettings()
	// As plain HTTP, an answer stays as it was sealed, and a stream that fails is an error and not an event.
	settings.Routes = nil
	adjust(&settings)
	for name := range request.Header {
		if envelope.Listable(strings.ToLower(name)) {
			settings.SignHeaders = append(settings.SignHeaders, name)
		}
	}
	printer := new(requestPrinter)
	if c.DryRun {
		settings.Transport, settings.TLS, settings.TLCP, settings.Tunnel, settings.Evidence = printer, nil, nil, "", nil
		settings.Logger = slog.New(slog.DiscardHandler) // or it would report that no answer came
	}
	client, err := adapter.New(settings)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, client.Close()) }()
	return use(func(next *Call, read func(*http.Response) error) (err error) {
		if next != c { // whose body may have been standard input
			if request, err = next.request(ctx, cfg); err != nil {
				return err
			}
		}
		response, err := client.RoundTrip(request)
		if err != nil {
			return err
		}
		defer func() { _ = response.Body.Close() }()
		if printer.printed {
			return nil
		}
		return read(response)
	})
}

func (c *Call) request(ctx context.Context, cfg *config.Adapter) (*http.Request, error) {
	target := strings.TrimPrefix(c.Target, strings.TrimSuffix(cfg.Gateway, "/"))
	if !strings.HasPrefix(target, "/") {
		return nil, fmt.Errorf("the target must be a path at %s, such as /http/rates", cfg.Gateway)
	}
	body, err := c.body()
	if err != nil {
		return nil, err
	}
	method, defaults := http.MethodGet, map[string]string{}
	if c.MCP != "" {
		var params map[string]json.RawMessage
		if body != nil && json.Unmarshal(body, &params) != nil {
			return nil, errors.New("with --mcp, --data must be a JSON object")
		}
		defaults, body = mcp.Request(c.MCP, params)
	}
	if body != nil {
		method, defaults["content-type"] = http.MethodPost, "application/json"
	}
	if slices.ContainsFunc(cfg.Routes, func(r config.RouteShape) bool { return r.Kind == "a2a" && strings.HasPrefix(target, r.Path) }) {
		defaults["a2a-version"] = "1.0"
	}
	request, err := http.NewRequestWithContext(ctx, strings.ToUpper(cmp.Or(c.Request, method)), "http://localhost"+target, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	for _, line := range c.Header {
		name, value, found := strings.Cut(line, ":")
		if !found {
			return nil, errors.New("a header must have the form 'Name: value'")
		}
		request.Header.Add(strings.TrimSpace(name), strings.TrimSpace(value))
	}
	for name, value := range defaults {
		if request.Header.Values(name) == nil {
			request.Header.Set(name, value)
		}
	}
	return request, nil
}

func (c *Call) body() ([]byte, error) {
	switch {
	case c.Data == nil:
		return nil, nil
	case *c.Data == "@-":
		return io.ReadAll(os.Stdin)
	case strings.HasPrefix(*c.Data, "@"):
		return os.ReadFile((*c.Data)[1:])
	}
	return []byte(*c.Data), nil
}

func (c *Call) print(response *http.Response) error {
	if c.Include {
		fmt.Println(response.StatusCode, http.StatusText(response.StatusCode))
		_ = response.Header.Write(os.Stdout) // the body's write would fail too
		fmt.Println()
	}
	_, err := io.Copy(os.Stdout, response.Body)
	if _, sealed := errors.AsType[*envelope.EndError](err); sealed {
		return console.Incomplete(err)
	} else if err != nil {
		return fmt.Errorf("the rest of the answer is not verified: %w", err)
	} else if response.StatusCode >= http.StatusBadRequest {
		fmt.Fprintln(os.Stderr) // an error's body does not end its line
		return fmt.Errorf("the call failed with status %d; docs/partners/guide.md says what to do for each error", response.StatusCode)
	}
	return nil
}

// A requestPrinter is a transport that sends nothing.
type requestPrinter struct{ printed bool }

func (p *requestPrinter) RoundTrip(r *http.Request) (*http.Response, error) {
	p.printed = r.Write(os.Stdout) == nil
	return nil, errors.New("this is a dry run")
}
