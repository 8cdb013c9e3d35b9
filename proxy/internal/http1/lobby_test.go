package http1_test

import (
	"fmt"
	"io"
	"net"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/auth/admission"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/proxy/internal/http1"
	"github.com/qifeng-gateway/qifeng/proxy/internal/inbound"
)

func liveMemory() int {
	runtime.GC()
	runtime.GC() // for what pools keep
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc + stats.StackInuse)
}

const unfinished = "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\n"

func manyFields(n int) string {
	var header strings.Builder
	for i := range n {
		fmt.Fprintf(&header, "%x:\r\n", i)
	}
	return unfinished + header.String() + "\r\n"
}

// unfinishedHandshake announces a ClientHello of 64 KiB, and sends three quarters of it.
func unfinishedHandshake() string {
	const record = "\x16\x03\x01\x40\x00"
	return record + "\x01\x00\xff\xff" + strings.Repeat("x", 16<<10-4) + strings.Repeat(record+strings.Repeat("x", 16<<10), 2)
}

func TestConnectionsWithoutACallStayWithinTheirMemory(t *testing.T) {
	const limit, crowd = 2 << 20, 300
	options := setup{
		Entrance: admission.NewEntrance(admission.Options{Bytes: limit, Seats: crowd, Turns: 1, Patience: time.Minute}), Connections: 2 * crowd, MaxHeader: 32 << 10,
		Handler: http1.Serving(func(r *inbound.Request) inbound.Response {
			_, _ = io.Copy(io.Discard, r.Body)
			return inbound.Response{Status: 200, Body: []byte(r.Target)}
		}),
	}
	overPlainAndTLS(t, options, func(t *testing.T, s *server) {
		texts := map[string]string{"nothing": "", "half a handshake": unfinishedHandshake()}
		if s.trust == nil {
			long := unfinished + "X: " + strings.Repeat("x", 30<<10)
			texts = map[string]string{"nothing": "", "half a header": long, "a long header": long + "\r\n\r\n", "many fields": manyFields(600), "very many": manyFields(4000)}
		}
		for name, text := range texts {
			before, conns := liveMemory(), make([]net.Conn, crowd)
			for i := range conns {
				conns[i] = testkit.Must(net.Dial("tcp", s.address))
				_, _ = io.WriteString(conns[i], text) // it may have been cut already
			}
			testkit.Eventually(t, "the crowd to be within its memory, sending "+name, func() bool {
				return s.Connections() <= limit/(32<<10) && liveMemory()-before < limit
			})
			last := s.send(get)
			if got, err := last.body(); got != "/next" {
				t.Errorf("behind a crowd that sent %s: %q, %v", name, got, err)
			}
			for _, conn := range append(conns, last) {
				_ = conn.Close()
			}
			testkit.Eventually(t, "the crowd to be gone", func() bool { return s.Connections() == 0 })
		}
	})
}

func TestALongHeaderIsReadWhole(t *testing.T) {
	s := start(t, setup{Handler: echo, MaxHeader: 16 << 10})
	long := func(size int) string { return unfinished + "X: " + strings.Repeat("x", size) + "\r\n\r\na" }
	if got := s.send(long(15<<10) + get + long(4<<10) + long(16<<10)).bodies(); got != "/=a|/next=|/=a|bad header" {
		t.Errorf("got %q", got)
	}
}
