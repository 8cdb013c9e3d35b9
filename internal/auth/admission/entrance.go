package admission

import (
	"errors"
	"net/netip"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/transport/lull"
	"github.com/qifeng-gateway/qifeng/internal/transport/memory"
)

// ErrEvicted says that a connection was cut to make way for others.
var ErrEvicted = errors.New("the connection had to make way for others")

// An Entrance shares out what a connection costs before its request is verified.
type Entrance struct {
	lobby     lobby
	known     acquaintances
	turnstile turnstile
	brake     brake
}

// Options size an Entrance.
type Options struct {
	// Hold pays for the connections without a call, up to so many Bytes and Seats.
	Hold         *memory.Hold
	Bytes, Seats int
	// Turns is how many requests and handshakes begin between two lulls. Patience is how long one may wait.
	Turns    int
	Patience time.Duration
}

// NewEntrance returns an Entrance, which needs no closing.
func NewEntrance(o Options) *Entrance {
	return &Entrance{
		lobby:     lobby{hold: o.Hold, maxBytes: o.Bytes, maxSeats: o.Seats, wings: map[string]*wing{}, parties: map[Sender]*party{}},
		turnstile: turnstile{turns: o.Turns, share: o.Turns, patience: o.Patience, lull: new(lull.Pipe).Await, gates: map[string]*gate{}},
	}
}

// MakeWay evicts a connection without a call, and reports whether there was one.
func (e *Entrance) MakeWay() bool { return e.lobby.makeWay() }

// A Visitor is a connection at the Entrance, or a stream of a Shared one. Only Grow may be called from another goroutine than its own.
type Visitor struct {
	entrance *Entrance
	seat     seat
	from     netip.Addr // which may be a terminator's
	// claim is whom its latest request named, proven whom its latest valid one did, and as for whom it counts.
	claim, proven, as Sender

	shared  *Shared // of a stream
	calling bool    // it counts among the calls there
}

// Arrive returns the Visitor for a new connection. cut ends that, from any goroutine.
func (e *Entrance) Arrive(from netip.Addr, cut func()) *Visitor {
	from = network(from)
	return &Visitor{entrance: e, seat: seat{cut: cut, sockets: 1, gone: make(chan struct{})}, from: from, as: e.known.believe(Sender{returning, from})}
}

// Sit pays for the connection until Leave. That may evict it, or others.
func (v *Visitor) Sit(bytes int) { v.entrance.lobby.sit(&v.seat, v.as, bytes) }

// Grow pays for more, if the connection sits.
func (v *Visitor) Grow(bytes int) { v.entrance.lobby.grow(&v.seat, bytes) }

// Leave is for a connection that has closed. Its error is ErrEvicted.
func (v *Visitor) Leave() error {
	if !v.entrance.lobby.leave(&v.seat) {
		return ErrEvicted
	}
	return nil
}

// LeaveFor is Leave for one whose call pays for it, with that Hold.
func (v *Visitor) LeaveFor(call *memory.Hold) error {
	if err := v.Leave(); err != nil || v.shared == nil || v.calling {
		return err
	}
	return v.shared.beginCall(v, call)
}

// Claim notes whom a request says it is from. The app's name is believed
// only if a valid signature of it has come over this connection, or from this address.
func (v *Visitor) Claim(app string, from netip.Addr) {
	if !envelope.ValidAppID(app) {
		app = strangers
	}
	v.claim = Sender{app, network(from)}
	if v.as = v.claim; v.claim != v.proven {
		v.as = v.entrance.known.believe(v.claim)
	}
	v.entrance.lobby.move(&v.seat, v.as)
}

// AwaitTurn precedes a handshake, and the checks of a request. It may fail with ErrOverloaded, ErrLeft or ErrEvicted.
func (v *Visitor) AwaitTurn(watch Watch) error {
	return v.entrance.turnstile.wait(v.as, v.seat.gone, watch)
}

// Brake precedes a refusal, and holds it back if the sender gets very many.
func (v *Visitor) Brake() {
	if delay := v.entrance.brake.delay(v.as); delay > 0 {
		select {
		case <-time.After(delay):
		case <-v.seat.gone:
		}
	}
}

// Prove says that the claim was true, and no replay.
func (v *Visitor) Prove() {
	if v.proven != v.claim {
		v.entrance.known.meet(v.claim)
		v.entrance.known.meet(Sender{returning, v.from})
	}
	v.proven, v.as = v.claim, v.claim
	v.shared.learn(v)
}

// Disprove says that it was not.
func (v *Visitor) Disprove() {
	v.entrance.known.doubt(v.claim)
	v.proven = Sender{}
	v.shared.learn(v)
}
