package upstream

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/transport/sock"
)

// A Codec stands between the gateway, which reads one form of a protocol, and a server that may speak another.
// It reaches the server through its Client's Send.
type Codec interface {
	// Do is Client.Do, with the request and the response in the gateway's form.
	Do(ctx context.Context, request *Request, deadline time.Time) (*Response, error)
	// Discover asks the server afresh, and names the revision or binding that calls will use. ctx has a deadline.
	Discover(ctx context.Context) (string, error)
	// Succeed takes over what the Codec of an earlier config holds for the same URL. That may be closed, or of another type.
	Succeed(earlier Codec)
	// Close gives up what it holds at the server, and lets calls under way go on.
	Close()
}

// discoveryTimeout is how long a server has to say what it speaks.
const discoveryTimeout = 10 * time.Second

// Discover makes a harmless call, and names what the server speaks. It fails if no call could work.
func (c *Client) Discover(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, discoveryTimeout)
	defer cancel()
	if c.Codec != nil {
		return c.Codec.Discover(ctx)
	}
	deadline, _ := ctx.Deadline()
	response, err := c.Send(ctx, &Request{Method: http.MethodOptions, Target: c.Route.Upstream.EscapedPath()}, deadline)
	if err != nil {
		return "", err
	}
	response.Close()
	return fmt.Sprintf("HTTP, and answers OPTIONS with status %d", response.Status), nil
}

// An Unservable says what a server speaks, and what would work. Partners read it too, so it names no host.
type Unservable struct {
	Reason string
	// Absent says that the server shows no sign of the route's protocol.
	Absent bool
}

func (u *Unservable) Error() string { return u.Reason }

// redirected explains a redirect. Following one could send a call twice, or to a server that the bank did not name.
func redirected(r *Response) error {
	location, err := url.Parse(r.Header("location"))
	if err != nil {
		location = new(url.URL)
	}
	return &Unservable{Reason: fmt.Sprintf(
		"the upstream answers with the redirect %d to %.200q, which is not followed: set the route's upstream to the URL that it redirects to", r.Status, location.EscapedPath())}
}

// With returns a copy of a request that has another method, target and body, and a Header of its own.
func (r *Request) With(method, target string, body []byte) *Request {
	other := *r
	other.Method, other.Target, other.Body, other.BodyDigest = method, target, body, envelope.Digest{}
	other.Header = make(map[string]string, len(r.Header))
	maps.Copy(other.Header, r.Header)
	return &other
}

// Whole returns a response of JSON that a Codec made.
func Whole(status int, body []byte) *Response { return new(Response).WithJSON(status, body) }

// WithJSON returns a response with this one's headers and another content. It leaves this one open.
func (r *Response) WithJSON(status int, body []byte) *Response {
	return &Response{Status: status, header: r.headerOf("application/json"), Body: wholeBody{bytes.NewReader(body)}, length: len(body)}
}

// WithEvents is WithJSON for a stream.
func (r *Response) WithEvents(events Body) *Response {
	return &Response{Status: http.StatusOK, header: r.headerOf(sse.MediaType), Body: events, isStream: true}
}

// Load is Answer within a limit, after which the response reads as what that gave.
func (r *Response) Load(limit int) (body []byte, err error) {
	body, err = r.answer(limit)
	*r = Response{Status: r.Status, header: r.header, Body: wholeBody{bytes.NewReader(body)}, length: len(body)}
	return body, err
}

// RenameHeader gives a header the lower-case name that it has in the gateway's form.
func (r *Response) RenameHeader(from, to string) {
	for i := range r.header {
		if r.header[i].name == from {
			r.header[i].name = to
		}
	}
}

// headerOf leaves out what describes the original content, and the server's session, which is the gateway's secret.
func (r *Response) headerOf(contentType string) []field {
	header := slices.DeleteFunc(slices.Clone(r.header), func(f field) bool {
		return strings.HasPrefix(f.name, "content-") || f.name == "etag" || f.name == "mcp-session-id"
	})
	return append(header, field{"content-type", contentType})
}

type wholeBody struct{ *bytes.Reader }

func (wholeBody) SetDeadline(time.Time) {}
func (wholeBody) Poll(sock.Waker) bool  { return true }
func (wholeBody) Cut()                  {}
func (wholeBody) Close()                {}
