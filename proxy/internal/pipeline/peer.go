package pipeline

import (
	"bytes"

	"github.com/qifeng-gateway/qifeng/internal/auth/peer"
	"github.com/qifeng-gateway/qifeng/proxy/internal/http1"
)

func arrival(r *http1.Request) peer.Arrival {
	header := func(wanted string) (values [][]byte) {
		for name, value := range r.Header.AllInOrder() {
			if bytes.EqualFold(name, []byte(wanted)) {
				values = append(values, bytes.Clone(value))
			}
		}
		return values
	}
	return peer.Arrival{From: r.Conn.RemoteAddr(), Certificate: r.Conn.Certificate, Header: header}
}
