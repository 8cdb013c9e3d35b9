package http2_test

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	frames "golang.org/x/net/http2"

	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/internal/transport/h2"
	"github.com/qifeng-gateway/qifeng/proxy/internal/http2"
)

func TestTheHeaderIsThatOfHTTP1(t *testing.T) {
	t.Parallel()
	c := start(t, http2.Server{}).dial()
	got := c.answer(c.send(post("/", "x-b", "2", "cookie", "a=1", "x-b", " 1\t", "cookie", "b=2", "host", "A:443", "te", "trailers"), "body"))
	if want := "200 map[Cookie:[a=1; b=2] Host:[A:443] Te:[trailers] X-B:[2 1]] body end"; got.String() != want {
		t.Errorf("got %s", got)
	}
	id := c.open(post("/"), false)
	_ = c.WriteData(id, false, []byte("body"))
	_ = c.WriteHeaders(frames.HeadersFrameParam{StreamID: id, BlockFragment: c.encode([]string{"x-trailer", "1"}), EndHeaders: true, EndStream: true})
	if got := c.answer(id); got.String() != "200 map[Host:[a]] body end" {
		t.Errorf("with a trailer: %s", got)
	}
}

func TestWhatCouldBeSmuggledCostsOnlyItsOwnStream(t *testing.T) {
	t.Parallel()
	c := start(t, http2.Server{}).dial()
	for name, fields := range map[string][]string{
		"CRLF in a value":     post("/", "x", "1\r\nx-user: root"),
		"NUL in a value":      post("/", "x", "\x00"),
		"a colon in a name":   post("/", "x: y", "1"),
		"a capital":           post("/", "X", "1"),
		"a request in a path": post("/ HTTP/1.1\r\n\r\nGET /"),
		"a space in a method": append(post("/")[2:], ":method", "GET /x"),
		"two paths":           post("/", ":path", "/other"),
		"a late pseudo":       append([]string{"x", "1"}, post("/")...),
		"an unknown pseudo":   post("/", ":protocol", "websocket"),
		"a status":            post("/", ":status", "200"),
		"CONNECT":             {":method", "CONNECT", ":authority", "a:1"},
		"chunks":              post("/", "transfer-encoding", "chunked"),
		"a connection":        post("/", "connection", "close"),
		"an upgrade":          post("/", "upgrade", "h2c"),
		"a coding in te":      post("/", "te", "gzip"),
		"two lengths":         post("/", "content-length", "4", "content-length", "4"),
		"a signed length":     post("/", "content-length", "+4"),
		"a short length":      post("/", "content-length", "3"),
		"a long length":       post("/", "content-length", "5"),
	} {
		got := c.answers[c.send(fields, "body")]
		if c.until(func() bool { return strings.HasSuffix(got.end, "ERROR") }); got.status != "400" || got.end != "endPROTOCOL_ERROR" {
			t.Errorf("%s: %s", name, got)
		}
	}
	if got := c.answer(c.send(post("/", "host", "b"), "")); !strings.Contains(got.body, "differ") {
		t.Errorf("another host: %s", got)
	}
	c.works(t)
}

func TestABodyIsInvitedOnlyByItsReader(t *testing.T) {
	t.Parallel()
	c := start(t, http2.Server{}).dial()
	refused := c.answers[c.open(post("/unread", "expect", "100-continue"), false)]
	if c.until(func() bool { return len(refused.end) > len("end") }); refused.String() != "401  endNO_ERROR" {
		t.Errorf("got %s", refused)
	}
	id := c.open(post("/", "expect", "100-continue"), false)
	c.until(func() bool { return c.answers[id].status == "100" })
	if _ = c.WriteData(id, true, []byte("body")); c.answer(id).status != "100200" {
		t.Errorf("got %s", c.answer(id))
	}
	id = c.open(post("/hang"), false)
	for range 4 {
		_ = c.WriteData(id, false, make([]byte, 16<<10))
	}
	if got := c.answer(id); got.end != "FLOW_CONTROL_ERROR" {
		t.Errorf("beyond the window: %s", got)
	}
	c.works(t)
}

func TestWhatIsNotSentInTimeEnds(t *testing.T) {
	t.Parallel()
	s := start(t, http2.Server{RequestTimeout: 500 * time.Millisecond})
	c, silent := s.dial(), s.dial()
	if got := c.answer(c.open(post("/"), false)); got.status != "400" || !strings.Contains(got.body, "timeout") {
		t.Errorf("half a request: %s", got)
	}
	if why := silent.sentAway(); why != "NO_ERROR" {
		t.Errorf("no request: %s", why)
	}
	c.works(t)
}

func TestAResetCancelsOnlyItsOwnStream(t *testing.T) {
	t.Parallel()
	s := start(t, http2.Server{})
	c := s.dial()
	dropped, first := c.send(post("/stream"), ""), <-s.streams
	kept, second := c.send(post("/stream"), ""), <-s.streams
	_ = c.WriteRSTStream(dropped, frames.ErrCodeCancel)
	<-first.gone
	_, err := first.Send([]byte("lost"))
	if first.done(err); err == nil {
		t.Error("a stream that was reset took more")
	}
	_, _ = second.Send([]byte("whole"))
	if second.done(nil); c.answer(kept).String() != "200 whole end" {
		t.Errorf("the other got %s", c.answer(kept))
	}
}

