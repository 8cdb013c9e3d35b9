package bench

import (
	"context"
	"errors"
	"net"
	"os"
	"slices"

	"github.com/qifeng-gateway/qifeng/internal/dev/child"
	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
)

// A deployment is a running peer.
type deployment struct {
	processes []*child.Process
	measured  *child.Process
	counter   string     // where that tells its allocations, if it does
	first     *partner   // the one that init registers
	second    *partner   // or nil
	callers   []*partner // of the first, each with a key of its own
}

// start runs the peer in dir, on the set-up that init writes.
func (p *peer) start(ctx context.Context, dir, upstream string, w workload, secure bool) (_ *deployment, err error) {
	s := newSetup(dir, upstream, w.connections())
	s.TLCP, s.HTTP2 = w.tlcp && !p.keepsTLS, w.http2 && !p.keepsTLS
	if err := s.write(p, (secure || w.tlcp) && !s.TLCP); err != nil {
		return nil, err
	}
	d := new(deployment)
	if d.first, err = s.firstPartner(p); err != nil {
		return nil, err
	}
	if w.flooded {
		if d.second, err = s.addPartner(d.first); err != nil {
			return nil, err
		}
		// Two partners do not share an address.
		d.first.from = &net.TCPAddr{IP: net.IPv4(127, 0, 0, 2)}
	}
	if err := errors.Join(
		s.editIf(w.flooded && s.TLCP, devsetup.GatewayFile, "  clients:\n", "  clients:\n    optional: true\n"), // the second partner has no certificates of its own
		s.editIf(w.hoarded, devsetup.GatewayFile, "\nlimits:\n", "\nlimits:\n  memory: "+hoardMemory+"\n"),
		s.editIf(w.impatient, devsetup.GatewayFile, "request_timeout: 30s", "request_timeout: "+impatientTimeout),
	); err != nil {
		return nil, err
	}
	if w.sessions {
		if d.callers, err = s.addCallers(d.first, w.streams); err != nil {
			return nil, err
		}
	}
	// Under pressure, waiting for the count would delay the measurement.
	if p.gateway && !p.adapter && !w.pressure {
		d.counter = s.Counter
	}
	if err := d.launchAll(ctx, p, s); err != nil {
		d.stop()
		return nil, err
	}
	return d, nil
}

// launchAll starts each process after the one it calls. The last is measured.
func (d *deployment) launchAll(ctx context.Context, p *peer, s *setup) error {
	run := func(name, address, ready string, args ...string) error {
		d.measured = &child.Process{Name: name, Logs: s.Dir, Args: append([]string{p.program}, args...), Address: address, Ready: ready}
		d.processes = append(d.processes, d.measured)
		return d.measured.Start(ctx)
	}
	if p.simulatedHSM {
		if err := run("device", "", "is listening", "hsm", "simulate", s.Dir, "--key", s.path("bank/sign.key.pem")); err != nil {
			return err
		}
	}
	var args []string
	for _, arg := range p.command {
		args = append(args, s.fill(arg))
	}
	if err := os.WriteFile(s.path("peer.conf"), []byte(s.fill(p.config)), 0o600); err != nil {
		return err
	}
	if err := run("relay", s.Listen, "", args...); err != nil || !p.adapter {
		return err
	}
	return run("adapter", s.adapterListen, "", "adapter", "-c", s.path(devsetup.AdapterFile))
}

func (d *deployment) usage() (usage, error) { return usageOf(d.measured.PID()) }

func (d *deployment) stop() {
	for _, p := range slices.Backward(d.processes) {
		_ = p.Kill() // one that ended early has failed its clients
	}
}
