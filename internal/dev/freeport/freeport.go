// Package freeport finds loopback ports for processes that are yet to start.
package freeport

import (
	"math/rand/v2"
	"net"
	"strconv"
	"sync/atomic"
)

// Ports come from below the range that the kernel gives out, or it could give
// one to another program before the process that it is meant for listens.
const firstPort, portCount = 10000, 20000

var (
	portOffset = rand.Int64N(portCount)
	portsTaken atomic.Int64
)

// Port returns a loopback port that nothing listens on.
func Port() string {
	for {
		port := strconv.FormatInt(firstPort+(portOffset+portsTaken.Add(1))%portCount, 10)
		if listener, err := net.Listen("tcp", "127.0.0.1:"+port); err == nil && listener.Close() == nil {
			return port
		}
	}
}

// Address returns the address of a Port.
func Address() string { return "127.0.0.1:" + Port() }
