package proxy

import (
	"github.com/valyala/fasthttp"

	"github.com/qifeng-gateway/qifeng/internal/channel"
)

// peer identifies a request's client. channel.Fault makes an answer of its error.
func (g *gateway) peer(ctx *fasthttp.RequestCtx) (channel.Peer, error) {
	conn := ctx.Conn().(*clientConn)
	return g.channel.Peer(channel.Arrival{From: conn.RemoteAddr(), Certificate: conn.certificate, Header: ctx.Request.Header.PeekAll})
}
