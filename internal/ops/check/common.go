package check

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/live/backends"
	"github.com/qifeng-gateway/qifeng/internal/transport/secure"
)

// The trials that both a gateway and an adapter need.

const (
	trialTimeout = 10 * time.Second
	expiryNotice = 30 * 24 * time.Hour
)

// listenTrial binds another port of the same host.
func listenTrial(name, address string) trial {
	return trial{name, func(context.Context) (string, error) {
		host, _, _ := net.SplitHostPort(address)
		listener, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
		if err != nil {
			return "", err
		}
		return address + " is an address of this machine", listener.Close()
	}, "Give an address that this machine has."}
}

// folderTrial creates no folder, which would then be the checking user's.
func folderTrial(name, dir string) trial {
	return trial{name, func(context.Context) (string, error) {
		existing := nearestExisting(dir)
		file, err := os.CreateTemp(existing, ".qifeng-check-*")
		if err != nil {
			return "", err
		}
		found := dir + " can be written"
		if existing != dir {
			found = dir + " can be created"
		}
		return found, errors.Join(file.Close(), os.Remove(file.Name()))
	}, "Name a folder on a disk that can be written. Under systemd, that is below /var/lib/qifeng."}
}

func nearestExisting(path string) string {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) && filepath.Dir(path) != path {
		return nearestExisting(filepath.Dir(path))
	}
	return path
}

// coverage says for how long some period covers every moment from now on.
func coverage(periods ...envelope.Validity) (string, error) {
	now := time.Now()
	end := config.CoveredUntil(periods, now)
	until := "valid until " + end.UTC().Format(time.RFC3339)
	switch {
	case !slices.ContainsFunc(periods, func(p envelope.Validity) bool { return p.Covers(now) }):
		return "", errors.New("not valid at this time")
	case end.IsZero():
		return "valid, with no end", nil
	case end.Sub(now) < expiryNotice:
		return "", warnf("%s, and nothing follows", until)
	}
	return until, nil
}

func periodsTrial(name, hint string, periods ...envelope.Validity) trial {
	return trial{name, func(context.Context) (string, error) { return coverage(periods...) }, hint}
}

func periodsOf(keys []envelope.TrustedKey) (periods []envelope.Validity) {
	for _, key := range keys {
		periods = append(periods, key.Validity)
	}
	return periods
}

func certificateTrials(name string, certificates ...tls.Certificate) (trials []trial) {
	for _, c := range certificates {
		trials = append(trials, periodsTrial(name+".certificate", renewalHint, envelope.Validity{NotBefore: c.Leaf.NotBefore, NotAfter: c.Leaf.NotAfter}))
	}
	return trials
}

// A deviceOpener opens one device at a time, with one session, since a library
// is initialised as a whole and a running gateway may hold the other sessions.
type deviceOpener struct {
	log     *slog.Logger
	mu      sync.Mutex
	refused []config.PINSource
}

func (o *deviceOpener) use(key config.SigningKey, device config.Device, work func(hsmpool.Signer) error) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if slices.Contains(o.refused, device.PIN) {
		return fmt.Errorf("not tried, since another entry has its PIN: %w", hsmpool.ErrPIN)
	}
	device.Sessions = 1
	key.Devices = []config.Device{device}
	signer, err := backends.OpenSigner(key, nil, hsmpool.PoolOptions{Logger: o.log})
	if errors.Is(err, hsmpool.ErrPIN) {
		o.refused = append(o.refused, device.PIN)
	}
	if err != nil {
		return err
	}
	defer signer.Close()
	return work(signer)
}

func (o *deviceOpener) trials(name string, key config.SigningKey) (trials []trial) {
	for _, device := range key.Devices {
		trials = append(trials, trial{name + " in " + device.Name, func(context.Context) (string, error) {
			return "it signs as key " + key.Public.ID().String(), o.use(key, device, func(hsmpool.Signer) error { // opening has it sign
				if backends.IsSimulated(device) {
					return warnf("it signs, but it is simulated, and does not protect its key")
				}
				return nil
			})
		}, `Run "qifeng hsm probe", which prints the config that works with this device.`})
	}
	return trials
}

// reach connects to one of the bank's servers, and sends no request.
func reach(ctx context.Context, server *url.URL, client secure.Client) (string, error) {
	return reachBy(ctx, server, func(ctx context.Context) (net.Conn, secure.State, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", secure.Address(server))
		if err != nil || server.Scheme != "https" {
			return conn, secure.State{}, err
		}
		return client.Dialer(server.Hostname()).Handshake(ctx, conn)
	})
}

func reachBy(ctx context.Context, server *url.URL, dial func(context.Context) (net.Conn, secure.State, error)) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, trialTimeout)
	defer cancel()
	conn, state, err := dial(ctx)
	if err != nil {
		return "", err
	}
	defer func() { _ = conn.Close() }()
	if state.Protocol == secure.TLS { // in 1.3, a server refuses our certificate after our handshake has ended
		_ = conn.SetReadDeadline(time.Now().Add(time.Second))
		if _, err := conn.Read(make([]byte, 1)); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			return "", err
		}
	}
	return server.Host + " takes a connection", nil
}
