package tlcp

import (
	"encoding/binary"
	"errors"
	"io"
	"sync"
)

const (
	recordChangeCipherSpec = 20
	recordAlert            = 21
	recordHandshake        = 22
	recordData             = 23

	headerSize   = 5
	maxPlaintext = 1 << 14
	maxBody      = maxPlaintext + 2048
	// maxIdleRecords bounds the empty records and warnings that may come in a row.
	maxIdleRecords = 16
)

// ErrNotTLCP says that the peer's bytes are those of another protocol.
var ErrNotTLCP = errors.New("the peer does not speak TLCP")

// A buffer holds one record of any size. A connection borrows one only while it has bytes to keep in it.
type buffer [headerSize + maxBody]byte

var buffers = sync.Pool{New: func() any { return new(buffer) }}

func appendHeader(dst []byte, kind byte, length int) []byte {
	return append(dst, kind, Version>>8, Version&0xff, byte(length>>8), byte(length))
}

// A direction is the state of one half of a connection. Its sequence number has 64 bits, and so cannot wrap.
type direction struct {
	sync.Mutex
	protection protection // nil before ChangeCipherSpec
	seq        uint64
	err        error // final
}

func (d *direction) protect(p protection) { d.protection, d.seq = p, 0 }

// appendRecord takes at most maxPlaintext bytes.
func (d *direction) appendRecord(dst []byte, kind byte, plaintext []byte) ([]byte, error) {
	start := len(dst)
	if dst = appendHeader(dst, kind, len(plaintext)); d.protection == nil {
		return append(dst, plaintext...), nil
	}
	dst, err := d.protection.seal(dst, d.seq, kind, plaintext)
	if err != nil {
		return nil, err
	}
	d.seq++
	binary.BigEndian.PutUint16(dst[start+3:], uint16(len(dst)-start-headerSize))
	return dst, nil
}

// An inbound reads records. A read that fails loses nothing, so it may be tried again after a deadline or EAGAIN.
type inbound struct {
	direction
	source io.Reader
	buffer *buffer
	raw    []byte // in buffer: read, and not yet opened
	idle   int    // records in a row that said nothing
}

// next returns a record that is neither empty nor an alert. It is valid until the next call, or release.
// While nothing is buffered it waits with the caller's scratch, so that an idle connection holds no buffer.
func (in *inbound) next(scratch []byte) (kind byte, plaintext []byte, err error) {
	for ; in.idle <= maxIdleRecords; in.idle++ {
		if kind, plaintext, err = in.record(scratch); err != nil {
			return 0, nil, err
		}
		switch {
		case kind == recordAlert && len(plaintext) != 2:
			return 0, nil, refuse(alertDecodeError, "an alert has %d bytes", len(plaintext))
		case kind == recordAlert && Alert(plaintext[1]) == alertCloseNotify:
			in.err = io.EOF
			return 0, nil, in.err
		case kind == recordAlert && plaintext[0] != levelWarning:
			return 0, nil, Alert(plaintext[1])
		case kind == recordAlert:
		case len(plaintext) > 0:
			in.idle = 0
			return kind, plaintext, nil
		case kind != recordData || in.protection == nil:
			return 0, nil, refuse(alertUnexpectedMessage, "a record of type %d is empty", kind)
		}
	}
	return 0, nil, refuse(alertUnexpectedMessage, "more than %d records in a row are empty or warnings", maxIdleRecords)
}

func (in *inbound) record(scratch []byte) (kind byte, plaintext []byte, err error) {
	if err := in.fill(headerSize, scratch); err != nil {
		return 0, nil, err
	}
	kind, version, length := in.raw[0], binary.BigEndian.Uint16(in.raw[1:]), int(binary.BigEndian.Uint16(in.raw[3:]))
	switch known := kind >= recordChangeCipherSpec && kind <= recordData; {
	case known && version>>8 == 3:
		return 0, nil, refuse(alertProtocolVersion, "%w, but TLS", ErrNotTLCP)
	case version != Version:
		return 0, nil, refuse(alertProtocolVersion, "%w", ErrNotTLCP)
	case !known:
		return 0, nil, refuse(alertUnexpectedMessage, "a record has the unknown type %d", kind)
	case length > maxBody:
		return 0, nil, refuse(alertRecordOverflow, "a record of %d bytes is too long", length)
	}
	if err := in.fill(headerSize+length, scratch); err != nil {
		return 0, nil, err
	}
	plaintext, in.raw = in.raw[headerSize:][:length:length], in.raw[headerSize+length:]
	if in.protection != nil {
		var ok bool
		if plaintext, ok = in.protection.open(in.seq, kind, plaintext); !ok {
			return 0, nil, refuse(alertBadRecordMAC, "a record cannot be decrypted")
		}
		in.seq++
	}
	if len(plaintext) > maxPlaintext {
		return 0, nil, refuse(alertRecordOverflow, "a record of %d bytes is too long", len(plaintext))
	}
	return kind, plaintext, nil
}

// fill reads until raw has at least size bytes.
func (in *inbound) fill(size int, scratch []byte) (err error) {
	for len(in.raw) < size {
		if errors.Is(err, io.EOF) && len(in.raw) > 0 {
			return io.ErrUnexpectedEOF
		} else if err != nil {
			return err
		}
		var n int
		if in.release(); in.buffer != nil {
			if cap(in.raw) < size {
				in.raw = append(in.buffer[:0], in.raw...)
			}
			n, err = in.source.Read(in.raw[len(in.raw):cap(in.raw)])
			in.raw = in.raw[:len(in.raw)+n]
		} else if n, err = in.source.Read(scratch[:min(len(scratch), len(buffer{}))]); n > 0 {
			in.buffer = buffers.Get().(*buffer)
			in.raw = append(in.buffer[:0], scratch[:n]...)
		}
	}
	return nil
}

// release gives the buffer back, unless a later record has begun in it.
func (in *inbound) release() {
	if in.buffer != nil && len(in.raw) == 0 {
		buffers.Put(in.buffer)
		in.buffer, in.raw = nil, nil
	}
}
