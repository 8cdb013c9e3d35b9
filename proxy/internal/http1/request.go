package http1

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net/http/httputil"
	"sync"

	"github.com/valyala/fasthttp"

	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
	"github.com/qifeng-gateway/qifeng/proxy/internal/front"
	"github.com/qifeng-gateway/qifeng/proxy/internal/inbound"
)

// errNotHTTP stands in for fasthttp's errors, since they may quote a token.
var errNotHTTP = errors.New("the request is not well-formed HTTP/1.1")

// A Request reads as its body, and holds until its handler returns. Unless the
// body is read to its end, or came with the header, the connection is closed after the response.
type Request struct {
	Conn   *Conn
	Header fasthttp.RequestHeader
	// Err says why there is no Header.
	Err      error
	Response fasthttp.Response
	// Done, if set, is called once the Response, or a stream's header, has been written.
	Done func()

	reader *bufio.Reader // nil once the body has been read
	heavy  bool          // its header is beyond the ordinary
	body   io.Reader     // nil until it is begun
	sized  io.LimitedReader
	broken error // why the body has no end
	stream func(relay.Receiver, func(error))
}

var requests = sync.Pool{New: func() any { return new(Request) }}

func newRequest(c *Conn) *Request {
	r := requests.Get().(*Request)
	r.Conn, r.reader = c, c.server.readers.Get().(*bufio.Reader)
	r.reader.Reset(&c.wire)
	r.Response.Header.SetNoDefaultContentType(true)
	return r
}

func (r *Request) recycle() {
	if r.reader != nil {
		r.releaseReader()
	}
	if r.Done != nil {
		r.Done()
	}
	if r.heavy { // the next would hold its tables without paying
		return
	}
	r.Header.Reset()
	r.Response.Reset()
	r.Conn, r.Err, r.body, r.sized.R, r.broken, r.stream, r.Done = nil, nil, nil, nil, nil, nil, nil
	requests.Put(r)
}

func (r *Request) releaseReader() {
	r.Conn.wire.Reclaim(r.reader)
	if r.reader.Size() > ordinaryHeader {
		r.Conn.server.largeReaders.Put(r.reader)
	} else {
		r.Conn.server.readers.Put(r.reader)
	}
	r.reader = nil
}

func (r *Request) readHeader() {
	err := r.Header.Read(r.reader)
	_, tooLarge := errors.AsType[*fasthttp.ErrSmallBuffer](err)
	if tooLarge && r.reader.Size() < r.Conn.server.maxHeader {
		r.enlarge()
		r.readHeader()
		return
	}
	if err != nil {
		r.Header = fasthttp.RequestHeader{} // with the tables of what was parsed
	} else if beyond := front.FieldMemory(bytes.Count(r.Header.RawHeaders(), []byte("\n"))); beyond > 0 {
		r.heavy = true
		r.Conn.Visitor.Grow(beyond)
	}
	if tooLarge {
		r.Err = inbound.ErrHeaderTooLarge
	} else if timeout, ok := errors.AsType[timeoutError](err); ok && timeout.Timeout() {
		r.Err = timeout
	} else if err != nil {
		r.Err = errNotHTTP
	}
}

// enlarge starts the header again, in a reader for the largest.
func (r *Request) enlarge() {
	r.releaseReader()
	r.heavy, r.reader = true, r.Conn.server.largeReaders.Get().(*bufio.Reader)
	r.reader.Reset(&r.Conn.wire)
	r.Conn.Visitor.Grow((1 + front.Copies) * r.reader.Size())
}

type timeoutError interface {
	error
	Timeout() bool
}

// Stream has the response's body written by send, as inbound.Response says. It is not for HEAD.
func (r *Request) Stream(send func(to relay.Receiver, done func(error))) { r.stream = send }

// Read invites the body, if the client waits for that.
func (r *Request) Read(p []byte) (int, error) {
	if r.reader == nil {
		return 0, io.EOF
	} else if r.broken != nil {
		return 0, r.broken
	}
	if r.body == nil {
		r.beginBody()
	}
	n, err := r.body.Read(p)
	if errors.Is(err, io.EOF) {
		err = r.endBody()
	}
	r.broken = err
	return n, err
}

// skipBody reports whether a body that is not wanted could be dropped without reading any more.
func (r *Request) skipBody() bool {
	size := max(r.Header.ContentLength(), 0)
	if r.Err != nil || r.heavy || r.body != nil || r.chunked() || size > r.reader.Buffered() || r.Response.ConnectionClose() || len(r.Header.Peek("Expect")) > 0 {
		return false
	}
	_, _ = r.reader.Discard(size)
	r.releaseReader()
	return true
}

func (r *Request) chunked() bool { return r.Header.ContentLength() == -1 }

func (r *Request) beginBody() {
	if bytes.EqualFold(r.Header.Peek("Expect"), []byte("100-continue")) {
		_, _ = io.WriteString(&r.Conn.wire, "HTTP/1.1 100 Continue\r\n\r\n") // on a broken connection the read fails too
	}
	r.sized = io.LimitedReader{R: r.reader, N: int64(max(r.Header.ContentLength(), 0))}
	if r.body = &r.sized; r.chunked() {
		r.body = httputil.NewChunkedReader(r.reader)
	}
}

// endBody returns io.EOF if the connection stands at the start of the next request.
func (r *Request) endBody() error {
	if r.sized.N > 0 {
		return io.ErrUnexpectedEOF
	}
	if r.chunked() {
		if err := r.skipTrailer(); err != nil {
			return err
		}
	}
	r.releaseReader()
	return io.EOF
}

// skipTrailer drops fields that nobody signed or vouches for.
func (r *Request) skipTrailer() error {
	for room := r.Conn.server.maxHeader; room > 0; {
		line, err := r.reader.ReadSlice('\n')
		switch {
		case errors.Is(err, io.EOF):
			return io.ErrUnexpectedEOF
		case err != nil:
			return err
		case string(line) == "\r\n":
			return nil
		case !bytes.HasSuffix(line, []byte("\r\n")) || !bytes.Contains(line, []byte(":")):
			return errNotHTTP
		}
		room -= len(line)
	}
	return inbound.ErrHeaderTooLarge
}
