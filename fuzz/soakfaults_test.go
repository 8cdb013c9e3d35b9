package fuzz

import (
	"errors"
	"net/http"
	"syscall"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/hsmpool/simulator"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// A mishap is over when it returns.
type mishap struct {
	name   string
	happen func()
}

// round has each mishap once, in any order.
func (s *soak) round() {
	mishaps := []mishap{
		{"rotation", s.rotate},
		s.ofDevice(simulator.Vanish),
		{"Redis kill", func() { s.lasting(s.Redis.Kill(), func() error { return s.Redis.Start(s.t.Context()) }) }},

		{"restart", func() { s.restart(restless, s.Gateways[restless].Stop) }},
		{"kill", func() { s.restart(restless, s.Gateways[restless].Kill) }},
		{"reload", s.reload},
		{"bad reload", s.reloadBadly},
		s.ofDevice(simulator.DropSessions), s.ofDevice(simulator.Hang), s.ofDevice(simulator.WrongSignatures),
		{"Redis pause", func() {
			s.lasting(s.Redis.Signal(syscall.SIGSTOP), func() error { return s.Redis.Signal(syscall.SIGCONT) })
		}},
	}
	if *soakFlag == 0 {
		mishaps = mishaps[:3]
	}
	for _, i := range s.dice.Perm(len(mishaps)) {
		s.suffer(mishaps[i])
	}
}

// suffer requires that both gateways serve again afterwards, by themselves.
func (s *soak) suffer(m mishap) {
	for time.Sleep(between(s.dice, s.gap/2, s.gap*3/2)); s.partner.hasOverdue(); {
		time.Sleep(lease)
	}
	m.happen()
	s.faults[m.name]++
	s.awaitSeals("after a "+m.name, s.partner.keys.BankKeys...)
}

// awaitSeals waits until each gateway serves a call under one of these keys.
func (s *soak) awaitSeals(when string, keys ...envelope.TrustedKey) {
	trusting := *s.partner.keys
	trusting.BankKeys = keys
	for _, g := range s.Gateways {
		testkit.Eventually(s.t, "the gateways serve "+when, func() bool {
			request, conn := testbed.Sign(&trusting, http.MethodPost, "/http/echo", "."), testbed.Dial(s.t, g.Address)
			defer func() { _ = conn.Close() }()
			served := new(view).verifyWhole(testbed.Verifier(&trusting, request.SignedRequest), conn.Send(request.Wire())) == complete
			if !served {
				time.Sleep(50 * time.Millisecond)
			}
			return served
		})
	}
}

func (s *soak) restart(gateway int, end func() error) {
	s.must(errors.Join(end(), s.Gateways[gateway].Start(s.t.Context())))
}

func (s *soak) rollingRestart() mishap {
	return mishap{"rolling restart", func() {
		for i, g := range s.Gateways {
			s.restart(i, g.Stop)
		}
	}}
}

func (s *soak) lasting(begun error, mend func() error) {
	s.must(begun)
	time.Sleep(between(s.dice, s.outage/4, s.outage))
	s.must(mend())
}

func (s *soak) ofDevice(fault simulator.Fault) mishap {
	return mishap{"HSM " + string(fault), func() {
		key := s.Keys[len(s.Keys)-1]
		s.lasting(key.Inject(fault), func() error { return key.Inject(simulator.Recover) })
	}}
}

func (s *soak) hangUp(says string) {
	for _, g := range s.Gateways {
		s.must(g.Reload(s.t.Context(), says))
	}
}

func (s *soak) reload() {
	s.reloads++
	s.configure("")
	s.hangUp("the config was reloaded")
}

func (s *soak) reloadBadly() {
	s.configure("no_such_key: 1\n")
	s.hangUp("the config was not reloaded")
	s.configure("")
}

// rotate passes to a new key in a new device, as docs/operators/hsm.md says, and then retires the old ones.
func (s *soak) rotate() {
	old := s.Keys[0]
	next := s.AddKey(keyStem(s.rotations), time.Time{})
	s.rotations++
	s.must(next.Device.Start(s.t.Context()))
	next.NotBefore = time.Now().Add(time.Second).Truncate(time.Second)
	s.reload()
	time.Sleep(time.Until(next.NotBefore))
	s.awaitSeals("under the new key", s.bankKey(next.Stem))
	s.Keys = s.Keys[1:]
	s.reload()
	s.must(old.Device.Kill())
}
