package bench

import (
	"errors"
	"fmt"
	"net"
	"time"
)

// allocations asks "qifeng bench serve". It returns 0 for a relay that does not count them.
func (d *deployment) allocations() (int64, error) { return d.askCounter(false) }

// settledMemory returns what is resident once the gateway has collected its garbage.
func (d *deployment) settledMemory() (int, error) {
	_, collectErr := d.askCounter(true)
	now, err := d.usage()
	return now.resident, errors.Join(collectErr, err)
}

func (d *deployment) askCounter(collect bool) (count int64, err error) {
	if d.counter == "" {
		return 0, nil
	}
	conn, err := net.Dial("tcp", d.counter)
	if err != nil {
		return 0, err
	}
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(stallLimit))
	_, _ = fmt.Fprintln(conn, collect) // the read reports it
	_, err = fmt.Fscan(conn, &count)
	return count, err
}
