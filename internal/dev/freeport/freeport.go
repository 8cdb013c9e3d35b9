// Package freeport finds loopback ports for processes that are yet to start.
package freeport

import (
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
)

const (
	// Ports come from below the range that the kernel gives out, or it could give
	// one to another program before the process that it is meant for listens.
	firstPort, portCount = 10000, 20000
	// A process claims a block of them by holding its first as a UDP port, so that two never pick the same.
	blockSize = 50
	blocks    = portCount / blockSize
)

var own = &picker{next: rand.IntN(portCount)}

// A picker goes round the ports.
type picker struct {
	mu     sync.Mutex
	next   int
	claims [blocks]net.PacketConn
}

func address(offset int) string { return "127.0.0.1:" + strconv.Itoa(firstPort+offset) }

func (p *picker) pick() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	for {
		if p.next = (p.next + 1) % portCount; !p.claim(p.next / blockSize) {
			continue
		} else if listener, err := net.Listen("tcp", address(p.next)); err == nil && listener.Close() == nil {
			return strconv.Itoa(firstPort + p.next)
		}
	}
}

func (p *picker) claim(block int) bool {
	if oldest := &p.claims[(block+blocks/2)%blocks]; *oldest != nil { // a long run leaves half to the others
		_, *oldest = (*oldest).Close(), nil
	}
	if p.claims[block] == nil {
		p.claims[block], _ = net.ListenPacket("udp", address(block*blockSize)) // it is nil if another has the block
	}
	return p.claims[block] != nil
}

// Port returns a loopback port that nothing listens on.
func Port() string { return own.pick() }

// Address returns the address of a Port.
func Address() string { return "127.0.0.1:" + Port() }
