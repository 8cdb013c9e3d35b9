package storerpc

import (
	"context"
	"encoding/gob"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"github.com/qifeng-gateway/qifeng/ledger"
)

// Serve offers the store that this process has open in stateDir. Call stop
// before closing the store.
func Serve(stateDir string, store ledger.Store) (stop func(), err error) {
	listener, err := listen(socketDir(stateDir))
	if err != nil {
		return nil, fmt.Errorf("the control socket in %s: %w", stateDir, err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil {
			if conn, err := listener.Accept(); err == nil {
				running.Go(func() { converse(ctx, conn, store) })
			} else if ctx.Err() == nil {
				time.Sleep(100 * time.Millisecond) // out of descriptors, for now
			}
		}
	})
	return func() {
		cancel()
		_ = listener.Close()
		running.Wait()
		_ = os.RemoveAll(socketDir(stateDir))
	}, nil
}

func converse(ctx context.Context, conn net.Conn, store ledger.Store) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	for in, out := gob.NewDecoder(conn), gob.NewEncoder(conn); ; {
		var q request
		if in.Decode(&q) != nil || out.Encode(answer(ctx, store, &q)) != nil {
			return
		}
	}
}

func answer(ctx context.Context, store ledger.Store, q *request) (r response) {
	if q.Version != version {
		return response{Failure: failed(fmt.Errorf("the gateway speaks version %d, and the command %d; use the gateway's own qifeng", version, q.Version))}
	}
	var err error
	switch q.Method {
	case "Acquire":
		r.Log, err = store.Acquire(ctx, q.Name, q.Writer, q.Lease, q.Expires)
	case "Append":
		err = store.Append(ctx, &q.Change)
	case "Read":
		r.Log, r.Entries, err = store.Read(ctx, q.Name, q.After, q.Limit)
	case "DeleteLog":
		err = store.DeleteLog(ctx, q.Name)
	case "LogNames":
		r.Names, err = store.LogNames(ctx)
	case "Record":
		r.Record, err = store.Record(ctx, q.Name)
	case "Swap":
		r.Record.Value, err = store.Swap(ctx, q.Name, q.Old, q.Next)
	case "RecordNames":
		r.Names, err = store.RecordNames(ctx, q.Name)
	default:
		err = fmt.Errorf("the gateway does not offer %q", q.Method)
	}
	r.Failure = failed(err)
	return r
}
