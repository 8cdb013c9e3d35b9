package admission

import (
	"errors"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/transport/memory"
)

func host(n int) netip.Addr { return netip.AddrFrom4([4]byte{10, 0, byte(n >> 8), byte(n)}) }

// A crowd notes who is cut, in order.
type crowd struct {
	*Entrance
	cut []string
}

func newCrowd(bytes, seats int) *crowd {
	return &crowd{Entrance: NewEntrance(Options{Bytes: bytes, Seats: seats})}
}

func (c *crowd) seat(name string, from netip.Addr, bytes int) *Visitor {
	v := c.Arrive(from, func() { c.cut = append(c.cut, name) })
	v.Sit(bytes)
	return v
}

func (c *crowd) expectCut(t *testing.T, names ...string) {
	t.Helper()
	if !slices.Equal(c.cut, names) {
		t.Errorf("%q were cut, want %q", c.cut, names)
	}
	c.cut = nil
}

func TestTheAddressThatHoldsMostGivesWay(t *testing.T) {
	c := newCrowd(50, 100)
	c.seat("lone", host(1), 10)
	first := c.seat("many 1", host(2), 10)
	c.seat("many 2", host(2), 10)
	c.seat("many 3", host(2), 10)
	slow := c.seat("slow", host(3), 10)
	c.seat("new", host(4), 10)
	c.expectCut(t, "many 1")
	if first.Sit(10); !errors.Is(first.Leave(), ErrEvicted) {
		t.Error("an evicted connection could go on")
	}

	slow.Grow(20)
	c.expectCut(t, "many 2", "lone")
	c.seat("newer", host(5), 10)
	c.expectCut(t, "slow")
}

func TestOneIPv6NetworkIsOneAddress(t *testing.T) {
	c := newCrowd(100, 3)
	c.seat("lone", netip.MustParseAddr("2001:db8:0:1::1"), 1)
	for _, address := range []string{"2001:db8::1", "2001:db8::2", "2001:db8::3"} {
		c.seat(address, netip.MustParseAddr(address), 1)
	}
	c.expectCut(t, "2001:db8::1")
}

func TestACrowdOfManyAddressesDisplacesNoPartner(t *testing.T) {
	c := newCrowd(1000, 20)
	for range 5 {
		v := c.seat("partner", host(0), 1)
		v.Claim("acme", host(0))
		v.Prove()
		v.Sit(1)
	}
	c.seat("partner", host(0), 1) // which has yet to say a word
	for n := range 1000 {
		c.seat("stranger", host(1+n), 1).Claim("acme", host(1+n))
	}
	if slices.Contains(c.cut, "partner") || len(c.cut) != 1006-20 {
		t.Errorf("%d were cut, the partner first as number %d", len(c.cut), slices.Index(c.cut, "partner"))
	}
}

func TestTheLobbyKeepsToItsBoundsAndGivesAllBack(t *testing.T) {
	const limit, seats = 1000, 30
	budget, random := memory.NewBudget(2*limit, time.Second), rand.New(rand.NewPCG(1, 2))
	e, calls := NewEntrance(Options{Hold: budget.Open("lobby"), Bytes: limit, Seats: seats}), budget.Open("calls")
	visitors := make([]*Visitor, 100)
	for range 20000 {
		i := random.IntN(len(visitors))
		switch v := visitors[i]; {
		case v == nil:
			visitors[i] = e.Arrive(host(random.IntN(20)), func() { visitors[i] = nil })
			visitors[i].Sit(random.IntN(60))
		case random.IntN(4) == 0:
			_ = v.Leave()
		case random.IntN(2) == 0:
			v.Grow(random.IntN(100))
		default:
			v.Claim(string(rune('a'+random.IntN(3))), host(random.IntN(20)))
			v.Prove()
			v.Sit(random.IntN(60))
		}
		calls.Give(budget.Held()["calls"])
		_ = calls.Try(random.IntN(2 * limit))
		if held := budget.Held(); held["lobby"] != e.lobby.bytes || held["lobby"] > limit || held["lobby"]+held["calls"] > 2*limit || e.lobby.seats > seats {
			t.Fatalf("%d seats of %d bytes, and the budget has %v", e.lobby.seats, e.lobby.bytes, held)
		}
	}
	for e.MakeWay() {
	}
	if held := budget.Held()["lobby"]; held != 0 || len(e.lobby.parties) > 0 {
		t.Errorf("%d bytes and %d parties are left", held, len(e.lobby.parties))
	}
}
