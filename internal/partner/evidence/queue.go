package evidence

import (
	"fmt"
	"sync"
	"time"
)

// A queue gathers the entries that come during one write, so that they share the next.
type queue struct {
	mu      sync.Mutex
	next    *batch // or nil
	writing bool   // a goroutine is taking the batches
}

type batch struct {
	lines     [][]byte
	needsSync bool

	settle sync.Once
	late   *time.Timer
	done   chan struct{} // closed once err is set
	err    error
}

const (
	// A batch of this many entries shows a load under which a sync for each would cost more than all else.
	crowd = 4
	// gather is then the least time from one sync to the next.
	gather = 4 * time.Millisecond
)

var errSilentDisk = fmt.Errorf("the disk has not answered for %s", maxWait)

func (b *batch) end(err error) {
	b.settle.Do(func() {
		b.err = err
		close(b.done)
	})
}

// write returns once the entry would outlive a power cut. An end, which proves nothing, needs only to outlive the process.
func (k *Keeper) write(e entry) error {
	object, err := encode(e)
	if err != nil {
		return err
	}
	return k.writeLine(upToTail(object), e.End == "")
}

// writeLine takes a line up to its tail.
func (k *Keeper) writeLine(line []byte, needsSync bool) error {
	b, err := k.enqueue(line, needsSync)
	if err != nil {
		return err
	}
	<-b.done
	return b.err
}

func (k *Keeper) enqueue(line []byte, needsSync bool) (*batch, error) {
	q := &k.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.next == nil {
		b := &batch{done: make(chan struct{})}
		b.late = time.AfterFunc(maxWait, func() { b.end(errSilentDisk) })
		q.next = b
	}
	select {
	case <-q.next.done: // so that it does not grow while the disk hangs
		return nil, q.next.err
	default:
	}
	q.next.lines, q.next.needsSync = append(q.next.lines, line), q.next.needsSync || needsSync
	if !q.writing {
		q.writing = true
		go k.writeBatches()
	}
	return q.next, nil
}

// take returns nil, and ends the turn of its caller, if nothing waits.
func (q *queue) take() (b *batch) {
	q.mu.Lock()
	defer q.mu.Unlock()
	b, q.next, q.writing = q.next, nil, q.next != nil
	return b
}

func (k *Keeper) writeBatches() {
	for b := k.queue.take(); b != nil; b = k.queue.take() {
		begun, entries := time.Now(), len(b.lines)
		b.end(k.turn.hold(func() error { return k.append(b) }))
		b.late.Stop()
		if b.lines = nil; entries >= crowd {
			time.Sleep(gather - time.Since(begun))
		}
	}
}

func (k *Keeper) append(b *batch) (err error) {
	if err = k.prepare(); err != nil {
		return err
	}
	if err = k.file.append(b.lines...); err == nil {
		err = k.file.packer.Flush()
	}
	if err == nil && b.needsSync {
		err = k.file.sync()
	}
	if err != nil {
		k.abandon()
	}
	return err
}
