package h2

import (
	"cmp"
	"errors"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// ErrHeaderTooLarge is a Header's Err.
var ErrHeaderTooLarge = errors.New("the header is over the limit")

// A Malformed says how a message breaks the rules of HTTP/2. It quotes nothing of it.
type Malformed string

func (m Malformed) Error() string { return string(m) }

// A Field is a header's name, in lower case, and its value.
type Field = hpack.HeaderField

// A Header is that of a request or a response.
type Header struct {
	Method, Scheme, Authority, Path, Status string
	// Fields are the others, in the order in which they were sent.
	Fields []Field
	// Length is the body's, or -1 if that is unknown. Size is the header's own.
	Length, Size int
	// Err is ErrHeaderTooLarge or a Malformed. The rest is then incomplete.
	Err error

	id     uint32
	last   bool // no body follows
	pseudo bool // it has such a field
}

// Unasked returns the memory, in whole pages, that the body can take up before anybody reads it.
func (h Header) Unasked() int {
	bytes := Window
	if h.Length >= 0 {
		bytes = min(h.Length, Window)
	}
	return (bytes + frameSize - 1) / frameSize * frameSize
}

// maxBlock is the size at which an encoded header costs the whole connection. Up to there it is
// decoded even if it is too large, since the headers of other streams depend on it.
func (c *Conn) maxBlock() int { return c.limits.Header + 64<<10 }

// leastFragment is what a frame counts for, so that empty ones cannot go on for ever.
const leastFragment = 512

func (c *Conn) readHeader(first *http2.HeadersFrame) (*Header, error) {
	h := &Header{id: first.StreamID, last: first.StreamEnded(), Length: -1, Fields: make([]Field, 0, 16)}
	if first.HasPriority() && first.Priority.StreamDep == h.id {
		h.Err = Malformed("a stream depends on itself")
	}
	c.decoder.SetMaxStringLength(c.maxBlock())
	c.decoder.SetEmitEnabled(true)
	c.decoder.SetEmitFunc(func(f Field) {
		if h.Size += len(f.Name) + len(f.Value) + len(": \r\n"); h.Size > c.limits.Header {
			h.Fields, h.Err = nil, ErrHeaderTooLarge
			c.decoder.SetEmitEnabled(false)
		} else {
			h.Err = cmp.Or(h.Err, h.add(f))
		}
	})
	defer c.decoder.SetEmitFunc(func(Field) {})

	fragment, ended := first.HeaderBlockFragment(), first.HeadersEnded()
	for room := c.maxBlock(); ; {
		if room -= max(len(fragment), leastFragment); room < 0 {
			return nil, errFlood
		}
		if _, err := c.decoder.Write(fragment); err != nil || ended && c.decoder.Close() != nil {
			return nil, http2.ConnectionError(http2.ErrCodeCompression)
		} else if ended {
			return h, nil
		}
		frame, err := c.in.ReadFrame()
		if err != nil {
			return nil, err
		}
		next := frame.(*http2.ContinuationFrame) // the Framer lets no other come between
		fragment, ended = next.HeaderBlockFragment(), next.HeadersEnded()
	}
}

func (h *Header) add(f Field) error {
	if f.IsPseudo() {
		return h.addPseudo(f)
	} else if err := CheckField(f); err != nil {
		return err
	}
	if f.Name == "content-length" {
		length, err := strconv.ParseUint(f.Value, 10, strconv.IntSize-1)
		if err != nil || h.Length >= 0 {
			return Malformed("content-length is repeated, or is not a number")
		}
		h.Length = int(length)
	}
	f.Value = strings.Trim(f.Value, " \t") // as HTTP/1.1 reads it
	h.Fields = append(h.Fields, f)
	return nil
}

func (h *Header) addPseudo(f Field) error {
	var place *string
	switch f.Name {
	case ":method":
		place = &h.Method
	case ":scheme":
		place = &h.Scheme
	case ":authority":
		place = &h.Authority
	case ":path":
		place = &h.Path
	case ":status":
		place = &h.Status
	}
	if place == nil || *place != "" || len(h.Fields) > 0 {
		return Malformed("a pseudo-header is unknown, repeated or out of place")
	} else if f.Value == "" || strings.ContainsFunc(f.Value, func(r rune) bool { return r <= ' ' || r == 0x7f }) {
		return Malformed("a pseudo-header is empty, or has a space or a control character in it")
	}
	*place, h.pseudo = f.Value, true
	return nil
}

// CheckField refuses what HTTP/2 cannot carry. Written as HTTP/1.1, such a field could begin another message.
func CheckField(f Field) error {
	switch {
	case !httpguts.ValidHeaderFieldName(f.Name) || strings.ToLower(f.Name) != f.Name:
		return Malformed("a header's name is not a token in lower case")
	case !httpguts.ValidHeaderFieldValue(f.Value):
		return Malformed("a header's value has a control character in it")
	}
	switch f.Name {
	case "connection", "keep-alive", "proxy-connection", "transfer-encoding", "upgrade", "te":
		if f.Name != "te" || !strings.EqualFold(f.Value, "trailers") {
			return Malformed("a header is one of those that belong to an HTTP/1.1 connection")
		}
	}
	return nil
}
