package admit

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/dev/devca"
	"github.com/qifeng-gateway/qifeng/internal/dev/sampleissuer"
	"github.com/qifeng-gateway/qifeng/internal/transport/secure"
	"github.com/qifeng-gateway/qifeng/internal/transport/tlcp"
)

// How a TLCP record of each kind begins.
var handshakeRecord, dataRecord = []byte{22, 1, 1}, []byte{23, 1, 1}

var channelCases = []scenario{{
	title:    "Over TLCP, a task runs under one default suite and a call under the other, with nothing readable on the wire",
	overTLCP: true,
	outcome:  wholeOfTask + "; 200; TLCP on the wire; hidden on the wire",
	upstream: []string{sawTask, sawRates},
	audit:    []string{loggedTask + "complete", loggedGet + "200"},
	play: func(t *trial) string {
		var wire bytes.Buffer
		var writing sync.Mutex // a closing alert may come late
		keep := func(written []byte) {
			writing.Lock()
			defer writing.Unlock()
			wire.Write(written)
		}
		under := func(suite tlcp.Suite, c call) *answer {
			client := t.showing(t.pair)
			client.TLCP.CipherSuites = []tlcp.Suite{suite}
			return t.ask(c.over(t, client, spliced(keep)))
		}
		t.gate.open()
		answers := then(under(tlcp.ECDHEWithGCM, newTask()), under(tlcp.ECCWithGCM, get("/http/rates")))
		writing.Lock()
		defer writing.Unlock()
		sent := wire.Bytes()
		return then(answers, whether(bytes.HasPrefix(sent, handshakeRecord), "TLCP on the wire"), whether(!bytes.Contains(sent, []byte("/http/rates")), "hidden on the wire"))
	},
}, {
	title:    "Over TLCP, a client shows no certificates, another CA's, its own swapped, and a stolen pair without its keys",
	overTLCP: true,
	outcome:  "handshake refused; handshake refused; handshake refused; handshake refused",
	play: func(t *trial) string {
		foreign := devca.NewSM2("Admission SM2 CA").ClientPair(t.app)
		stolen := devca.Pair{
			Signing:    &devca.Identity{Certificate: t.pair.Signing.Certificate, Key: foreign.Signing.Key},
			Encryption: &devca.Identity{Certificate: t.pair.Encryption.Certificate, Key: foreign.Encryption.Key},
		}
		return then(t.tryChannel(t.showing(devca.Pair{})), t.tryChannel(t.showing(foreign)),
			t.tryChannel(t.showing(devca.Pair{Signing: t.pair.Encryption, Encryption: t.pair.Signing})), t.tryChannel(t.showing(stolen)))
	},
}, {
	title:    "An app that must use TLCP comes with another app's certificates, by TLS, and with only the CBC suites",
	overTLCP: true,
	outcome:  "403 wrong_certificate; 403 tlcp_required; handshake refused",
	audit:    []string{"GET → refuse 403 wrong_certificate", "GET → refuse 403 tlcp_required"},
	play: func(t *trial) string {
		byTLS := secure.Client{TLS: &tls.Config{RootCAs: t.channel.tlsCA.Pool(), Certificates: t.channel.tlsCA.Client(t.app).TLS()}}
		weak := t.showing(t.pair)
		weak.TLCP.CipherSuites = []tlcp.Suite{tlcp.ECDHEWithCBC, tlcp.ECCWithCBC}
		return then(t.tryChannel(t.showing(t.channel.ca.ClientPair(probeApp))), t.tryChannel(byTLS), t.tryChannel(weak))
	},
}, {
	title:    "Over TLCP, a record is altered on the way",
	overTLCP: true,
	outcome:  "502 gateway_unreachable; the gateway sent an alert",
	play: func(t *trial) string {
		altered := t.ask(get("/http/rates").over(t, t.showing(t.pair), spliced(func(record []byte) {
			if bytes.HasPrefix(record, dataRecord) {
				record[len(record)/2] ^= 1
			}
		})))
		return then(altered, whether(errors.As(altered.tap.failure, new(tlcp.Alert)), "the gateway sent an alert"))
	},
}, {
	title:    "Over TLCP, a token is shown with the certificate that it is bound to, and with another of the same app",
	overTLCP: true,
	outcome:  "200; 401 invalid_token",
	upstream: []string{"GET /http/rates for alice"},
	audit:    []string{"alice GET → allow 200", "GET → refuse 401 invalid_token"},
	play: func(t *trial) string {
		alice := t.login("alice", sampleissuer.Claims{"cnf": sampleissuer.BoundTo(t.pair.Signing.Certificate.Raw)})
		rates := get("/http/rates").with("Authorization", "Bearer "+alice.token)
		return then(t.ask(rates.over(t, t.showing(t.pair), nil)), t.ask(rates.over(t, t.showing(t.channel.ca.ClientPair(t.app)), nil)))
	},
}, {
	title:    "Over TLCP, a CRL revokes a certificate under an open stream",
	overTLCP: true,
	outcome:  "tick 1, error denied; handshake refused",
	upstream: []string{sawTicker},
	audit:    []string{loggedGet + "denied"},
	play: func(t *trial) string {
		stream := t.open(get("/http/ticker").over(t, t.showing(t.pair), nil)).read(1)
		t.ok(t.revokeCertificates(t.pair.Signing))
		published := time.Now()
		stream.rest()
		t.measured = fmt.Sprintf("the stream ended %d ms after the list was published", time.Since(published).Milliseconds())
		return then(stream, t.tryChannel(t.showing(t.pair)))
	},
}}

// tryChannel makes a signed call. Only the gateway's alert counts as a refused handshake.
func (t *trial) tryChannel(client secure.Client) string {
	got := t.ask(get("/http/rates").over(t, client, nil))
	if errors.As(got.tap.failure, new(secure.TLCPError)) && errors.As(got.tap.failure, new(tlcp.Alert)) {
		return "handshake refused"
	}
	return got.String()
}
