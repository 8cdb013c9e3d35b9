package evidence

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/go-json-experiment/json"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxLine holds the largest run of frames with every byte escaped.
const maxLine = 160 << 20

// What Checker.Read finds wrong with a file, besides errors of reading.
var (
	// ErrUnfinished is no fault: the entries before the end count.
	ErrUnfinished = errors.New("the file is unfinished: its adapter is still writing or was killed, or it was cut")
	ErrDamaged    = errors.New("the file is damaged")
	ErrVersion    = errors.New("this program reads only formats 1 and 2")
)

var zstdMagic = []byte{0x28, 0xb5, 0x2f, 0xfd}

// Is tells evidence, compressed or not, from a saved stream. It consumes nothing.
func Is(src *bufio.Reader) bool {
	start, _ := src.Peek(16)
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), start)
	return bytes.HasPrefix(start, zstdMagic) || bytes.HasPrefix(bytes.TrimSpace(text), []byte(`{"`))
}

// eachEntry goes on past a damaged line, since each exchange stands on its own.
func eachEntry(file io.Reader, take func(e *entry, line []byte) error) error {
	src := bufio.NewReader(file)
	text := &endNoter{Reader: transform.NewReader(src, unicode.BOMOverride(transform.Nop))}
	if start, _ := src.Peek(len(zstdMagic)); len(start) > 0 && bytes.HasPrefix(zstdMagic, start) {
		unpacked, err := zstd.NewReader(src, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(128<<20))
		if err != nil {
			return err
		}
		defer unpacked.Close()
		text.Reader = unpacked
	}
	lines := bufio.NewScanner(text)
	lines.Buffer(nil, maxLine)
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		return bufio.ScanLines(data, atEOF && text.ended) // a torn line is not an entry
	})

	var damage error
	for number := 1; lines.Scan(); number++ {
		if len(bytes.TrimSpace(lines.Bytes())) == 0 {
			continue
		}
		e, err := parseEntry(lines.Bytes())
		if err == nil {
			err = take(e, lines.Bytes())
		}
		if err != nil && !errors.Is(err, ErrDamaged) {
			return fmt.Errorf("line %d: %w", number, err)
		} else if err != nil && damage == nil {
			damage = fmt.Errorf("line %d: %w", number, err)
		}
	}
	err := lines.Err()
	_, unreadable := errors.AsType[*fs.PathError](err)
	switch {
	case unreadable:
		return err
	case damage != nil || err == nil:
		return damage
	case errors.Is(err, io.ErrUnexpectedEOF):
		return ErrUnfinished
	}
	return fmt.Errorf("%w: %w", ErrDamaged, err)
}

// An endNoter knows whether its Reader ended cleanly.
type endNoter struct {
	io.Reader
	ended bool
}

func (r *endNoter) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.ended = errors.Is(err, io.EOF)
	return n, err
}

// parseEntry keeps the decoder's errors to itself, as they may quote a payload.
func parseEntry(line []byte) (*entry, error) {
	e := new(entry)
	err := json.Unmarshal(line, e, json.RejectUnknownMembers(true))
	if err == nil && e.wellFormed() {
		return e, nil
	}
	var other struct {
		Version int `json:"evidence"`
	}
	if json.Unmarshal(line, &other) == nil && other.Version > version {
		return nil, fmt.Errorf("the entry is in format %d, and %w", other.Version, ErrVersion)
	}
	return nil, fmt.Errorf("%w: this is not an entry", ErrDamaged)
}

func (e *entry) wellFormed() bool {
	if e.File != nil || e.Closed {
		return e.Version == version && e.Request == "" && e.parts() == 1
	}
	return (e.Version == version || e.Version == unlinkedVersion) && isDigest(e.Request) && e.parts() == 1 && (e.Sent == nil || e.Sent.Form.Valid())
}

func (e *entry) parts() (n int) {
	for _, has := range []bool{e.Sent != nil, e.Whole != nil, e.Frames != "", e.End != "", e.File != nil, e.Closed} {
		if has {
			n++
		}
	}
	return n
}
