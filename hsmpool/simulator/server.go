package simulator

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"net"
	"strings"
	"unsafe"
)

// A message is a request and then its answer. shim/link.h has the same layout.
type message struct {
	op                                [16]byte
	client, handle, arg, result, size uint64
	data                              [1024]byte
}

func (m *message) bytes() []byte { return unsafe.Slice((*byte)(unsafe.Pointer(m)), unsafe.Sizeof(*m)) }
func (m *message) name() string  { return string(bytes.TrimRight(m.op[:], "\x00")) }
func (m *message) input() []byte { return m.data[:min(m.size, uint64(len(m.data)))] }

func (m *message) reply(data []byte) { m.size = uint64(copy(m.data[:], data)) }

// object reads the handle that some requests carry as their data.
func (m *message) object() uint64 {
	var padded [8]byte
	copy(padded[:], m.input())
	return binary.NativeEndian.Uint64(padded[:])
}

// words encodes C's unsigned longs.
func words(values ...uint64) (encoded []byte) {
	for _, value := range values {
		encoded = append(encoded, binary.NativeEndian.AppendUint64(nil, value)[:unsafe.Sizeof(uintptr(0))]...)
	}
	return encoded
}

// A client is one application, with its own sessions and login.
type client struct {
	sessions map[uint64]*session
	calls    int
	// privateKey is the key's handle while logged in, and 0 otherwise. It is new at each login.
	privateKey uint64
}

type session struct {
	signing    *Mechanism
	decrypting bool
	inCall     bool
	searching  bool
	found      []uint64
	hasRight   bool // SDF's
}

func (d *Device) accept() {
	for {
		conn, err := d.listener.Accept()
		if err != nil {
			return
		}
		d.serving.Go(func() { d.serve(conn) })
	}
}

func (d *Device) serve(conn net.Conn) {
	open, hangUp := context.WithCancel(d.running)
	defer hangUp()
	context.AfterFunc(open, func() { _ = conn.Close() })

	var m message
	var attached uint64 // the client whose lifeline this is
	for {
		if _, err := io.ReadFull(conn, m.bytes()); err != nil {
			break
		}
		d.mu.Lock()
		m.result = d.handle(&m, &attached)
		d.mu.Unlock()
		if _, err := conn.Write(m.bytes()); err != nil {
			break
		}
	}
	d.mu.Lock()
	delete(d.clients, attached)
	d.mu.Unlock()
}

// handle runs with the lock held, which it gives up while it hangs or signs.
func (d *Device) handle(m *message, attached *uint64) (result uint64) {
	op, c := m.name(), d.clients[m.client]
	switch op {
	case opFault:
		return d.injectByName(string(m.input()))
	case "detach":
		if c != nil && c.calls > 0 {
			d.stats.FinalisedUnderCall++
		}
		delete(d.clients, m.client)
		return 0
	}

	d.stats.Calls++
	defer func() { d.stats.Calls-- }()
	if caller := c; caller != nil {
		caller.calls++
		defer func() { caller.calls-- }()
	}
	d.waitOutHang(op)

	c = d.clients[m.client] // it may have vanished meanwhile
	sdfOp, isSDF := strings.CutPrefix(op, "sdf-")
	switch {
	case op == "sdf-attach" && d.faults[Vanish]:
		return sdrOpenDevice
	case op == "attach", op == "sdf-attach":
		m.client = d.newID()
		*attached, d.clients[m.client] = m.client, &client{sessions: map[uint64]*session{}}
		return 0
	case isSDF && c == nil:
		return sdrCommFail
	case isSDF:
		return d.sdf(sdfOp, c, m)
	case c == nil:
		return ckrDeviceRemoved
	}
	return d.pkcs11(op, c, m)
}

func (d *Device) newID() uint64 {
	d.lastID++
	return d.lastID
}

func (d *Device) sessionCount() (count int) {
	for _, c := range d.clients {
		count += len(c.sessions)
	}
	return count
}

func (d *Device) openSession(c *client, handle uint64) bool {
	if d.settings.MaxSessions > 0 && d.sessionCount() >= d.settings.MaxSessions {
		return false
	}
	c.sessions[handle] = new(session)
	return true
}

func (d *Device) locked() bool { return d.wrongPINs >= d.settings.PINTries }

// checkPIN counts towards the lock-out.
func (d *Device) checkPIN(pin []byte) bool {
	if d.locked() || string(pin) != d.settings.PIN || d.faults[ChangePIN] {
		d.wrongPINs++
		d.stats.WrongPINs++
		return false
	}
	d.wrongPINs = 0
	d.stats.Logins++
	return true
}
