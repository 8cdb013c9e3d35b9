// Package sock reads and writes sockets behind the scheduler's back.
//
// A call on a non-blocking socket cannot block. Announced as one that might, it
// wakes the runtime's monitor thread, which costs more than the call does.
package sock

import (
	"errors"
	"net"
	"os"
	"syscall"
)

// Of returns a connection's socket, or nil if this package cannot use it.
func Of(conn net.Conn) syscall.RawConn {
	if tcp, ok := conn.(*net.TCPConn); ok && supported {
		socket, _ := tcp.SyscallConn()
		return socket
	}
	return nil
}

// Reading returns conn with a cheaper Read, for one reader at a time.
func Reading(conn net.Conn) net.Conn {
	socket := Of(conn)
	if socket == nil {
		return conn
	}
	r := &reading{TCPConn: conn.(*net.TCPConn), socket: socket}
	r.attempt = func(fd uintptr) (done bool) { // bound once, so that a read allocates nothing
		r.n, r.err = read(fd, r.into)
		return !errors.Is(r.err, syscall.EAGAIN)
	}
	return r
}

type reading struct {
	*net.TCPConn
	socket  syscall.RawConn
	attempt func(fd uintptr) bool

	into []byte
	n    int
	err  error
}

func (r *reading) Read(p []byte) (int, error) {
	r.into, r.n = p, 0
	err := r.socket.Read(r.attempt)
	switch r.into = nil; {
	case err != nil:
		return 0, err
	case r.n > 0:
		return r.n, nil
	case r.err != nil && !errors.Is(r.err, syscall.EINTR): // a reset is told only once
		return 0, os.NewSyscallError("read", r.err)
	}
	return r.TCPConn.Read(p)
}
