package upstream

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/http/httputil"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/valyala/fasthttp"

	"github.com/qifeng-gateway/qifeng/envelope/sse"
)

// ErrTooLarge says that a whole body is over the limit.
var ErrTooLarge = errors.New("the response body is over the limit")

// A Response reads as its body, without framing or content coding.
type Response struct {
	Status int

	header fasthttp.ResponseHeader
	toHEAD bool
	framed io.Reader // the body before decoding
	decode decoder   // nil once it has been started
	body   io.Reader

	conn     *conn
	pool     *pool
	disarm   func() bool // stops the cancellation, and reports if it was in time
	reusable bool
	drained  bool
}

type decoder func(io.Reader) (io.Reader, error)

// We ask for no coding, but some servers compress regardless.
var decoders = map[string]decoder{
	"":         nil,
	"identity": nil,
	"gzip":     func(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) },
	"deflate":  func(r io.Reader) (io.Reader, error) { return zlib.NewReader(r) },
	"zstd": func(r io.Reader) (io.Reader, error) {
		// Without concurrency it needs no Close. The window is RFC 9659's.
		return zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(8<<20))
	},
}

func (r *Response) openBody() error {
	r.header.SetNoDefaultContentType(true)
	r.reusable = !r.header.ConnectionClose()
	length := r.header.ContentLength()
	switch {
	case length == 0, r.toHEAD, r.Status == http.StatusNoContent, r.Status == http.StatusNotModified:
		r.drained, r.body = true, http.NoBody
		return nil
	case length > 0:
		r.framed = &sizedBody{io.LimitedReader{R: r.conn.reader, N: int64(length)}, r}
	case length == -1:
		r.framed = &chunkedBody{httputil.NewChunkedReader(r.conn.reader), r}
	default: // it ends with the connection
		r.framed, r.reusable = r.conn.reader, false
	}
	var known bool
	coding := strings.ToLower(string(r.header.ContentEncoding()))
	if r.decode, known = decoders[coding]; !known {
		return fmt.Errorf("content coding %.40q cannot be undone", coding)
	}
	r.body = r.framed
	return nil
}

// Read starts the decoder late, since that waits for input.
func (r *Response) Read(p []byte) (int, error) {
	if r.decode != nil {
		decoded, err := r.decode(r.framed)
		if err != nil {
			return 0, err
		}
		r.body, r.decode = decoded, nil
	}
	return r.body.Read(p)
}

// ReadAll returns a whole body of at most limit bytes.
func (r *Response) ReadAll(limit int) ([]byte, error) {
	if _, sized := r.framed.(*sizedBody); sized && r.header.ContentLength() > limit {
		return nil, ErrTooLarge
	}
	body, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	if len(body) > limit {
		return nil, ErrTooLarge
	}
	return body, err
}

// IsStream reports whether this is a stream in the profile's sense.
func (r *Response) IsStream() bool {
	mediaType, _, _ := mime.ParseMediaType(string(r.header.ContentType()))
	return r.Status == http.StatusOK && mediaType == sse.MediaType && !r.toHEAD
}

// Headers returns those of the lower-case names that are present, repeats joined.
func (r *Response) Headers(names []string) map[string]string {
	headers := map[string]string{}
	for rawName, value := range r.header.All() {
		name := strings.ToLower(string(rawName))
		if earlier, repeated := headers[name]; repeated {
			headers[name] = earlier + ", " + string(value)
		} else if slices.Contains(names, name) {
			headers[name] = string(value)
		}
	}
	return headers
}

// SetDeadline moves the deadline for reading. The zero time removes it.
func (r *Response) SetDeadline(t time.Time) { _ = r.conn.SetDeadline(t) }

// Close gives the connection back only if the body was read to its end.
func (r *Response) Close() {
	if r.disarm() && r.reusable && r.drained {
		r.pool.put(r.conn)
	} else {
		r.conn.discard()
	}
}

type sizedBody struct {
	rest     io.LimitedReader
	response *Response
}

func (b *sizedBody) Read(p []byte) (int, error) {
	n, err := b.rest.Read(p)
	if b.response.drained = b.rest.N == 0; b.response.drained {
		return n, io.EOF
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

// chunkedBody reads with net/http's decoder, which returns a whole burst of
// chunks at once and does not wait for the CRLF after the last. fasthttp's
// returns one and waits, which would cost a seal for each event.
type chunkedBody struct {
	chunks   io.Reader
	response *Response
}

func (b *chunkedBody) Read(p []byte) (int, error) {
	n, err := b.chunks.Read(p)
	if errors.Is(err, io.EOF) && !b.response.drained {
		b.response.drained = skipEmptyTrailer(b.response.conn.reader)
	}
	return n, err
}

// skipEmptyTrailer never waits. A connection with any other ending is not reused.
func skipEmptyTrailer(r *bufio.Reader) bool {
	rest, _ := r.Peek(r.Buffered())
	if string(rest) != "\r\n" {
		return false
	}
	_, _ = r.Discard(len(rest))
	return true
}
