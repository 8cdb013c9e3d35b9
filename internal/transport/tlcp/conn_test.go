package tlcp

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"
)

func TestEverySuiteCarriesDataOfAnySizeBothWays(t *testing.T) {
	t.Parallel()
	for _, suite := range allSuites {
		clientConfig, serverConfig := configs(suite)
		client, server := connect(t, clientConfig, serverConfig)
		go func() {
			_, _ = io.Copy(server, server)
			_ = server.Close()
		}()
		sent := randomBytes(150_000)
		go func() {
			rest := sent
			for _, size := range []int{0, 1, 15, 16, 17, 255, maxPlaintext - 1, maxPlaintext, maxPlaintext + 1} {
				_, _ = client.Write(rest[:size])
				rest = rest[size:]
			}
			_, _ = client.Write(rest)
			_ = client.CloseWrite()
		}()
		if got, err := io.ReadAll(client); err != nil || !bytes.Equal(got, sent) {
			t.Errorf("%v: %d of %d bytes came back, and %v", suite, len(got), len(sent), err)
		}
	}
}

func testGCM() protection { return newGCM(make([]byte, 16), make([]byte, saltSize)) }

// sealed returns records in clear as a peer would send them, under testGCM.
func sealed(records ...[]byte) (stream []byte) {
	out := direction{protection: testGCM()}
	for _, r := range records {
		stream = must(out.appendRecord(stream, r[0], r[headerSize:]))
	}
	return stream
}

// polled gives a few bytes at a time, with EAGAIN between, as a socket in the event loop does.
type polled struct {
	io.Reader
	size int
	dry  bool
}

func (p *polled) Read(into []byte) (int, error) {
	if p.dry = !p.dry; p.dry {
		return 0, syscall.EAGAIN
	}
	return p.Reader.Read(into[:min(len(into), p.size)])
}

func readPolled(conn *Conn, room int) (got []byte, err error) {
	for p, n := make([]byte, room), 0; err == nil || errors.Is(err, syscall.EAGAIN); got = append(got, p[:n]...) {
		n, err = conn.Read(p)
	}
	return got, err
}

func TestAReadGoesOnAfterEAGAINAtAnyByte(t *testing.T) {
	t.Parallel()
	want := randomBytes(3 * maxPlaintext)
	var records [][]byte
	for _, part := range [][]byte{want[:1], nil, want[1:300], want[300:maxPlaintext], want[maxPlaintext : 2*maxPlaintext], want[2*maxPlaintext:]} {
		records = append(records, record(recordData, part...))
	}
	for _, size := range []int{1, 7, 5000, 1 << 20} {
		for _, room := range []int{3, 4096, 1 << 16} {
			conn, wire := opened(testGCM(), sealed(records...))
			wire.input = &polled{Reader: wire.input, size: size}
			if got, err := readPolled(conn, room); !errors.Is(err, io.EOF) || !bytes.Equal(got, want) || conn.in.buffer != nil {
				t.Errorf("%d at a time into %d: got %d bytes, and %v", size, room, len(got), err)
			}
		}
	}
}

// peeking looks at a connection at the moment that it waits for input.
type peeking struct {
	io.Reader
	look func()
}

func (p peeking) Read(into []byte) (int, error) {
	p.look()
	return p.Reader.Read(into)
}

func TestAnIdleConnectionHoldsNoBufferAndOutlivesADeadline(t *testing.T) {
	t.Parallel()
	clientConfig, serverConfig := configs()
	client, server := connect(t, clientConfig, serverConfig)
	for range 2 {
		must(io.WriteString(client, line))
		expect(t, server, line)
		var held bool
		server.in.source = peeking{server.NetConn(), func() { held = held || server.in.buffer != nil }}
		_ = server.SetReadDeadline(time.Now())
		if _, err := server.Read(make([]byte, 1)); !os.IsTimeout(err) || held {
			t.Errorf("got %v, and a buffer was held: %v", err, held)
		}
		_ = server.SetReadDeadline(time.Now().Add(time.Minute))
	}
}

