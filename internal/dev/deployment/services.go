package deployment

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/a2aproject/a2a-go/v2/a2aclient"
	"github.com/a2aproject/a2a-go/v2/a2aclient/agentcard"

	"github.com/qifeng-gateway/qifeng/internal/dev/child"
	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/dev/freeport"
)

// Services is the set-up of "init --with", with the gateway, the adapter and each service in a process of its own.
type Services struct {
	*Deployment
	SampleAt
	At devsetup.Addresses
	// Each of these is nil unless the set-up has it.
	Partner, Dispatcher, Tokens, Payments, Assets, Sample *child.Process
}

// NewServices fills an empty folder, given by its absolute path, and starts nothing.
func NewServices(command, dir string, with ...string) (*Services, error) {
	d := &Deployment{Dir: dir, Front: freeport.Address(), command: command, config: devsetup.GatewayFile}
	s := &Services{Deployment: d, At: devsetup.FreeAddresses()}
	options := devsetup.Options{Upstream: "http://" + freeport.Address(), SampleBank: true, Listen: d.Front, AdapterListen: freeport.Address(), With: with, At: s.At}
	s.SampleAt, s.Sample = SampleAt(s.At.Sample), d.Service("sample", d.config, s.At.Sample)
	ifAdded := func(name, address string) *child.Process {
		if !options.Has(name) {
			return nil
		}
		return d.Service(name, d.config, address)
	}
	s.Tokens, s.Dispatcher = ifAdded("tokens", s.At.Tokens), ifAdded("dispatch", s.At.Dispatch)
	s.Payments, s.Assets = ifAdded("payments", s.At.Payments), ifAdded("assets", s.At.Assets)
	d.Gateways = []*child.Process{d.process("gateway", d.Front, "gateway listening", command, "serve", "--without-services", "-c", d.config)}
	s.Partner = d.Adapter(devsetup.AdapterFile, options.AdapterListen)
	if err := devsetup.Write(dir, options); err != nil {
		return nil, err
	}
	if err := os.Mkdir(d.Path("logs"), 0o700); err != nil {
		return nil, err
	}
	return s, nil
}

// Edit replaces a text that a file in Dir must have.
func (d *Deployment) Edit(name, old, replacement string) error {
	return devsetup.Edit(d.Dir, name, old, replacement)
}

// Start starts each process that is not running. Call Stop even if it fails.
func (s *Services) Start(ctx context.Context) error {
	for _, p := range s.processes {
		if err := p.Start(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Agent returns the official client of the dispatcher's agent, through the adapter. It calls for a user, unless the token is empty.
func (s *Services) Agent(ctx context.Context, userToken string) (*a2aclient.Client, error) {
	client := &http.Client{Transport: bearer(userToken)}
	card, err := agentcard.NewResolver(client).Resolve(ctx, "http://"+s.Partner.Address+"/dispatch/.well-known/agent-card.json")
	if err != nil {
		return nil, err
	}
	return a2aclient.NewFromCard(ctx, card, a2aclient.WithRESTTransport(client))
}

type bearer string

func (b bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	if b != "" {
		r = r.Clone(r.Context())
		r.Header.Set("Authorization", "Bearer "+string(b))
	}
	return http.DefaultTransport.RoundTrip(r)
}

// SampleAt is the address of the sample service.
type SampleAt string

// SignIn returns a user's token from the simulated identity provider.
func (at SampleAt) SignIn(ctx context.Context, user, client string) (string, error) {
	return at.ask(ctx, http.MethodPost, "/login", url.Values{"user": {user}, "client": {client}})
}

// Release ends the worker's stalls, of its "first" attempts or its "later" ones.
func (at SampleAt) Release(ctx context.Context, which string) error {
	_, err := at.ask(ctx, http.MethodPost, "/release/"+which, nil)
	return err
}

// An Entry is an effect in the worker's books. Its Amount is 1, or -1 for an undo.
type Entry struct {
	Task                  string
	Step, Attempt, Amount int
}

// Books returns the entries by task.
func (at SampleAt) Books(ctx context.Context) (map[string][]Entry, error) {
	text, err := at.ask(ctx, http.MethodGet, "/books", nil)
	books := map[string][]Entry{}
	for line := range strings.Lines(text) {
		var e Entry
		err = errors.Join(err, json.Unmarshal([]byte(line), &e))
		books[e.Task] = append(books[e.Task], e)
	}
	return books, err
}

func (at SampleAt) ask(ctx context.Context, method, path string, form url.Values) (string, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://"+string(at)+path, strings.NewReader(form.Encode()))
	if err != nil {
		return "", err
	}
	request.Close = true // it may have been restarted
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		return "", err
	}
	body, err := io.ReadAll(response.Body)
	if err = errors.Join(err, response.Body.Close()); err == nil && response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("the sample service: %s: %s", response.Status, body)
	}
	return string(body), err
}
