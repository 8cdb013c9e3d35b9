package bench

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/transport/secure"
)

// A partner is where clients call, and as whom.
type partner struct {
	*config.Adapter
	address string
	secure  *secure.Dialer    // or nil
	shared  http.RoundTripper // or nil, for a connection to each client
	native  bool              // an adapter signs for it
	older   bool              // it speaks MCP 2025-11-25, and A2A 0.3 over JSON-RPC
	from    net.Addr          // or nil
}

// A question is a request before it is signed.
type question struct {
	target, body string
	header       http.Header
}

// The source's tools, named for how they answer.
const (
	endlessTool = "endless"
	shortTool   = "short"
	wholeTool   = "whole"
	gushTool    = "gush"
)

const mcpTarget = "/mcp"

func (p *partner) toolCall(tool string) question {
	if p.older {
		const body = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"_meta":{"progressToken":1}}}`
		return question{mcpTarget, fmt.Sprintf(body, tool), http.Header{
			"Accept": {"application/json, text/event-stream"}, "Mcp-Protocol-Version": {"2025-11-25"}, "Mcp-Session-Id": {"bench"},
		}}
	}
	const body = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"_meta":{"progressToken":1,` +
		`"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}}}`
	return question{mcpTarget, fmt.Sprintf(body, tool), http.Header{
		"Accept": {"application/json, text/event-stream"}, "Mcp-Protocol-Version": {"2026-07-28"}, "Mcp-Method": {"tools/call"}, "Mcp-Name": {tool},
	}}
}

// A request is ready to be written.
type request struct {
	wire []byte
	// signed is kept only if the answer is to be verified.
	signed *envelope.SignedRequest
}

// prepare signs for every kind of relay alike, except an adapter.
func (p *partner) prepare(q question, verify bool) (r request, err error) {
	q.header.Set("Host", p.address)
	q.header.Set("Content-Type", "application/json")
	if !p.native {
		signed, err := envelope.SignRequest(envelope.Request{Method: http.MethodPost, Target: q.target, Header: q.header}, []byte(q.body), p.AppID, p.SigningKey.Software)
		if err != nil {
			return r, err
		}
		for name, value := range signed.Header {
			q.header.Set(name, value)
		}
		if verify {
			r.signed = signed
		}
	}
	r.wire = fmt.Appendf(make([]byte, 0, 1024), "POST %s HTTP/1.1\r\nContent-Length: %d\r\n", q.target, len(q.body))
	for name, values := range q.header {
		r.wire = fmt.Appendf(r.wire, "%s: %s\r\n", name, values[0])
	}
	r.wire = append(append(r.wire, "\r\n"...), q.body...)
	return r, nil
}

// A client makes one call at a time, on a connection that it keeps for as long as the relay does.
type client struct {
	ctx     context.Context
	partner *partner
	reader  *bufio.Reader
	conn    net.Conn // or nil
	hangUp  func()
}

const smallBuffer, largeBuffer = 4 << 10, 64 << 10

func (p *partner) newClient(ctx context.Context, buffer int) *client {
	return &client{ctx: ctx, partner: p, reader: bufio.NewReaderSize(nil, buffer)}
}

func (c *client) connect() error {
	conn, err := (&net.Dialer{LocalAddr: c.partner.from}).DialContext(c.ctx, "tcp", c.partner.address)
	if err != nil {
		return err
	}
	// A reset leaves no port waiting, which thousands of streams a run would use up.
	_ = conn.(*net.TCPConn).SetLinger(0)
	stop := context.AfterFunc(c.ctx, func() { _ = conn.Close() })
	c.conn, c.hangUp = conn, func() {
		stop()
		_, c.conn = conn.Close(), nil
	}
	if c.partner.secure != nil {
		if c.conn, _, err = c.partner.secure.Handshake(c.ctx, conn); err != nil {
			c.hangUp()
			return fmt.Errorf("%w: %w", errCut, err)
		}
	}
	c.reader.Reset(c.conn)
	return nil
}

// These are failures, except where a workload puts the relay under pressure.
var (
	errShed   = errors.New("the relay shed a request")
	errCut    = errors.New("the relay cut a connection")
	errForged = errors.New("the relay found a bad signature")
)

func (c *client) exchange(r request) (*http.Response, error) {
	if c.partner.shared != nil {
		return c.exchangeShared(r)
	} else if c.conn == nil {
		if err := c.connect(); err != nil {
			return nil, err
		}
	}
	_, _ = c.conn.Write(r.wire) // a refusal may be there to read all the same
	response, err := http.ReadResponse(c.reader, nil)
	if err != nil {
		c.hangUp()
		return nil, fmt.Errorf("%w: %w", errCut, err)
	}
	return response, nil
}

// send returns an answer of status 200, which is to be passed to finish.
func (c *client) send(r request) (*http.Response, error) {
	response, err := c.exchange(r)
	if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusOK {
		return response, nil
	}
	body, _ := io.ReadAll(response.Body)
	_ = c.finish(response) // the status says more
	switch refusal := response.Header.Get(envelope.HeaderError); {
	case response.StatusCode == http.StatusTooManyRequests || response.StatusCode == http.StatusServiceUnavailable:
		return nil, errShed
	case refusal == string(envelope.BadSignature):
		return nil, errForged
	default:
		return nil, fmt.Errorf("the relay answered %s %s %.300s", response.Status, refusal, body)
	}
}

// finish reads what is left of an answer, which frees the client for its next call.
func (c *client) finish(response *http.Response) error {
	_, err := io.Copy(io.Discard, response.Body)
	if c.conn == nil {
		_ = response.Body.Close()
	} else if err != nil || response.Close {
		c.hangUp()
	}
	if err != nil {
		return fmt.Errorf("%w: %w", errCut, err)
	}
	return nil
}