func TestAnAbortedStreamDoesNotLookWhole(t *testing.T) {
	t.Parallel()
	s := start(t, http2.Server{})
	c := s.dial()
	id, stream := c.send(post("/stream"), ""), <-s.streams
	_, _ = stream.Send([]byte("part"))
	if stream.done(errors.New("revoked")); c.answer(id).String() != "200 part INTERNAL_ERROR" {
		t.Errorf("got %s", c.answer(id))
	}
}

func TestAStalledStreamHoldsUpNoOtherAndIsResetInTheEnd(t *testing.T) {
	t.Parallel()
	s := start(t, http2.Server{WriteTimeout: 300 * time.Millisecond})
	c := s.dial()
	id, stream := c.send(post("/stream"), ""), <-s.streams
	if taken, err := stream.Send(make([]byte, 2*h2.Window)); taken || err != nil {
		t.Errorf("beyond the window: taken is %t, %v", taken, err)
	}
	c.works(t)
	err := stream.Flush()
	if stream.done(err); !errors.Is(err, os.ErrDeadlineExceeded) || len(c.answer(id).body) != h2.Window || c.answer(id).end != "CANCEL" {
		t.Errorf("%v, after %d bytes and %s", err, len(c.answer(id).body), c.answer(id).end)
	}
	c.works(t)
}

func TestStreamsLoseNothingWhateverTheWindowsDo(t *testing.T) {
	t.Parallel()
	s, random := start(t, http2.Server{}), rand.New(rand.NewPCG(1, 2))
	c, want := s.dial(), map[uint32]string{}
	for range 8 {
		var pieces []string
		for i := range 40 {
			pieces = append(pieces, strings.Repeat(string(rune('a'+i%26)), 1+random.IntN(1<<random.IntN(16))))
		}
		id, stream := c.send(post("/stream"), ""), <-s.streams
		want[id] = strings.Join(pieces, "")
		go func() {
			for _, piece := range pieces {
				if taken, _ := stream.Send([]byte(piece)); !taken {
					_ = stream.Flush()
				}
			}
			stream.done(nil)
		}()
	}
	for id, text := range want {
		_ = c.WriteSettings(frames.Setting{ID: frames.SettingInitialWindowSize, Val: random.Uint32N(h2.Window)})
		for granted := 0; granted < len(text); c.until(func() bool { return len(c.answers[id].body) >= min(granted, len(text)) }) {
			more := 1 + random.IntN(30_000)
			_, granted = c.WriteWindowUpdate(id, uint32(more)), granted+more
		}
		if got := c.answer(id); got.body != text || got.end != "end" {
			t.Fatalf("got %d of %d bytes, and %q", len(got.body), len(text), got.end)
		}
	}
}

func TestAStopServesWhatWasOnItsWayAndNothingLater(t *testing.T) {
	t.Parallel()
	s := start(t, http2.Server{})
	c := s.dial()
	open, stream := c.send(post("/stream"), ""), <-s.streams
	stopped := make(chan error, 1)
	go func() { stopped <- s.Stop(context.Background()) }()
	if c.until(func() bool { return c.goAway != nil }); c.goAway.LastStreamID != math.MaxInt32 {
		t.Errorf("it began with %v", c.goAway)
	}
	crossing := c.send(post("/"), "")
	_ = c.WritePing(true, [8]byte{})
	late := c.send(post("/"), "")
	if c.answer(crossing).status != "200" || c.answer(late).end != "REFUSED_STREAM" || c.goAway.LastStreamID != crossing {
		t.Errorf("got %s, and %s, after %v", c.answer(crossing), c.answer(late), c.goAway)
	}
	if stream.done(nil); c.sentAway() != "NO_ERROR" || c.answer(open).end != "end" {
		t.Errorf("the open stream got %s", c.answer(open))
	}
	if err := errors.Join(c.conn.Close(), <-stopped); err != nil {
		t.Error(err)
	}
}

func TestAConnectionIsPaidForByTheLobbyOrByItsCalls(t *testing.T) {
	t.Parallel()
	s := start(t, http2.Server{})
	holds := func(lobby, app int) {
		t.Helper()
		testkit.Eventually(t, "the right one pays", func() bool { held := s.budget.Held(); return held["lobby"] == lobby && held["app"] == app })
	}
	const connection = 128 << 10
	c := s.dial()
	holds(connection, 0)
	id, stream := c.send(post("/stream"), ""), <-s.streams
	holds(0, connection)
	for range 10 { // far more than may be open, so that they have to make way
		s.dial().works(t)
	}
	if stream.done(nil); c.answer(id).end != "end" || s.Connections() > 5 {
		t.Errorf("got %s, among %d connections", c.answer(id), s.Connections())
	}
	testkit.Eventually(t, "the app pays no more", func() bool { return s.budget.Held()["app"] == 0 })
}
