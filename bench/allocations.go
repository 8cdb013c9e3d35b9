package bench

import (
	"fmt"
	"net"
	"runtime"
	"time"
)

// TellAllocations tells each connection how many objects this process has allocated, until the listener closes.
func TellAllocations(listener net.Listener) {
	var stats runtime.MemStats
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		runtime.ReadMemStats(&stats)
		_, _ = fmt.Fprintln(conn, stats.Mallocs) // the reader reports it
		_ = conn.Close()
	}
}

// allocations returns 0 for a relay that does not count them.
func (d *deployment) allocations() (count int64, err error) {
	if d.counter == "" {
		return 0, nil
	}
	conn, err := net.Dial("tcp", d.counter)
	if err != nil {
		return 0, err
	}
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(stallLimit))
	_, err = fmt.Fscan(conn, &count)
	return count, err
}
