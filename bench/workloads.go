package bench

import (
	"fmt"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/transport/tlcp"
)

// A workload is what the clients ask of a relay, and what the source answers.
type workload struct {
	name    string
	drive   func(*trial, *relayResult) error
	streams int // or clients, where they make calls
	// interval is the time between a stream's events, or between a client's
	// calls. It may be flatOut, or never for streams that fall silent after their first event.
	interval   time.Duration
	eventBytes int
	duration   time.Duration

	http2    bool // its clients share connections
	a2a      bool // the streams are tasks, and the calls are messages
	whole    bool // it has answers that are not streams
	sessions bool // each of its callers makes one call
	pressure bool // it pushes a gateway past what it can carry
	flooded  bool // by the first of two partners
	hoarded  bool // and that is after its memory
	storms   bool // its streams open all at once

	tlcp  bool       // the clients speak it, where the relay does
	suite tlcp.Suite // if all that they do is handshakes

	times     float64 // its capacity, which a gateway is offered
	impatient bool    // the gateway refuses after a short wait
}

const (
	flatOut time.Duration = 0
	never   time.Duration = -1
	pace                  = 100 * time.Millisecond

	// The source, the relay and the client each hold an event of every stream.
	maxBytesAtOnce = 256 << 20
	// Requests that are signed ahead must fit in memory, and in the gateway's clock window.
	maxPressureDuration = time.Minute
)

var workloads = map[string]workload{
	"flat":         {drive: (*trial).streaming, streams: 64, interval: flatOut},
	"paced":        {drive: (*trial).streaming, streams: 1000, interval: pace},
	"paced-a2a":    {drive: (*trial).streaming, streams: 1000, interval: pace, a2a: true},
	"idle":         {drive: (*trial).streaming, streams: 5000, interval: never},
	"whole":        {drive: (*trial).wholeCalls, streams: 64, interval: flatOut, whole: true},
	"whole-a2a":    {drive: (*trial).wholeCalls, streams: 64, interval: flatOut, whole: true, a2a: true},
	"short":        {drive: (*trial).shortStreams, streams: 64, interval: pace},
	"sessions":     {drive: (*trial).idleSessions, streams: 10000, interval: never, whole: true, sessions: true},
	"overload":     {drive: (*trial).overload, streams: 1000, interval: pace, whole: true, pressure: true, times: 2},
	"overload-10x": {drive: (*trial).overload, streams: 1000, interval: pace, whole: true, pressure: true, times: 10},
	"shedding":     {drive: (*trial).overload, streams: 1000, interval: pace, whole: true, pressure: true, times: 2, impatient: true},
	"storm":        {drive: (*trial).storm, streams: 10000, interval: never, pressure: true, storms: true},
	"flood":        {drive: (*trial).flood, streams: 1000, interval: pace, whole: true, pressure: true, flooded: true},
	"hoard":        {drive: (*trial).hoard, streams: 100, interval: pace, whole: true, pressure: true, flooded: true, hoarded: true},

	"handshakes":     {drive: (*trial).handshakes, streams: 8, suite: tlcp.ECDHEWithGCM},
	"handshakes-ecc": {drive: (*trial).handshakes, streams: 8, suite: tlcp.ECCWithGCM},
}

func (w workload) String() string {
	return fmt.Sprintf("%s (%d × %d B, %s)", w.name, w.streams, w.eventBytes, w.duration)
}

// connections is the most that the clients have open.
func (w workload) connections() int {
	switch {
	case w.hoarded:
		return (1+2*hoarders)*w.streams + maxOffered
	case w.pressure && !w.storms:
		return w.streams + maxOffered
	case w.sessions:
		return openAtOnce
	}
	return w.streams
}

// obstacle says why the workload cannot be run through a relay, if it cannot.
func (w workload) obstacle(relay *peer) error {
	_, update := taskEvents(taskID(0), 0)
	switch {
	case (w.pressure || w.sessions) && (!relay.gateway || relay.adapter):
		return fmt.Errorf("%s is for the gateway alone", w.name)
	case w.http2 && (w.pressure && !w.storms || w.suite != 0):
		return fmt.Errorf("%s has a connection for each client, and so no HTTP/2", w.name)
	case w.http2 && relay.onlyHTTP1:
		return fmt.Errorf("%s does not speak HTTP/2", relay.name)
	case w.whole && relay.streamsOnly:
		return fmt.Errorf("%s signs no whole answers", relay.name)
	case relay.translated && !w.a2a && !strings.Contains(notification(w.eventBytes).beforeNumber, progressToken):
		return fmt.Errorf("%s needs events that are large enough to be progress", relay.name)
	case w.a2a && w.eventBytes < update.size():
		return fmt.Errorf("%s needs events of at least %d bytes", w.name, update.size())
	case w.whole && w.eventBytes < toolResult(0).size():
		return fmt.Errorf("%s needs answers of at least %d bytes", w.name, toolResult(0).size())
	case w.connections() > maxBytesAtOnce/w.eventBytes:
		return fmt.Errorf("%s would have over %d MiB of events under way; lower --streams or --event-bytes", w, maxBytesAtOnce>>20)
	case w.pressure && w.duration > maxPressureDuration:
		return fmt.Errorf("%s lasts at most %s", w.name, maxPressureDuration)
	}
	return w.tlcpObstacle(relay)
}
