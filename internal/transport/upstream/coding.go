package upstream

import (
	"bufio"
	"errors"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
)

type decoder func(io.Reader) (io.Reader, error)

// We ask for no coding, but some servers compress regardless.
var decoders = map[string]decoder{
	"":         nil,
	"identity": nil,
	"gzip":     func(r io.Reader) (io.Reader, error) { return &gzipMembers{src: bufio.NewReader(r)}, nil },
	"deflate":  func(r io.Reader) (io.Reader, error) { return zlib.NewReader(r) },
	"zstd": func(r io.Reader) (io.Reader, error) {
		// Without concurrency it needs no Close. The window is RFC 9659's.
		return zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(8<<20))
	},
}

// gzipMembers hands over the end of a member before it waits for the next.
type gzipMembers struct {
	src    *bufio.Reader
	member gzip.Reader
	inside bool
}

func (g *gzipMembers) Read(p []byte) (int, error) {
	if !g.inside {
		if err := g.member.Reset(g.src); err != nil {
			return 0, err
		}
		g.member.Multistream(false)
	}
	n, err := g.member.Read(p)
	if g.inside = !errors.Is(err, io.EOF); !g.inside {
		err = nil
	}
	return n, err
}
