package tlcp

import (
	"crypto/subtle"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
)

const (
	messageHeaderSize = 4
	maxMessage        = 64 << 10

	clientFinished = "client finished"
	serverFinished = "server finished"
)

// A handshake sends and receives the messages that asClient or asServer names, one after another.
// There is no state machine: a message is taken only where the code asks for one of its type.
type handshake struct {
	conn   *Conn
	config *Config
	state  ConnectionState

	clientRandom, serverRandom, master []byte

	transcript []byte // every message so far
	flight     []byte // records that flush will write
	sendErr    error  // which flush will report
	pending    []byte // of messages that have not been asked for
	scratch    [2048]byte
}

func newHandshake(c *Conn) *handshake { return &handshake{conn: c, config: c.config} }

// newRandom begins with the time, as the standard has it.
func (h *handshake) newRandom() ([]byte, error) {
	random := make([]byte, randomSize)
	binary.BigEndian.PutUint32(random, uint32(h.config.now().Unix()))
	_, err := io.ReadFull(h.config.rand(), random[4:])
	return random, err
}

// send adds a message to the flight, in a record of its own, since some peers can read no other.
func (h *handshake) send(kind messageType, write func(*builder)) {
	var b builder
	b.AddUint8(uint8(kind))
	b.AddUint24LengthPrefixed(write)
	message, err := b.Bytes()
	if err != nil {
		h.sendErr = refuse(alertInternalError, "writing the %v: %w", kind, err)
	}
	h.transcript = append(h.transcript, message...)
	for part := range slices.Chunk(message, maxPlaintext) {
		h.sendRecord(recordHandshake, part)
	}
}

func (h *handshake) sendRecord(kind byte, plaintext []byte) {
	if h.sendErr == nil {
		h.flight, h.sendErr = h.conn.out.appendRecord(h.flight, kind, plaintext)
	}
}

func (h *handshake) flush() error {
	if h.sendErr != nil {
		return h.sendErr
	}
	_, err := h.conn.transport.Write(h.flight)
	h.flight = h.flight[:0]
	return err
}

// await reads until size bytes of messages are pending. Records may split and join messages in any way.
func (h *handshake) await(size int, due messageType) error {
	for len(h.pending) < size {
		kind, plaintext, err := h.conn.in.next(h.scratch[:])
		if err != nil {
			return fmt.Errorf("waiting for the %v: %w", due, err)
		} else if kind != recordHandshake {
			return refuse(alertUnexpectedMessage, "a record of type %d came in place of the %v", kind, due)
		}
		h.pending = append(h.pending, plaintext...)
	}
	return nil
}

// comes reports whether the next message is of this type. It is for the only one that is optional.
func (h *handshake) comes(kind messageType) (bool, error) {
	err := h.await(1, kind)
	return err == nil && messageType(h.pending[0]) == kind, err
}

// receive takes the next message, which must be of this type, and which read must use up.
func (h *handshake) receive(kind messageType, read func(*reader) bool) error {
	if err := h.await(messageHeaderSize, kind); err != nil {
		return err
	}
	got, size := messageType(h.pending[0]), int(binary.BigEndian.Uint32(h.pending)&0xffffff)
	if got != kind {
		return refuse(alertUnexpectedMessage, "a %v came in place of the %v", got, kind)
	} else if size > maxMessage {
		return refuse(alertIllegalParameter, "the %v has %d bytes, and the limit is %d", kind, size, maxMessage)
	}
	size += messageHeaderSize
	if err := h.await(size, kind); err != nil {
		return err
	}
	body := reader(h.pending[messageHeaderSize:size:size])
	h.transcript, h.pending = append(h.transcript, h.pending[:size]...), h.pending[size:]
	if !read(&body) || !body.Empty() {
		return refuse(alertDecodeError, "the %v is malformed", kind)
	}
	return nil
}

func (h *handshake) receiveHello(kind messageType) (*hello, error) {
	m := new(hello)
	if err := h.receive(kind, func(r *reader) bool { return m.read(r, kind) }); err != nil {
		return nil, err
	} else if m.version != Version {
		return nil, refuse(alertProtocolVersion, "%w: its %v has the version %#04x", ErrNotTLCP, kind, m.version)
	} else if m.compresses {
		return nil, refuse(alertIllegalParameter, "the peer insists on compression")
	}
	return m, nil
}

// keyExchangeInput is what a ServerKeyExchange signs: the randoms, and the ECDHE parameters or else the encryption certificate.
func (h *handshake) keyExchangeInput(params ecdheParams, certificate []byte) []byte {
	if h.state.CipherSuite.ecdhe() {
		return slices.Concat(h.clientRandom, h.serverRandom, params)
	}
	length := binary.BigEndian.AppendUint32(nil, uint32(len(certificate)))[1:]
	return slices.Concat(h.clientRandom, h.serverRandom, length, certificate)
}

// verifyConnection is called once the peer's signature, if it owes one, has been verified.
func (h *handshake) verifyConnection() error {
	if h.config.VerifyConnection != nil {
		if err := h.config.VerifyConnection(h.state); err != nil {
			return &refusal{alertBadCertificate, err}
		}
	}
	return nil
}

func (h *handshake) finished(label string) []byte {
	return prf(finishedSize, h.master, label, digest(h.transcript))
}

func (h *handshake) sendFinished(label string, p protection) error {
	h.sendRecord(recordChangeCipherSpec, []byte{1})
	h.conn.out.protect(p)
	h.send(typeFinished, raw(h.finished(label)))
	return h.flush()
}

// receiveFinished lets no message span the change of keys, or follow the last one in its record.
func (h *handshake) receiveFinished(label string, p protection) error {
	if len(h.pending) > 0 {
		return refuse(alertUnexpectedMessage, "a %v came in place of the ChangeCipherSpec", messageType(h.pending[0]))
	}
	if kind, plaintext, err := h.conn.in.next(h.scratch[:]); err != nil {
		return fmt.Errorf("waiting for the ChangeCipherSpec: %w", err)
	} else if kind != recordChangeCipherSpec || string(plaintext) != "\x01" {
		return refuse(alertUnexpectedMessage, "a record of type %d came in place of the ChangeCipherSpec", kind)
	}
	h.conn.in.protect(p)

	var theirs []byte
	ours := h.finished(label)
	if err := h.receive(typeFinished, func(r *reader) bool { return r.ReadBytes(&theirs, finishedSize) }); err != nil {
		return err
	} else if subtle.ConstantTimeCompare(ours, theirs) != 1 {
		return refuse(alertDecryptError, "the peer's Finished is wrong, so the two sides saw different handshakes")
	} else if len(h.pending) > 0 {
		return refuse(alertUnexpectedMessage, "a %v came after the Finished", messageType(h.pending[0]))
	}
	return nil
}
