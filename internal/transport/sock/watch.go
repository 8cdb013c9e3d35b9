package sock

import (
	"bufio"
	"errors"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// maxEarly bounds what a peer can make us hold by talking out of turn.
const maxEarly = 4 << 10

// A Watched is a connection that can be watched between reads.
type Watched struct {
	net.Conn

	watcher  sync.WaitGroup
	stopping atomic.Bool
	gone     bool
	early    []byte // read while watching, and owed to the next Read
	scratch  [64]byte
}

// Watch calls onGone if the peer leaves, or a non-zero deadline passes, before
// Unwatch. Until then there must be no Read.
func (c *Watched) Watch(deadline time.Time, onGone func()) {
	c.stopping.Store(false)
	_ = c.SetReadDeadline(deadline) // on a closed connection the read fails too
	c.watcher.Go(func() {
		for len(c.early) < maxEarly {
			n, err := c.Conn.Read(c.scratch[:])
			c.early = append(c.early, c.scratch[:n]...)
			if err == nil {
				continue
			}
			if !errors.Is(err, os.ErrDeadlineExceeded) || !c.stopping.Load() {
				c.gone = true
				onGone()
			}
			return
		}
	})
}

// Unwatch stops watching, and reports whether the peer stayed and kept silent.
func (c *Watched) Unwatch() (quiet bool) {
	c.stopping.Store(true)
	_ = c.SetReadDeadline(time.Unix(1, 0))
	c.watcher.Wait()
	_ = c.SetReadDeadline(time.Time{})
	return !c.gone && len(c.early) == 0
}

// Reclaim takes back what a reader of c has read ahead, and detaches that reader.
func (c *Watched) Reclaim(reader *bufio.Reader) {
	if ahead, _ := reader.Peek(reader.Buffered()); len(ahead) > 0 {
		c.early = slices.Concat(ahead, c.early)
	}
	reader.Reset(nil)
}

func (c *Watched) Read(p []byte) (int, error) {
	if len(c.early) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.early)
	if c.early = c.early[n:]; len(c.early) == 0 {
		c.early = nil
	}
	return n, nil
}