func TestWhatEndsAConnection(t *testing.T) {
	t.Parallel()
	data := record(recordData, 'x')
	three := recordsOf(sealed(data, data, data))
	for name, c := range map[string]struct {
		input []byte
		want  string
		alert Alert
	}{
		"a renegotiation":    {sealed(data, message(typeClientHello, raw(nil))), "tried to renegotiate", alertNoRenegotiation},
		"a ChangeCipherSpec": {sealed(data, record(recordChangeCipherSpec, 1)), "came after the handshake", alertUnexpectedMessage},
		"a heartbeat":        {sealed(data, record(24, 1)), "unknown type 24", alertUnexpectedMessage},
		"empty records":      {sealed(append([][]byte{data}, slices.Repeat([][]byte{record(recordData)}, 17)...)...), "in a row", alertUnexpectedMessage},
		"warnings":           {sealed(append([][]byte{data}, slices.Repeat([][]byte{record(recordAlert, levelWarning, 90)}, 17)...)...), "in a row", alertUnexpectedMessage},
		"too much plaintext": {sealed(data, record(recordData, make([]byte, maxPlaintext+1)...)), "too long", alertRecordOverflow},
		"a repeated record":  {slices.Concat(three[0], three[0], three[1]), "cannot be decrypted", alertBadRecordMAC},
		"a missing record":   {slices.Concat(three[0], three[2], three[1]), "cannot be decrypted", alertBadRecordMAC},
		"an alert in clear":  {slices.Concat(three[0], record(recordAlert, levelWarning, 0)), "cannot be decrypted", alertBadRecordMAC},
		"a cut record":       {slices.Concat(three[0], three[1][:10]), "unexpected EOF", 0},
		"a fatal alert":      {sealed(data, record(recordAlert, levelFatal, 80), data), "a fault of its own", 0},
		"a goodbye":          {sealed(data, record(recordAlert, levelWarning, 0), data), "EOF", 0},
	} {
		conn, wire := opened(testGCM(), c.input)
		expect(t, conn, "x")
		for range 2 {
			if n, err := conn.Read(make([]byte, 100)); n > 0 || !says(err, c.want) {
				t.Errorf("%s: got %d bytes, and %v", name, n, err)
			}
		}
		if c.alert == 0 && len(wire.sent) > 0 || c.alert != 0 && !bytes.Equal(wire.sent, record(recordAlert, levelFatal, byte(c.alert))) {
			t.Errorf("%s: we sent %x", name, wire.sent)
		}
	}
}

func TestCloseInterruptsAWrite(t *testing.T) {
	t.Parallel()
	near, far := net.Pipe()
	conn := Client(near, nil)
	conn.established.Store(true)
	go func() {
		_, _ = far.Read(make([]byte, 1))
		_ = conn.Close()
	}()
	if _, err := conn.Write(make([]byte, 100)); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v", err)
	}
}

// impatient lets a deadline for writing pass at once.
type impatient struct{ net.Conn }

func (c impatient) SetWriteDeadline(time.Time) error { return c.Conn.SetWriteDeadline(time.Now()) }

func TestAStalledWriteDoesNotHoldUpAReadThatFails(t *testing.T) {
	t.Parallel()
	for _, last := range [][]byte{record(recordAlert, levelFatal, 80), record(recordHandshake, 0)} {
		near, far := net.Pipe()
		conn := Client(impatient{near}, nil)
		conn.established.Store(true)
		go func() { _, _ = conn.Write(make([]byte, 100)) }()
		must(far.Read(make([]byte, 1)))
		go func() { _, _ = far.Write(last) }()
		rescue := time.AfterFunc(5*time.Second, func() { _ = far.Close() })
		if _, err := conn.Read(make([]byte, 100)); !rescue.Stop() || err == nil {
			t.Errorf("got %v, once the peer had left", err)
		}
	}
}
