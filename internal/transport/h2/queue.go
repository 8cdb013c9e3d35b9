package h2

import (
	"slices"
	"sync"
)

// A page fills one frame, or one TLS record.
type page [frameSize]byte

var pages = sync.Pool{New: func() any { return new(page) }}

// A queue keeps bytes in borrowed pages, so that an empty one holds no memory.
type queue struct {
	pieces []piece
	size   int
}

type piece struct {
	data []byte
	page *page // nil if the data is another's
}

// Write never fails.
func (q *queue) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		if n := len(q.pieces); n == 0 || len(q.pieces[n-1].data) == cap(q.pieces[n-1].data) {
			fresh := pages.Get().(*page)
			q.pieces = append(q.pieces, piece{fresh[:0], fresh})
		}
		last := &q.pieces[len(q.pieces)-1]
		n := min(len(rest), cap(last.data)-len(last.data))
		last.data, rest = append(last.data, rest[:n]...), rest[n:]
	}
	q.size += len(p)
	return len(p), nil
}

// keep is Write without the copy.
func (q *queue) keep(p []byte) {
	if len(p) > 0 {
		q.pieces, q.size = append(q.pieces, piece{data: slices.Clip(p)}), q.size+len(p)
	}
}

// front returns the first bytes of a queue that has some. They hold until they are dropped.
func (q *queue) front() []byte { return q.pieces[0].data }

// drop takes bytes off the front.
func (q *queue) drop(n int) {
	first := &q.pieces[0]
	if first.data, q.size = first.data[n:], q.size-n; len(first.data) > 0 {
		return
	}
	if first.page != nil {
		pages.Put(first.page)
	}
	q.pieces = slices.Delete(q.pieces, 0, 1)
}

func (q *queue) clear() {
	for q.size > 0 {
		q.drop(len(q.front()))
	}
}
