package testkit

import (
	"math/rand/v2"
	"net"
	"strconv"
	"sync/atomic"
)

// Ports come from below the range that the kernel gives out, or it could give
// one to another test before the process that it is meant for listens.
const firstPort, portCount = 10000, 20000

var (
	portOffset = rand.Int64N(portCount)
	portsTaken atomic.Int64
)

// FreePort returns a loopback port that nothing listens on.
func FreePort() string {
	for {
		port := strconv.FormatInt(firstPort+(portOffset+portsTaken.Add(1))%portCount, 10)
		if listener, err := net.Listen("tcp", "127.0.0.1:"+port); err == nil && listener.Close() == nil {
			return port
		}
	}
}

// FreeAddress returns the address of a FreePort.
func FreeAddress() string { return "127.0.0.1:" + FreePort() }
