package testkit

import "github.com/qifeng-gateway/qifeng/internal/dev/freeport"

// FreePort returns a loopback port that nothing listens on.
func FreePort() string { return freeport.Port() }

// FreeAddress returns the address of a FreePort.
func FreeAddress() string { return freeport.Address() }
