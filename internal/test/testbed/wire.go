package testbed

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// A Request is signed, and can be changed before it is sent.
type Request struct {
	*envelope.SignedRequest
	Body string
}

// Sign signs a request for the partner's gateway. Every header given, as a name
// and a value, is covered. An MCP request gets its MCPHeaders, unless they are given.
// One below /a2a/ gets its version, unless that is given as empty.
func Sign(partner *config.Adapter, method, target, body string, headers ...string) *Request {
	header, listed := http.Header{"Host": {strings.TrimPrefix(strings.TrimPrefix(partner.Gateway, "http://"), "https://")}}, []string{}
	headers = append(MCPHeaders(body), headers...)
	if i := slices.Index(headers, "A2A-Version"); i < 0 && strings.HasPrefix(target, "/a2a/") {
		headers = slices.Concat(headers, []string{"A2A-Version", "1.0"})
	} else if i >= 0 && headers[i+1] == "" {
		headers = slices.Concat(headers[:i], headers[i+2:])
	}
	for i := 0; i < len(headers); i += 2 {
		header.Set(headers[i], headers[i+1])
		if name := strings.ToLower(headers[i]); envelope.Listable(name) {
			listed = append(listed, name)
		}
	}
	unsigned := envelope.Request{Method: method, Target: target, Header: header}
	return &Request{testkit.Must(envelope.SignRequest(unsigned, []byte(body), partner.AppID, partner.SigningKey.Software, listed...)), body}
}

// Head returns the request line and header, with further lines as given.
func (r *Request) Head(lines ...string) string {
	var head strings.Builder
	fmt.Fprintf(&head, "%s %s HTTP/1.1\r\n", r.Method, r.Target)
	for name, value := range r.Header {
		lines = append(lines, name+": "+value)
	}
	return head.String() + strings.Join(lines, "\r\n") + "\r\n\r\n"
}

// Wire returns the whole request.
func (r *Request) Wire(lines ...string) string {
	return r.Head(append(lines, fmt.Sprint("Content-Length: ", len(r.Body)))...) + r.Body
}

// A Conn is a client's raw connection.
type Conn struct {
	net.Conn
	Reader *bufio.Reader
}

// Dial connects until the test ends. A hang becomes an error after a while.
func Dial(t testing.TB, address string) *Conn {
	conn := testkit.Must(net.Dial("tcp", address))
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	return &Conn{conn, bufio.NewReader(conn)}
}

// Send writes text, and reads the header of the next response.
func (c *Conn) Send(text string) *http.Response {
	testkit.Must(io.WriteString(c, text))
	method, _, _ := strings.Cut(text, " ")
	return testkit.Must(http.ReadResponse(c.Reader, &http.Request{Method: method}))
}
