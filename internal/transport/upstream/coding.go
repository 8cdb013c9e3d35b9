package upstream

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"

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

// A decoding reads a content without its coding.
type decoding struct {
	content    io.Reader
	compressed bool
	decode     decoder // nil once it has been started
}

func (d *decoding) undo(coding string) error {
	var known bool
	if d.decode, known = decoders[strings.ToLower(coding)]; !known {
		return fmt.Errorf("content coding %.40q cannot be undone", coding)
	}
	d.compressed = d.decode != nil
	return nil
}

// Read starts the decoder late, since that waits for input.
func (d *decoding) Read(p []byte) (int, error) {
	if d.decode != nil {
		decoded, err := d.decode(d.content)
		if err != nil {
			return 0, err
		}
		d.content, d.decode = decoded, nil
	}
	return d.content.Read(p)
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
