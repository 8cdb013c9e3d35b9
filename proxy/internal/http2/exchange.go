package http2

import (
	"net/http"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http2"

	"github.com/qifeng-gateway/qifeng/internal/auth/admission"
	"github.com/qifeng-gateway/qifeng/internal/transport/h2"
	"github.com/qifeng-gateway/qifeng/proxy/internal/inbound"
)

// An exchange is a request and its response. It has no goroutine while the response is an open stream.
type exchange struct {
	conn    *conn
	stream  *h2.Stream
	visitor *admission.Visitor
}

func (x *exchange) serve(header h2.Header) {
	response := x.conn.server.Handler(x.request(header))
	fields := fieldsOf(response)
	if response.Stream != nil {
		x.stream.SendHeader(fields)
	} else {
		x.stream.End(whole(fields, response, header.Method))
		_ = x.stream.Flush() // a failure has reset the stream
		x.stream.AwaitWritten()
	}
	if response.Done != nil {
		response.Done()
	}
	if response.Stream != nil {
		response.Stream(x.stream, x.endStream)
	} else {
		x.finish()
	}
}

// endStream resets a stream that was aborted, which no client takes for its end.
func (x *exchange) endStream(err error) {
	if err == nil {
		x.stream.End(nil, nil)
		_ = x.stream.Flush()
	} else {
		x.stream.Reset(http2.ErrCodeInternal)
	}
	x.finish()
}

// finish stops a client that is still sending a body, which nobody wants.
func (x *exchange) finish() {
	x.stream.Linger()
	x.stream.Reset(http2.ErrCodeNo)
	x.conn.streams.Depart(x.visitor)
	x.conn.count.Add(-1)
	x.conn.exchanges.Done()
}

func (x *exchange) watch(onGone func()) (stop func()) {
	x.stream.Watch(onGone)
	return func() { x.stream.Watch(nil) }
}

// fieldsOf leaves out what HTTP/2 cannot carry, which would cost the client the whole response.
func fieldsOf(response inbound.Response) []h2.Field {
	fields := append(make([]h2.Field, 0, len(response.Header)+3), h2.Field{Name: ":status", Value: strconv.Itoa(response.Status)})
	for name, value := range response.Header {
		f := h2.Field{Name: strings.ToLower(name), Value: strings.Trim(value, " \t")}
		if f.Value != "" && f.Name != "content-length" && f.Name != "date" && h2.CheckField(f) == nil {
			fields = append(fields, f)
		}
	}
	return append(fields, h2.Field{Name: "date", Value: time.Now().UTC().Format(http.TimeFormat)})
}

// whole returns the header and the body that are sent for a response without a stream.
func whole(fields []h2.Field, response inbound.Response, method string) ([]h2.Field, []byte) {
	if method == http.MethodHead || response.Status == http.StatusNoContent || response.Status == http.StatusNotModified {
		return fields, nil
	}
	return append(fields, h2.Field{Name: "content-length", Value: strconv.Itoa(len(response.Body))}), response.Body
}
