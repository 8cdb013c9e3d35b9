package callers

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"syscall"
)

// Listen opens a Unix socket, in place of one that a killed adapter left. With
// callers anyone may connect, since each is then checked; without, only its owner.
func (l List) Listen(path string) (net.Listener, error) {
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() == fs.ModeSocket {
		if conn, err := net.Dial("unix", path); err == nil {
			_ = conn.Close()
		} else if errors.Is(err, syscall.ECONNREFUSED) {
			_ = os.Remove(path) // a failure shows below
		}
	}
	listener, err := net.Listen("unix", path)
	if err != nil {
		return nil, err
	}
	mode := fs.FileMode(0o600)
	if len(l) > 0 {
		mode = 0o666
	}
	if err := os.Chmod(path, mode); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

type peerKey struct{}

// NotePeer is an http.Server's ConnContext. It notes the user at the other end of a Unix socket.
func NotePeer(ctx context.Context, conn net.Conn) context.Context {
	socket, ok := conn.(*net.UnixConn)
	if !ok {
		return ctx
	}
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if uid, known := peerUID(int(fd)); known {
				ctx = context.WithValue(ctx, peerKey{}, uid)
			}
		})
	}
	return ctx
}
