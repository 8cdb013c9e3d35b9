package h2

import (
	"golang.org/x/net/http2"
	"golang.org/x/time/rate"
)

// A peer may send a burst of frames that move no request forward, and from then on so many a second.
// The same goes, on their own count, for the streams that a client resets before their answer has begun.
const floodBurst, floodRate = 1000, 100

var errFlood = http2.ConnectionError(http2.ErrCodeEnhanceYourCalm)

// A floodGuard bounds the work that a peer can cause without making requests.
type floodGuard struct {
	frames, resets *rate.Limiter
	earned         int // frames that may come in reply to what was sent
	late           int // bytes that may be on their way to streams that we have reset
	replies        int // that wait for the writer
}

func newFloodGuard() floodGuard {
	return floodGuard{frames: rate.NewLimiter(floodRate, floodBurst), resets: rate.NewLimiter(floodRate, floodBurst)}
}

// earn allows for the window updates, the PING and the reset with which a peer may meet a message.
func (g *floodGuard) earn(bytes int) { g.earned += 4 + bytes/256 }

// spend counts a frame that moves no request forward.
func (g *floodGuard) spend() error {
	if g.earned > 0 {
		g.earned--
	} else if !g.frames.Allow() {
		return errFlood
	}
	return nil
}

// reply is spend for a frame that must be answered, by a peer that may not be reading.
func (g *floodGuard) reply() error {
	if g.replies++; g.replies > floodBurst {
		return errFlood
	}
	return g.spend()
}
