package bench

import (
	"bytes"
	"fmt"
	"net/http"
	"regexp"
	"time"
)

const (
	// hoardMemory is the limits.memory that a machine of 512 MiB has by default.
	hoardMemory = "192MiB"
	hoarders    = 10 // of each kind, for each of the second partner's streams

	uploadBytes, uploadPiece, uploadPause = 4 << 20, 64 << 10, 20 * time.Millisecond
	// hoardTime is how long a hoarder keeps what it got, before it asks anew.
	hoardTime = 5 * time.Second
)

// hoard measures the second partner's streams and calls, while the first has slow uploads and readers that have stopped.
func (t *trial) hoard(result *relayResult) error {
	if err := t.openStreams(); err != nil {
		return err
	}
	t.offer(bystanderRate, t.signAsNeeded())
	for range hoarders * t.streams {
		t.spawn(func() error { return t.keepAsking(gushTool, stopReading) })
		t.spawn(func() error { return t.keepAsking(wholeTool, t.uploadSlowly) })
	}
	w, err := t.measure(anEvent, aCall)
	if err != nil {
		return err
	}
	w.reportEvents(result)
	result.Requests = append(w.offeredOutcomes(), w.outcome("flood_opened", &w.floodOpened), w.outcome("flood_refused", &w.floodRefused))
	return nil
}

// keepAsking makes one request after another, each on a connection of its own.
func (t *trial) keepAsking(tool string, ask func(*client, request) error) error {
	hoarder := t.deployment.first
	for c := hoarder.newClient(t.ctx, smallBuffer); ; {
		r, err := hoarder.prepare(hoarder.toolCall(tool), false)
		if err != nil {
			return err
		}
		start, pause := clock(), hoardTime
		switch err := ask(c, r); {
		case err == nil:
			t.tallies.Load().floodOpened.add(clock() - start)
		case turnedAway(err):
			t.tallies.Load().floodRefused.add(clock() - start)
			pause = time.Second
		default:
			return err
		}
		if err := sleep(t.ctx, pause); err != nil {
			return err
		} else if c.conn != nil {
			c.hangUp()
		}
	}
}

func stopReading(c *client, r request) error {
	_, err := c.send(r)
	return err
}

var contentLength = regexp.MustCompile(`Content-Length: \d+`)

// uploadSlowly sends all of a large body but its last piece.
func (t *trial) uploadSlowly(c *client, r request) error {
	if err := c.connect(); err != nil {
		return err
	}
	piece := contentLength.ReplaceAll(r.wire, fmt.Append(nil, "Content-Length: ", uploadBytes))
	for range uploadBytes / uploadPiece {
		_, _ = c.conn.Write(piece) // reading says why it failed
		_ = c.conn.SetReadDeadline(time.Now().Add(uploadPause))
		if answer, _ := c.reader.Peek(1); len(answer) > 0 {
			return errShed
		}
		piece = padding
	}
	return nil
}

var padding = bytes.Repeat([]byte(" "), uploadPiece)

// serveGush sends events as fast as they are taken.
func (a answers) serveGush(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "text/event-stream")
	for burst := bytes.Repeat(a.notification.appendEvent(nil, 0, clock()), max(1, uploadPiece/a.notification.size())); ; {
		if _, err := w.Write(burst); err != nil {
			return
		}
	}
}
