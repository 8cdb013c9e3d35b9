package bench

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/config"
)

const (
	verifyOneIn  = 64 // streams; every stream is checked for order and content
	openAtOnce   = 64
	openingLimit = 2 * time.Minute
)

// A payloads yields the upstream's data from a relay's stream.
type payloads func() ([]byte, error)

// A verifier checks a stream's signatures, and yields only what they cover.
type verifier func(stream io.Reader, partner *config.Adapter, request *envelope.SignedRequest) payloads

// A load is the clients of one measurement.
type load struct {
	workload workload
	partner  *config.Adapter
	verify   verifier // nil for a relay that proves nothing

	ctx     context.Context
	fail    context.CancelCauseFunc
	clients sync.WaitGroup

	received  []paddedCounter // by stream
	verified  atomic.Int64
	measuring atomic.Bool
	latency   histogram
}

type paddedCounter struct {
	atomic.Int64
	_ [56]byte
}

func newLoad(ctx context.Context, partner *config.Adapter, verify verifier, w workload) *load {
	l := &load{workload: w, partner: partner, verify: verify, received: make([]paddedCounter, w.streams)}
	l.ctx, l.fail = context.WithCancelCause(ctx)
	return l
}

// open returns once every stream has had its first event.
func (l *load) open() error {
	defer time.AfterFunc(openingLimit, func() { l.fail(errors.New("the streams did not open in time")) }).Stop()
	opening := make(chan struct{}, openAtOnce)
	for i := 0; i < l.workload.streams+openAtOnce && l.ctx.Err() == nil; i++ {
		opening <- struct{}{} // the last turns only wait for the others
		if i < l.workload.streams {
			opened := sync.OnceFunc(func() { <-opening })
			l.clients.Go(func() {
				l.fail(l.consume(i, opened))
				opened()
			})
		}
	}
	return context.Cause(l.ctx)
}

func (l *load) close() {
	l.fail(nil)
	l.clients.Wait()
}

func (l *load) beginMeasuring() int64 {
	l.measuring.Store(true)
	return l.events()
}

func (l *load) events() (total int64) {
	for i := range l.received {
		total += l.received[i].Load()
	}
	return total
}

// consume reads one stream until it fails or is closed.
func (l *load) consume(stream int, opened func()) error {
	body, request, err := l.call()
	if err != nil {
		return err
	}
	next, verifying := unverified(body), l.verify != nil && stream%verifyOneIn == 0
	if verifying {
		next = l.verify(body, l.partner, request)
	}
	timeOneIn := int64(1)
	if l.workload.interval == flatOut {
		timeOneIn = 61
	}
	for number := int64(0); ; number++ {
		payload, err := next()
		if err != nil {
			return fmt.Errorf("stream %d: %w", stream, err)
		}
		if payload != nil {
			sent, err := readEvent(payload, number)
			if err != nil {
				return fmt.Errorf("stream %d: %w", stream, err)
			}
			if number%timeOneIn == 0 && l.measuring.Load() {
				l.latency.add(clock() - sent)
			}
		}
		if l.received[stream].Store(number); verifying {
			l.verified.Add(1)
		}
		if number == 0 {
			opened()
		}
	}
}

// call sends the same signed request to every kind of relay.
func (l *load) call() (io.Reader, *envelope.SignedRequest, error) {
	address := strings.TrimPrefix(l.partner.Gateway, "http://")
	signed, signErr := envelope.SignRequest(envelope.Request{Method: http.MethodPost, Target: "/mcp", Header: http.Header{
		"Host": {address}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"},
		"Mcp-Protocol-Version": {"2026-07-28"}, "Mcp-Method": {"tools/call"}, "Mcp-Name": {"bench"},
	}}, []byte(callBody), l.partner.AppID, l.partner.SigningKey.Software)
	request, requestErr := http.NewRequest(http.MethodPost, l.partner.Gateway+"/mcp", strings.NewReader(callBody))
	if err := cmp.Or(signErr, requestErr); err != nil {
		return nil, nil, err
	}
	for name, value := range signed.Header {
		request.Header.Set(name, value)
	}

	conn, err := net.Dial("tcp", address)
	if err != nil {
		return nil, nil, err
	}
	// A reset leaves no port waiting, which thousands of streams a run would use up.
	_ = conn.(*net.TCPConn).SetLinger(0)
	context.AfterFunc(l.ctx, func() { _ = conn.Close() })
	if err := request.Write(conn); err != nil {
		return nil, nil, err
	}
	buffer := 4 << 10
	if l.workload.interval == flatOut {
		buffer = 64 << 10
	}
	response, err := http.ReadResponse(bufio.NewReaderSize(conn, buffer), request)
	if err != nil {
		return nil, nil, err
	}
	if response.StatusCode != http.StatusOK {
		return nil, nil, fmt.Errorf("the relay answered %s %s", response.Status, response.Header.Get(envelope.HeaderError))
	}
	return response.Body, signed, nil
}

// unverified unwraps events without checking signatures. Ciphertext yields nil.
func unverified(stream io.Reader) payloads {
	events := sse.NewReader(stream, 1<<20)
	return func() ([]byte, error) {
		event, err := events.Next()
		if string(event.Type) == "bank.stream-started" {
			event, err = events.Next()
		}
		if err != nil || len(event.Type) == 0 {
			return event.Data, err
		}
		_, rest, _ := bytes.Cut(event.Data, []byte("\n"))
		payload, _, ok := bytes.Cut(rest, []byte("\n"))
		if !ok {
			return nil, fmt.Errorf("the stream ended: %s", event.Data)
		}
		if !bytes.HasPrefix(payload, []byte("{")) {
			payload = nil
		}
		return payload, nil
	}
}

func verifySeals(stream io.Reader, partner *config.Adapter, request *envelope.SignedRequest) payloads {
	events := (&envelope.Verifier{
		Keys: envelope.NewKeyring(partner.BankKeys...), AppID: request.AppID, RequestDigest: new(request.Digest()),
		Decrypter: partner.Decrypter, RequireEncryption: partner.RequireEncryption,
	}).Stream(stream)
	return func() ([]byte, error) {
		event, err := events.Next()
		if err != nil {
			return nil, err
		}
		return event.Data, nil
	}
}
