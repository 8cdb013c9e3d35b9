package main

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

const interop = "../../interop/"

func nodeCommand(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	_, err := os.Stat(interop + "node_modules")
	testkit.Need(t, "Node 22, with the packages in interop,", err)
	program := testkit.Must(filepath.Abs("../../.tools/node/bin/node"))
	if _, err := os.Stat(program); err != nil {
		program = "node"
	}
	command := exec.CommandContext(t.Context(), program, args...)
	command.Dir = interop
	return command
}

// node runs a JavaScript program in interop, which must succeed.
func node(t *testing.T, args ...string) {
	t.Helper()
	if output, err := nodeCommand(t, args...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %v\n%s", args, err, output)
	}
}

// startServer runs another's program until the test ends, and waits until it listens at the address.
func startServer(t *testing.T, command *exec.Cmd, address string) *process {
	server := launchCommand(t, command)
	testkit.Eventually(t, "the server listens", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return server
}
