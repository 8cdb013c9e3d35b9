package http2_test

import (
	"bytes"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	frames "golang.org/x/net/http2"

	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/proxy/internal/http2"
	"github.com/qifeng-gateway/qifeng/proxy/internal/inbound"
)

func TestStreamsBeyondTheLimitAreRefused(t *testing.T) {
	t.Parallel()
	c := start(t, http2.Server{}).dial()
	for range http2.MaxStreams {
		c.send(post("/hang"), "")
	}
	if got := c.answer(c.send(post("/"), "body")); got.end != "REFUSED_STREAM" {
		t.Errorf("got %s", got)
	}
	_ = c.WriteRSTStream(1, frames.ErrCodeCancel)
	c.works(t)
}

func TestALargeHeaderCostsOnlyItsOwnStream(t *testing.T) {
	t.Parallel()
	c := start(t, http2.Server{}).dial()
	bomb := slices.Repeat([]string{"x", strings.Repeat("x", 4000)}, 1000) // 4 MB, in 4.5 KB
	for _, fields := range [][]string{bomb, {"x", strings.Repeat("x", 33<<10)}, slices.Repeat([]string{"x", ""}, 7000)} {
		if got := c.answer(c.send(post("/", fields...), "")); !strings.Contains(got.body, "over the limit") {
			t.Errorf("got %.100s", got)
		}
	}
	if got := c.answer(c.send(post("/", "x", strings.Repeat("x", 31<<10)), "")); got.status != "200" {
		t.Errorf("within the limit: %.100s", got)
	}
}

func TestFloodsEndTheirConnection(t *testing.T) {
	t.Parallel()
	unfinished := func(fragment []byte) func(*client, int) error {
		return func(c *client, i int) error {
			if i == 0 {
				return c.WriteHeaders(frames.HeadersFrameParam{StreamID: 3, BlockFragment: c.encode(post("/"))})
			}
			return c.WriteContinuation(3, false, fragment)
		}
	}
	for name, frame := range map[string]func(c *client, i int) error{
		"PING":               func(c *client, _ int) error { return c.WritePing(false, [8]byte{}) },
		"SETTINGS":           func(c *client, _ int) error { return c.WriteSettings() },
		"PRIORITY":           func(c *client, _ int) error { return c.WritePriority(1, frames.PriorityParam{}) },
		"WINDOW_UPDATE":      func(c *client, _ int) error { return c.WriteWindowUpdate(0, 1) },
		"empty DATA":         func(c *client, _ int) error { return c.WriteData(1, false, nil) },
		"unknown frames":     func(c *client, _ int) error { return c.WriteRawFrame(0xee, 0, 0, nil) },
		"empty CONTINUATION": unfinished(nil),
		"CONTINUATION":       unfinished(bytes.Repeat([]byte{0x90}, 100)),
		"provoked resets":    func(c *client, _ int) error { return c.WriteWindowUpdate(c.open(post("/hang"), true), 0) },
		"rapid resets": func(c *client, _ int) error {
			return c.WriteRSTStream(c.open(post("/hang"), true), frames.ErrCodeCancel)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := start(t, http2.Server{})
			c := s.dial()
			c.open(post("/hang"), false)
			for i := 0; i < 4000 && frame(c, i) == nil; {
				i++
			}
			if why := c.sentAway(); why != "ENHANCE_YOUR_CALM" || c.goAway.LastStreamID > 2*2000 {
				t.Errorf("got %s: %v", why, c.goAway)
			}
			s.dial().works(t)
		})
	}
}

func TestWorkThatOutlastsItsStreamsIsBounded(t *testing.T) {
	t.Parallel()
	var begun atomic.Int64
	c := start(t, http2.Server{Handler: func(*inbound.Request) inbound.Response {
		begun.Add(1)
		<-t.Context().Done()
		return inbound.Response{Status: 200}
	}}).dial()
	for i := range 4000 {
		if id := c.open(post("/"), true); i < 900 {
			_ = c.WriteRSTStream(id, frames.ErrCodeCancel)
		}
	}
	if why := c.sentAway(); why != "ENHANCE_YOUR_CALM" || begun.Load() > 4*http2.MaxStreams {
		t.Errorf("got %s, after %d requests", why, begun.Load())
	}
}

func TestGivingUpManyRequestsEndsNoOpenStream(t *testing.T) {
	t.Parallel()
	s := start(t, http2.Server{})
	c := s.dial()
	kept, stream := c.send(post("/stream"), ""), <-s.streams
	for range 1200 { // each has had its answer begun, and so counts for nothing
		id, other := c.send(post("/stream"), ""), <-s.streams
		_, _ = c.WriteRSTStream(id, frames.ErrCodeCancel), c.WritePing(false, [8]byte{})
		<-other.gone
		other.done(nil)
	}
	if c.works(t); c.goAway != nil {
		t.Fatalf("got %v", c.goAway)
	}
	for c.goAway == nil && c.nextID < 20_000 {
		for range 100 {
			_ = c.WriteRSTStream(c.send(post("/hang"), ""), frames.ErrCodeCancel)
		}
		c.answer(c.send(post("/"), ""))
	}
	if stream.done(nil); c.sentAway() != "ENHANCE_YOUR_CALM" || c.answer(kept).end != "end" {
		t.Errorf("got %s, after %v", c.answer(kept), c.goAway)
	}
}

func TestRequestsThatAreNotVerifiedStayWithinTheLobbysMemory(t *testing.T) {
	live := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // for what pools keep
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc + stats.StackInuse)
	}
	s, before := start(t, http2.Server{}), live()
	for range 4 {
		c := s.dial()
		for range 150 { // 10 MB for each connection
			id := c.open(post("/hang"), false)
			for range 4 {
				_ = c.WriteData(id, false, make([]byte, 16000))
			}
		}
		c.answer(c.send(post("/"), ""))
	}
	testkit.Eventually(t, "the crowd is within its memory", func() bool { return live()-before < lobbyBytes })
	s.dial().works(t)
}

func TestASmallBodyIsChargedForThePageThatItTakes(t *testing.T) {
	t.Parallel()
	s := start(t, http2.Server{})
	c := s.dial()
	for range 100 {
		c.send(post("/hang", "content-length", "1"), "x")
	}
	if c.works(t); s.budget.Held()["lobby"] < 100*(16+16)<<10 {
		t.Errorf("it holds %v", s.budget.Held())
	}
}

// FuzzFrames requires that no input panics the server, hangs it or leaves memory held.
func FuzzFrames(f *testing.F) {
	const request = "\x00\x00\x03\x01\x04\x00\x00\x00\x01\x83\x87\x84"
	f.Add([]byte(request + "\x00\x00\x01\x00\x01\x00\x00\x00\x01x"))
	f.Add([]byte(request + "\x00\x00\x04\x03\x00\x00\x00\x00\x01\x00\x00\x00\x08"))
	f.Add([]byte("\x00\x00\x06\x04\x00\x00\x00\x00\x00\x00\x04\x00\x00\x00\x01" + request + "\x00\x00\x04\x08\x00\x00\x00\x00\x01\x00\x00\x00\x08"))
	f.Fuzz(func(t *testing.T, input []byte) {
		c := start(t, http2.Server{}).dial()
		_, _ = c.conn.Write(input)
		_ = c.conn.(interface{ CloseWrite() error }).CloseWrite()
		c.sentAway()
	})
}
