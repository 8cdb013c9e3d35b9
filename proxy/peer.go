package proxy

import (
	"bytes"

	"github.com/valyala/fasthttp"

	"github.com/qifeng-gateway/qifeng/internal/channel"
)

// peer identifies a request's client. channel.Fault makes an answer of its error.
func (g *gateway) peer(ctx *fasthttp.RequestCtx) (channel.Peer, error) {
	conn := ctx.Conn().(*clientConn)
	// The header as it was sent: a trailer is the client's own, and no terminator vouches for it.
	header := func(wanted string) (values [][]byte) {
		for name, value := range ctx.Request.Header.AllInOrder() {
			if bytes.EqualFold(name, []byte(wanted)) {
				values = append(values, bytes.Clone(value))
			}
		}
		return values
	}
	return g.channel.Peer(channel.Arrival{From: conn.RemoteAddr(), Certificate: conn.certificate, Header: header})
}
