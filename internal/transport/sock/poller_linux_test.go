package sock_test

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/transport/sock"
)

// readWoken reads only when it is woken, until there is an error.
func readWoken(t *testing.T, c *sock.Conn, woken sock.Bell) (got string, err error) {
	buffer := make([]byte, 8)
	for {
		select {
		case <-woken:
		case <-time.After(10 * time.Second):
			t.Fatalf("nothing woke the reader after %q", got)
		}
		for err = nil; err == nil; {
			var n int
			n, err = c.Read(buffer)
			got += string(buffer[:n])
		}
		if !errors.Is(err, syscall.EAGAIN) {
			return got, err
		}
	}
}

func TestAPolledReaderIsWokenForInputAndForEveryEnd(t *testing.T) {
	const text = "more than one buffer"
	for _, c := range []struct {
		end  func(near *sock.Conn, far *net.TCPConn)
		text string
		err  error
	}{
		{func(_ *sock.Conn, far *net.TCPConn) { _, _ = io.WriteString(far, text); _ = far.Close() }, text, io.EOF},
		{func(_ *sock.Conn, far *net.TCPConn) { _, _ = far.SetLinger(0), far.Close() }, "", syscall.ECONNRESET},
		{func(near *sock.Conn, _ *net.TCPConn) { _ = near.Close() }, "", net.ErrClosed},
	} {
		near, far := pair(t)
		woken := sock.NewBell()
		if !near.Poll(woken) {
			t.Fatal("it cannot be polled")
		} else if _, err := near.Read(make([]byte, 1)); !errors.Is(err, syscall.EAGAIN) {
			t.Fatalf("with no input, got %v", err)
		}
		c.end(near, far)
		if got, err := readWoken(t, near, woken); got != c.text || !errors.Is(err, c.err) {
			t.Errorf("got %q, %v; want %q, %v", got, err, c.text, c.err)
		}
	}
}

func TestADeadlineEndsThePollingAndLosesNothing(t *testing.T) {
	near, far := pair(t)
	for range 3 {
		if !near.Poll(sock.NewBell()) {
			t.Fatal("it cannot be polled")
		}
		_, _ = io.WriteString(far, "kept")
		_ = near.SetReadDeadline(time.Now().Add(200 * time.Millisecond))
		if got, err := io.ReadAll(near); string(got) != "kept" || !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatalf("got %q, %v", got, err)
		}
	}
}
