//go:build unix

package sock_test

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/internal/transport/sock"
)

func pair(t *testing.T) (near *sock.Conn, far *net.TCPConn) {
	listener := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))
	near = sock.Pollable(testkit.Must(net.Dial("tcp", listener.Addr().String())))
	far = testkit.Must(listener.Accept()).(*net.TCPConn)
	t.Cleanup(func() { _, _, _ = listener.Close(), near.Close(), far.Close() })
	return near, far
}

func TestWhatWriteTookArrivesAndThenTheEnd(t *testing.T) {
	near, far := pair(t)
	data, taken := bytes.Repeat([]byte("0123456789"), 4<<20), 0
	_ = sock.Of(far).Control(func(fd uintptr) {
		for n := 1; n > 0; taken += n {
			n = sock.Write(fd, data[taken:])
		}
	})
	_ = far.Close()
	if got, err := io.ReadAll(near); err != nil || taken == 0 || taken == len(data) || !bytes.Equal(got, data[:taken]) {
		t.Errorf("%d bytes were taken, and %d arrived: %v", taken, len(got), err)
	}
}

func TestADeadlineAndAResetAreNoEnd(t *testing.T) {
	near, far := pair(t)
	_ = near.SetReadDeadline(time.Now().Add(10 * time.Millisecond))
	if _, err := io.ReadAll(near); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("got %v", err)
	}
	_, _, _ = near.SetReadDeadline(time.Time{}), far.SetLinger(0), far.Close()
	if _, err := io.ReadAll(near); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("got %v", err)
	}
}
