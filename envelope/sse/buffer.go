package sse

import (
	"math/bits"
	"sync"
)

// The sizes of a Reader's buffer, all powers of two.
const (
	// A burst is followed by a read of this size, since that read may wait for
	// long. It is less than an event, so that the next burst stays in one piece.
	probeBuffer = 32
	idleBuffer  = 1 << 10  // what a stream starts with
	quietBuffer = 4 << 10  // the most that it holds between events
	burstBuffer = 64 << 10 // what a busy stream grows to
)

// buffers has a pool of *[]byte for each power of two.
var buffers [bits.UintSize]sync.Pool

func borrowBuffer(size int) *[]byte {
	if buffer, ok := buffers[bits.TrailingZeros(uint(size))].Get().(*[]byte); ok {
		return buffer
	}
	return new(make([]byte, 0, size))
}

func giveBack(buffer *[]byte) {
	if buffer != nil {
		buffers[bits.TrailingZeros(uint(cap(*buffer)))].Put(buffer)
	}
}

// kept is how much of the buffer is still needed, for the unfinished event and line.
func (r *Reader) kept() int { return r.dataEnd - r.dataStart + len(r.buf) - r.pos }

// moveTo keeps only that, at the front of a buffer of that size.
func (r *Reader) moveTo(size int) error {
	data, rest, front := r.buf[r.dataStart:r.dataEnd], r.buf[r.pos:], r.buf[:0]
	if size != cap(r.buf) {
		if r.Resizing != nil {
			if err := r.Resizing(size); err != nil {
				return err
			}
		}
		defer giveBack(r.borrowed)
		if r.borrowed, front = nil, nil; size > 0 {
			r.borrowed = borrowBuffer(size)
			front = *r.borrowed
		}
	}
	dropped := r.pos - len(data)
	if dropped == 0 && cap(front) == cap(r.buf) { // a large event is in place already
		return nil
	}
	r.buf = append(append(front, data...), rest...)
	r.pos, r.cr, r.lf = len(data), r.cr-dropped, r.lf-dropped
	r.dataStart, r.dataEnd = 0, len(data)
	return nil
}

// rest gives the buffer back while the source has nothing, so that busy streams take turns with one that is in cache.
func (r *Reader) rest() error {
	kept := r.kept()
	if r.polled = true; kept > quietBuffer/2 {
		r.resume = r.nextSize()
		return r.moveTo(cap(r.buf))
	}
	if r.resume = r.nextSize(); kept == 0 {
		return r.moveTo(0)
	}
	return r.moveTo(min(cap(r.buf), quietBuffer))
}

// nextSize follows the traffic.
func (r *Reader) nextSize() int {
	size, used, kept := cap(r.buf), len(r.buf), r.kept()
	switch {
	case size == probeBuffer && kept > 0:
		return r.peak
	case size < idleBuffer, used <= idleBuffer/2 && size > quietBuffer:
		return idleBuffer
	case used <= quietBuffer/2 && size > quietBuffer:
		return quietBuffer
	case kept > size-size/8, used > size/2 && size < burstBuffer:
		if size *= 2; size > quietBuffer { // straight back to what earlier bursts needed
			size = max(size, r.peak)
			r.peak = min(size, burstBuffer)
		}
	case size > burstBuffer && max(kept, r.lastSize) < burstBuffer/2:
		size = burstBuffer
	}
	return size
}
