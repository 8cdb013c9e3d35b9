package evidence

import (
	"bytes"
	"encoding/hex"
	"io"
	"slices"

	"github.com/emmansun/gmsm/sm3"

	"github.com/qifeng-gateway/qifeng/envelope/bulk"
)

// A line's hash is the SM3 of its pieces' digests and then its tail. Only the tail depends on the line
// before, so the pieces of a whole batch are hashed side by side, which is several times faster.
const (
	pieceSize = 1024
	tailSize  = 2*sm3.Size + len(`"}`)
)

func hashLine(line []byte) string {
	line = bytes.TrimSpace(line)
	cut := max(0, len(line)-tailSize)
	sum := sm3.Sum(append(bulk.AppendSums(nil, slices.Collect(slices.Chunk(line[:cut], pieceSize))), line[cut:]...))
	return hex.EncodeToString(sum[:])
}

// upToTail opens an encoded entry for the hash of the line before it.
func upToTail(object []byte) []byte { return append(object[:len(object)-1], `,"prev":"`...) }

// A linker gives lines their tails. It keeps its buffers from one batch to the next.
type linker struct {
	last          []byte // the hash of the last line in hex, or nil before the heading
	pieces        [][]byte
	digests, text []byte
}

// link takes lines up to their tails, and writes them whole.
func (l *linker) link(w io.Writer, lines [][]byte) error {
	for _, line := range lines {
		l.pieces = slices.AppendSeq(l.pieces, slices.Chunk(line, pieceSize))
	}
	l.digests = bulk.AppendSums(l.digests[:0], l.pieces)
	l.pieces = emptied(l.pieces)

	digests := l.digests
	for _, line := range lines {
		size := (len(line) + pieceSize - 1) / pieceSize * sm3.Size
		l.text = append(append(append(l.text[:0], digests[:size]...), l.last...), `"}`...)
		sum := sm3.Sum(l.text)
		l.last, digests = hex.AppendEncode(l.last[:0], sum[:]), digests[size:]
		for _, part := range [][]byte{line, append(l.text[size:], '\n')} {
			if _, err := w.Write(part); err != nil {
				return err
			}
		}
	}
	return nil
}
