package fuzz

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// A balancer passes each connection to any server that accepts it.
type balancer struct {
	address string
	open    sync.Map // of *net.TCPConn
	// events counts, for each server, the reads that held a task's event.
	events map[string]*eventCounter
}

type eventCounter struct{ atomic.Int64 }

func (c *eventCounter) Write(p []byte) (int, error) {
	if bytes.Contains(p, []byte(`"task_event_seq"`)) {
		c.Add(1)
	}
	return len(p), nil
}

func startBalancer(t *testing.T, servers ...string) *balancer {
	listener := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = listener.Close() })
	b := &balancer{address: listener.Addr().String(), events: map[string]*eventCounter{}}
	for _, server := range servers {
		b.events[server] = new(eventCounter)
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go b.pass(client, servers)
		}
	}()
	return b
}

func (b *balancer) pass(client net.Conn, servers []string) {
	defer func() { _ = client.Close() }()
	for _, i := range rand.Perm(len(servers)) {
		server, err := net.Dial("tcp", servers[i])
		if err != nil {
			continue
		}
		b.open.Store(client, nil)
		defer b.open.Delete(client)
		go func() {
			_, _ = io.Copy(server, client)
			_ = server.Close()
		}()
		_, _ = io.Copy(client, io.TeeReader(server, b.events[servers[i]]))
		return
	}
}

// cut ends about half of the connections, some with a reset, and returns how many.
func (b *balancer) cut(dice *rand.Rand) (count int) {
	for key := range b.open.Range {
		if conn := key.(*net.TCPConn); dice.IntN(2) == 0 {
			_ = conn.SetLinger(-dice.IntN(2))
			_ = conn.Close()
			count++
		}
	}
	return count
}
