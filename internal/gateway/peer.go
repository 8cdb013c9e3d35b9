package gateway

import (
	"bytes"

	"github.com/qifeng-gateway/qifeng/internal/channel"
	"github.com/qifeng-gateway/qifeng/internal/front"
)

func arrival(r *front.Request) channel.Arrival {
	header := func(wanted string) (values [][]byte) {
		for name, value := range r.Header.AllInOrder() {
			if bytes.EqualFold(name, []byte(wanted)) {
				values = append(values, bytes.Clone(value))
			}
		}
		return values
	}
	return channel.Arrival{From: r.Conn.RemoteAddr(), Certificate: r.Conn.Certificate, Header: header}
}
