package upstream

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net/http/httputil"
	"strings"
	"testing"
	"testing/iotest"
)

func TestChunksFromNetHTTPComeBackWholeOrAsCut(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 300 {
		var wire, want bytes.Buffer
		chunks := httputil.NewChunkedWriter(&wire)
		for range random.IntN(5) {
			_, _ = io.MultiWriter(chunks, &want).Write(bytes.Repeat([]byte("0\r\n\r\n"), random.IntN(200)))
		}
		_ = chunks.Close()
		wire.WriteString([]string{"\r\n", "Trailer: x\r\n\r\n"}[i%2])

		split := []func(io.Reader) io.Reader{iotest.OneByteReader, iotest.HalfReader, iotest.DataErrReader}[i%3]
		body := &framedBody{src: split(bytes.NewReader(wire.Bytes())), expect: chunkSize}
		if got, err := io.ReadAll(body); err != nil || !bytes.Equal(got, want.Bytes()) || !body.drained() {
			t.Fatalf("%q gave %q, %v", &wire, got, err)
		}
		body = &framedBody{src: bytes.NewReader(wire.Bytes()[:random.IntN(wire.Len())]), expect: chunkSize}
		if got, err := io.ReadAll(body); !errors.Is(err, io.ErrUnexpectedEOF) || !bytes.HasPrefix(want.Bytes(), got) || body.drained() {
			t.Fatalf("a cut copy of %q gave %q, %v", &wire, got, err)
		}
	}
}

func TestBrokenChunksAndExcessSpoilTheConnection(t *testing.T) {
	for wire, want := range map[string]error{
		"1 ;a=b\r\nx\r\n0\r\n\r\nmore": nil,
		"1\r\nxy\r\n":                  errBadChunk,
		"1\nx\r\n":                     errBadChunk,
		"-1\r\n":                       errBadChunk,
		"\r\n":                         errBadChunk,
		"ffffffffffff\r\n":             errBadChunk,
		strings.Repeat("0", 5000):      errBadChunk,
	} {
		body := &framedBody{src: strings.NewReader(wire), expect: chunkSize}
		if _, err := io.ReadAll(body); !errors.Is(err, want) || body.drained() {
			t.Errorf("%.30q: got %v", wire, err)
		}
	}
}
