package admit

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/dev/sampleissuer"
	"github.com/qifeng-gateway/qifeng/proxy/adapter"
)

// A call is an agent's request, and the way that it takes. It is the app's service's unless it has a token.
type call struct {
	method, target, body string
	header               map[string]string

	// origin and transport, if set, take the place of the deployment's front.
	origin    string
	transport http.RoundTripper

	gateway string                // an address, to go around nginx
	partner func(*adapter.Config) // changes the adapter
	// These stand for someone on the path.
	alterRequest func(*http.Request)
	watch        func(soFar []byte)
	alterAnswer  func(header http.Header, body []byte) []byte
}

func get(target string) call { return call{method: http.MethodGet, target: target} }

func post(target, body string) call {
	return call{method: http.MethodPost, target: target, body: body}.with("Content-Type", "application/json")
}

func (c call) with(name, value string) call {
	header := map[string]string{}
	maps.Copy(header, c.header)
	header[name], c.header = value, header
	return c
}

func (c call) via(t *trial, gateway int) call {
	c.gateway = t.gateway(gateway).Address
	return c
}

func (c call) request(ctx context.Context, base string) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, c.method, base+c.target, strings.NewReader(c.body))
	if err != nil {
		return nil, err
	}
	for name, value := range c.header {
		request.Header.Set(name, value)
	}
	return request, nil
}

func onDesk(c call) call { return c.with("A2A-Version", "1.0") }

// task starts one at the desk. The adapter makes an idempotency key of the message's ID.
func task(messageID, text string) call {
	return onDesk(post("/desk/message:stream", fmt.Sprintf(`{"message":{"messageId":%q,"role":"ROLE_USER","parts":[{"text":%q}]}}`, messageID, text)))
}

func newTask() call { return task(rand.Text(), "Draft an offer.") }

// rpc takes the members of params, each followed by a comma.
func rpc(route, method, members string) call {
	const version = "2026-07-28"
	body := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":{%s"_meta":{"io.modelcontextprotocol/protocolVersion":%q,`+
		`"io.modelcontextprotocol/clientCapabilities":{}}}}`, method, members, version)
	return post(route, body).with("Accept", "application/json, text/event-stream").with("Mcp-Protocol-Version", version).with("Mcp-Method", method)
}

func tool(route, name, arguments string) call {
	return rpc(route, "tools/call", fmt.Sprintf(`"name":%q,"arguments":%s,`, name, arguments)).with("Mcp-Name", name)
}

// A user has a token that is bound to a DPoP key.
type user struct {
	token  string
	holder *sampleissuer.Holder
}

func (t *trial) login(subject string, claims sampleissuer.Claims) user {
	holder := sampleissuer.NewHolder()
	all := sampleissuer.Claims{"sub": subject, "client_id": "web", "consent_exp": time.Now().Add(time.Hour).Unix(), "cnf": holder.Confirmation()}
	maps.Copy(all, claims)
	return user{t.issuer.Mint(all), holder}
}

func (c call) as(t *trial, u user) call {
	return c.with("Authorization", "DPoP "+u.token).with("DPoP", u.holder.Proof(c.method, "http://"+t.Front+c.target, u.token, nil))
}

var routes = []adapter.Route{
	{Path: "/mcp", Kind: adapter.MCP}, {Path: "/fx", Kind: adapter.MCP}, {Path: "/payments", Kind: adapter.MCP}, {Path: "/assets", Kind: adapter.MCP},
	{Path: "/desk/", Kind: adapter.A2A}, {Path: "/dispatch/", Kind: adapter.A2A}, {Path: "/dispatch-statement/", Kind: adapter.A2A}, {Path: "/dispatch-report/", Kind: adapter.A2A},
	{Path: "/dispatch-brief/", Kind: adapter.A2A},
}

// ask makes a call through the partner's own library, and reads all of the answer.
func (t *trial) ask(c call) *answer { return t.open(c).rest() }

// open is ask, but leaves a stream unread.
func (t *trial) open(c call) *answer {
	signer := "agent"
	if c.header["Authorization"] != "" {
		signer = "users"
	}
	origin := cmp.Or(c.origin, "http://"+t.Front)
	request, err := c.request(t.ctx, origin)
	if !t.ok(err) {
		return noAnswer()
	}
	tap := &wiretap{call: c}
	tap.transport = cmp.Or[http.RoundTripper](c.transport, t.transport)
	config := adapter.Config{
		Gateway: origin, AppID: t.app, Signer: t.keys[t.app+"/"+signer].Private, Decrypter: t.keys[t.app+"/enc"].Private,
		BankKeys: []envelope.TrustedKey{t.bankKey}, Routes: routes, Transport: tap, ResumeFor: -1, Logger: slog.New(slog.DiscardHandler),
	}
	if c.partner != nil {
		c.partner(&config)
	}
	partner, err := adapter.New(config)
	if !t.ok(err) {
		return noAnswer()
	}
	a := t.send(partner, request)
	if a.tap = tap; tap.refusal != "" {
		a.status = tap.refusal
	}
	return a
}

func (t *trial) send(transport http.RoundTripper, request *http.Request) *answer {
	response, err := transport.RoundTrip(request)
	if !t.ok(err) {
		return noAnswer()
	}
	return readAnswer(response)
}

// plainly makes a call that nothing signs or verifies.
func (t *trial) plainly(base string, c call) *answer {
	request, err := c.request(t.ctx, base)
	if !t.ok(err) {
		return noAnswer()
	}
	return t.send(t.transport, request)
}
