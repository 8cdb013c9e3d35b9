package admission

import (
	"net/netip"
	"sync"
	"time"
)

// A Sender is an app at an address.
type Sender struct {
	App     string
	Address netip.Addr
}

// These stand for an app where none is proven. No app's ID has a space.
const (
	// strangers are all who have shown no valid signature from their address. Together they get one app's share.
	strangers = "the strangers"
	// returning are new connections from the addresses that have.
	returning = "the returning"
)

// network counts an IPv6 /64 as one address, since one host may have all of it.
func network(address netip.Addr) netip.Addr {
	if address = address.Unmap(); address.Is6() {
		prefix, _ := address.Prefix(64)
		return prefix.Addr()
	}
	return address
}

const (
	maxAcquaintances = 1 << 14
	// distrust is how long a forgery keeps an app's name from being believed at that address.
	distrust = time.Minute
)

// acquaintances are the senders that have shown a valid signature, each with the time from which it is believed.
type acquaintances struct {
	mu    sync.Mutex
	since map[Sender]time.Time
}

// believe returns the sender as whom a claim waits.
func (a *acquaintances) believe(claim Sender) Sender {
	a.mu.Lock()
	defer a.mu.Unlock()
	if since, known := a.since[claim]; !known || time.Now().Before(since) {
		claim.App = strangers
	}
	return claim
}

func (a *acquaintances) meet(s Sender) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if _, known := a.since[s]; known || !s.Address.IsValid() {
		return
	}
	if a.since == nil || len(a.since) >= maxAcquaintances { // each is met again on its next connection
		a.since = map[Sender]time.Time{}
	}
	a.since[s] = time.Time{}
}

func (a *acquaintances) doubt(s Sender) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if _, known := a.since[s]; known {
		a.since[s] = time.Now().Add(distrust)
	}
}
