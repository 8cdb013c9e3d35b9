// Package storerpc lends a running gateway's store to the ledger commands, since
// only one process can open Pebble. It carries the store's own calls over a Unix
// socket in the state folder, so values stay sealed, and the commands run the
// same code as on a store that they have opened.
package storerpc

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
)

const (
	socketName = "socket"
	maxAddress = 103 // bytes, on the least generous system
)

// socketDir keeps others out from before the socket has its own mode.
func socketDir(stateDir string) string { return filepath.Join(stateDir, "control") }

// atSocket calls use with an address for the socket in dir. A path that is too
// long for one goes through a descriptor of the folder, which needs Linux.
func atSocket[T any](dir string, use func(network string, address *net.UnixAddr) (T, error)) (none T, err error) {
	folder, err := os.Open(dir)
	if err != nil {
		return none, err
	}
	defer func() { _ = folder.Close() }()
	path := filepath.Join(dir, socketName)
	if len(path) > maxAddress {
		path = fmt.Sprintf("/proc/self/fd/%d/%s", folder.Fd(), socketName)
	}
	return use("unix", &net.UnixAddr{Name: path})
}

// listen replaces what a killed gateway left. The caller has the store's lock.
func listen(dir string) (net.Listener, error) {
	if err := errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o700)); err != nil {
		return nil, err
	}
	listener, err := atSocket(dir, net.ListenUnix)
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false) // by then, the address may name another folder
	if err := os.Chmod(filepath.Join(dir, socketName), 0o600); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}
