package bench

import (
	"context"
	"net"
	"os"
	"os/exec"
	"slices"

	"github.com/qifeng-gateway/qifeng/hsmpool/simulator"
	"github.com/qifeng-gateway/qifeng/internal/devsetup"
)

// A deployment is a running peer.
type deployment struct {
	processes []*process
	measured  *process
	counter   string   // where that tells its allocations, if it does
	first     *partner // the one that init registers
	second    *partner // or nil
}

// start runs the peer in dir, on the set-up that init writes.
func (p *peer) start(ctx context.Context, dir, upstream string, w workload, secure bool) (*deployment, error) {
	s, err := newSetup(dir, upstream, w.connections())
	if err != nil {
		return nil, err
	}
	if err := s.write(p, secure); err != nil {
		return nil, err
	}
	d := new(deployment)
	if d.first, err = s.firstPartner(p.adapter); err != nil {
		return nil, err
	}
	if w.flooded {
		if d.second, err = s.addPartner(d.first); err != nil {
			return nil, err
		}
		// Two partners do not share an address.
		d.first.from = &net.TCPAddr{IP: net.IPv4(127, 0, 0, 2)}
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
	run := func(log, network, address string, args ...string) (err error) {
		if d.measured, err = launch(ctx, exec.Command(p.program, args...), s.path(log), network, address); err == nil {
			d.processes = append(d.processes, d.measured)
		}
		return err
	}
	if p.simulatedHSM {
		socket, err := simulator.Socket(s.Dir)
		if err != nil {
			return err
		}
		if err := run("device.log", "unix", socket, "hsm", "simulate", s.Dir, "--key", s.path("bank/sign.key.pem")); err != nil {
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
	if err := run("peer.log", "tcp", s.Listen, args...); err != nil || !p.adapter {
		return err
	}
	return run("adapter.log", "tcp", s.adapterListen, "adapter", "-c", s.path(devsetup.AdapterFile))
}

func (d *deployment) stop() {
	for _, p := range slices.Backward(d.processes) {
		p.kill()
	}
}
