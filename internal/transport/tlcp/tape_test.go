package tlcp

import (
	"bytes"
	"io"
	"net"
	"slices"
	"time"
)

// A tape is a connection that keeps what passes. With no connection beneath, it plays its input and keeps what is written.
type tape struct {
	net.Conn
	input          io.Reader
	sent, received []byte
}

func recording(conn net.Conn) *tape { return &tape{Conn: conn, input: conn} }
func playing(input []byte) *tape    { return &tape{input: bytes.NewReader(input)} }

func (t *tape) Read(p []byte) (int, error) {
	n, err := t.input.Read(p)
	t.received = append(t.received, p[:n]...)
	return n, err
}

func (t *tape) Write(p []byte) (int, error) {
	if t.sent = append(t.sent, p...); t.Conn == nil {
		return len(p), nil
	}
	return t.Conn.Write(p)
}

func (t *tape) Close() error {
	if t.Conn == nil {
		return nil
	}
	return t.Conn.Close()
}

func (*tape) SetWriteDeadline(time.Time) error { return nil }

// A side makes the same bytes from the same input, each time that it is opened.
type side struct {
	name   string
	role   func(net.Conn, *Config) *Conn
	config *Config
}

func (s side) open(conn net.Conn) *Conn {
	config := *s.config
	config.Rand = seeded(s.name)
	return s.role(conn, &config)
}

func sides(client, server *Config) (_, _ side) {
	return side{"client", Client, client}, side{"server", Server, server}
}

// A take is what one side received in a good handshake, as records.
type take struct {
	side
	records [][]byte
}

// takes needs no socket: each side is played what the other has said so far, until both have finished.
func takes(clientConfig, serverConfig *Config) (client, server take) {
	client.side, server.side = sides(clientConfig, serverConfig)
	var toClient []byte
	for range 2 {
		toServer, _ := client.play(toClient)
		toClient, _ = server.play(toServer)
		client.records, server.records = recordsOf(toClient), recordsOf(toServer)
	}
	return client, server
}

func (s side) play(records ...[]byte) (sent []byte, err error) {
	wire := playing(slices.Concat(records...))
	err = s.open(wire).Handshake()
	return wire.sent, err
}

// with returns the records with one replaced by any number.
func (t take) with(i int, records ...[]byte) [][]byte {
	return slices.Concat(t.records[:i], records, t.records[i+1:])
}

// index finds a message of the handshake, before the change of keys.
func (t take) index(kind messageType) int {
	return slices.IndexFunc(t.records, func(r []byte) bool { return r[0] == recordHandshake && messageType(r[headerSize]) == kind })
}

func recordsOf(stream []byte) (records [][]byte) {
	for len(stream) > 0 {
		size := headerSize + int(stream[3])<<8 + int(stream[4])
		records, stream = append(records, stream[:size:size]), stream[size:]
	}
	return records
}

func record(kind byte, body ...byte) []byte {
	return append(appendHeader(nil, kind, len(body)), body...)
}

func message(kind messageType, write func(*builder)) []byte {
	var b builder
	b.AddUint8(uint8(kind))
	b.AddUint24LengthPrefixed(write)
	return record(recordHandshake, b.BytesOrPanic()...)
}

// endsWith reports whether the last thing sent was this alert, in clear.
func endsWith(sent []byte, alert Alert) bool {
	return bytes.HasSuffix(sent, record(recordAlert, levelFatal, byte(alert)))
}
