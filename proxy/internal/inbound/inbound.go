// Package inbound is a request and its response as the pipeline sees them, whatever carried them.
package inbound

import (
	"errors"
	"io"
	"net"
	"net/http"

	"github.com/qifeng-gateway/qifeng/internal/auth/admission"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
	"github.com/qifeng-gateway/qifeng/internal/transport/secure"
)

// ErrHeaderTooLarge is a Request's Err.
var ErrHeaderTooLarge = errors.New("the request's header is over the limit")

// A Request holds until its handler returns.
type Request struct {
	// Method, Target and Header are as they were sent. Header is nil if it could not be read.
	Method, Target string
	Header         http.Header
	// Err says why the request is unfit to be verified.
	Err error

	// Body is invited by the first read. Its Length is -1 if that is unknown.
	Body   io.Reader
	Length int

	From net.Addr
	// Certificate is the client's, if it showed one.
	Certificate []byte
	// Protocol is that of the connection's handshake, if it had one.
	Protocol secure.Protocol
	// Visitor is the connection, or the request's stream on it, which is paid for until it leaves.
	Visitor *admission.Visitor
	// Watch calls onGone if the client leaves before stop, which must precede the
	// end of the handler or of its stream. Meanwhile the body must not be read.
	Watch func(onGone func()) (stop func())
}

// A Response is whole, unless it has a Stream.
type Response struct {
	Status int
	Header map[string]string
	Body   []byte
	// Stream is called once the header is out, and need not wait. It calls done once, on a goroutine
	// that done may keep. An error aborts the response, so that it does not look whole.
	Stream func(to relay.Receiver, done func(error))
	// Last says that no request is to follow this one on its connection. Streams beside it are not affected.
	Last bool
	// Done, if set, is called once the Body, or a stream's header, has been written.
	Done func()
}
