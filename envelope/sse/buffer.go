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

// nextSize follows the traffic, given how much of the buffer is still needed.
func (r *Reader) nextSize(kept int) int {
	size, used := cap(r.buf), len(r.buf)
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
	if kept == 0 && size > quietBuffer {
		return probeBuffer
	}
	return size
}
