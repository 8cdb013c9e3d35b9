package proxy

import (
	"bytes"

	"github.com/qifeng-gateway/qifeng/internal/channel"
	"github.com/qifeng-gateway/qifeng/internal/front"
)

// peer identifies a request's client. channel.Fault makes an answer of its error.
func (g *gateway) peer(r *front.Request) (channel.Peer, error) {
	header := func(wanted string) (values [][]byte) {
		for name, value := range r.Header.AllInOrder() {
			if bytes.EqualFold(name, []byte(wanted)) {
				values = append(values, bytes.Clone(value))
			}
		}
		return values
	}
	return g.channel.Peer(channel.Arrival{From: r.Conn.RemoteAddr(), Certificate: r.Conn.Certificate, Header: header})
}
