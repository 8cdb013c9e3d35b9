package bench

import (
	"errors"
	"fmt"

	"github.com/qifeng-gateway/qifeng/internal/dev/child"
	"github.com/qifeng-gateway/qifeng/internal/transport/secure"
	"github.com/qifeng-gateway/qifeng/internal/transport/tlcp"
)

// The peers of a run over TLCP.
const tlsPeer, tongsuoPeer = "qifeng-tls", "tongsuo"

// findTongsuo has its server require and verify a client's certificates, as the gateway does, and keep no session.
func findTongsuo(program string) (*peer, error) {
	if program == "" {
		return nil, errors.New("tongsuo is not named by --tongsuo")
	}
	_, err := child.Find(program)
	return &peer{name: tongsuoPeer, program: program, onlyHandshakes: true, command: []string{
		"s_server", "-ntls", "-enable_ntls", "-quiet", "-www", "-no_cache", "-no_ticket", "-accept", "{{.Listen}}",
		"-CAfile", "{{.Dir}}/bank/clients-ca.pem", "-Verify", "3", "-verify_return_error",
		"-sign_cert", "{{.Dir}}/bank/tlcp-sign.pem", "-sign_key", "{{.Dir}}/bank/tlcp-sign.key.pem",
		"-enc_cert", "{{.Dir}}/bank/tlcp-enc.pem", "-enc_key", "{{.Dir}}/bank/tlcp-enc.key.pem",
	}}, err
}

// tlcpObstacle is obstacle's part for TLCP.
func (w workload) tlcpObstacle(relay *peer) error {
	switch handshakes := w.suite != 0; {
	case handshakes && !w.tlcp:
		return fmt.Errorf("%s needs --tlcp", w.name)
	case w.tlcp && !relay.gateway && !relay.onlyHandshakes:
		return fmt.Errorf("%s does not speak TLCP", relay.name)
	case handshakes && (relay.adapter || relay.keepsTLS):
		return fmt.Errorf("%s takes no TLCP handshakes", relay.name)
	case !handshakes && relay.onlyHandshakes:
		return fmt.Errorf("%s relays nothing", relay.name)
	}
	return nil
}

// handshakes has each client make one full, mutual handshake after another, and send nothing.
func (t *trial) handshakes(result *relayResult) error {
	config := *t.partner.TLCP
	config.CipherSuites = []tlcp.Suite{t.suite}
	caller := &partner{address: t.partner.address, secure: secure.Client{TLCP: &config}.Dialer("127.0.0.1")}
	for range t.streams {
		c := caller.newClient(t.ctx, smallBuffer)
		t.spawn(func() error {
			for {
				start := clock()
				if err := c.connect(); err != nil {
					return err
				}
				t.tallies.Load().accepted.add(clock() - start)
				_ = c.conn.Close() // with the closing alert, whose lack a server would log
				c.hangUp()
			}
		})
	}
	w, err := t.measure(aCall)
	if err != nil {
		return err
	}
	count := w.accepted.count()
	result.HandshakesPerSecond, result.CPUPerHandshake = w.perSecond(count), microseconds(w.cpu)/float64(count)
	result.P50, result.P99 = w.accepted.quantile(0.5), w.accepted.quantile(0.99)
	return nil
}
