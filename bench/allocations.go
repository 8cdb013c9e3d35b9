package bench

import (
	"fmt"
	"net"
	"time"
)

// allocations asks "qifeng bench serve". It returns 0 for a relay that does not count them.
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
