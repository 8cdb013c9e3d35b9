package storerpc

import (
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"syscall"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/ledger"
)

// ErrNoGateway says that nothing listens in the state folder.
var ErrNoGateway = errors.New("no gateway is running")

const callTimeout = time.Minute

// A Client is a running gateway's store, for one goroutine.
type Client struct {
	conn net.Conn
	in   *gob.Decoder
	out  *gob.Encoder
}

// Dial connects to the gateway that has stateDir open.
func Dial(stateDir string) (*Client, error) {
	conn, err := atSocket(socketDir(stateDir), func(network string, address *net.UnixAddr) (*net.UnixConn, error) {
		return net.DialUnix(network, nil, address)
	})
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED) {
		return nil, ErrNoGateway
	} else if err != nil {
		return nil, fmt.Errorf("reaching the gateway in %s: %w", stateDir, err)
	}
	return &Client{conn, gob.NewDecoder(conn), gob.NewEncoder(conn)}, nil
}

// Close hangs up.
func (c *Client) Close() error {
	_ = c.conn.Close() // a failed call has done so already
	return nil
}

func (c *Client) call(ctx context.Context, q request) (r response, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = c.Close() })()
	q.Version = version
	if err = c.out.Encode(&q); err == nil {
		err = c.in.Decode(&r)
	}
	if err != nil {
		return response{}, fmt.Errorf("the gateway did not answer: %w", cmp.Or(ctx.Err(), err))
	}
	if r.Failure != nil {
		return r, r.Failure
	}
	return r, nil
}

// Acquire is that of ledger.Logs.
func (c *Client) Acquire(ctx context.Context, name string, writer ledger.Epoch, lease time.Duration, expires time.Time) (ledger.Log, error) {
	r, err := c.call(ctx, request{Method: "Acquire", Name: name, Writer: writer, Lease: lease, Expires: expires})
	return r.Log, err
}

// Append is that of ledger.Logs.
func (c *Client) Append(ctx context.Context, change *ledger.Change) error {
	_, err := c.call(ctx, request{Method: "Append", Change: *change})
	return err
}

// Read is that of ledger.Logs.
func (c *Client) Read(ctx context.Context, name string, after envelope.Cursor, limit int) (ledger.Log, []ledger.Entry, error) {
	r, err := c.call(ctx, request{Method: "Read", Name: name, After: after, Limit: limit})
	return r.Log, r.Entries, err
}

// DeleteLog is that of ledger.Logs.
func (c *Client) DeleteLog(ctx context.Context, name string) error {
	_, err := c.call(ctx, request{Method: "DeleteLog", Name: name})
	return err
}

// LogNames is that of ledger.Logs.
func (c *Client) LogNames(ctx context.Context) ([]string, error) {
	r, err := c.call(ctx, request{Method: "LogNames"})
	return r.Names, err
}

// Record is that of ledger.Records.
func (c *Client) Record(ctx context.Context, name string) (ledger.Record, error) {
	r, err := c.call(ctx, request{Method: "Record", Name: name})
	return r.Record, err
}

// Swap is that of ledger.Records.
func (c *Client) Swap(ctx context.Context, name string, old []byte, next ledger.Record) ([]byte, error) {
	r, err := c.call(ctx, request{Method: "Swap", Name: name, Old: old, Next: next})
	return r.Record.Value, err
}

// RecordNames is that of ledger.Records.
func (c *Client) RecordNames(ctx context.Context, prefix string) ([]string, error) {
	r, err := c.call(ctx, request{Method: "RecordNames", Name: prefix})
	return r.Names, err
}
