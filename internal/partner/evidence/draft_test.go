package evidence

import (
	"bytes"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func TestALineOfFramesIsSpeltLikeAnyOther(t *testing.T) {
	for _, keep := range []bool{false, true} {
		k := open(t, Options{KeepPayloads: keep})
		l := startLive(k, sign("/", nil))
		succeed(t, l.send("text", `{"a":"\"<行>\\"}`))
		succeed(t, l.send("1", "tab\t\x01\u2028", "[2,\n3]"))
		l.complete(t)
		succeed(t, k.Close())
		for line := range strings.Lines(unpack(filesOf(k)[0])) {
			if again := testkit.Must(encode(*testkit.Must(parseEntry([]byte(line))))); string(again)+"\n" != line {
				t.Errorf("wrote %swant  %s", line, again)
			}
		}
	}
}

func TestEachEventOfConcurrentBurstsIsProvedAlone(t *testing.T) {
	const streams, bursts, events = 3, 2, 20
	event := func(spelling string, stream, n int) string {
		return fmt.Sprintf(spelling, stream, n, strings.Repeat("x", n*n))
	}
	k, requests := open(t, Options{}), make([]string, streams)
	var all sync.WaitGroup
	for stream := range streams {
		all.Go(func() {
			l := startLive(k, sign("/", nil))
			requests[stream] = l.kept.request
			for burst := range bursts {
				var run []string
				for n := range events {
					run = append(run, event(`{"stream":%d,"n":%d,"text":%q}`, stream, burst*events+n))
				}
				if err := l.send(run...); err != nil {
					t.Error(err)
				}
			}
			l.complete(t)
		})
	}
	all.Wait()
	succeed(t, k.Close())
	for stream, request := range requests {
		pick := &Pick{Prefix: request, Excerpt: []byte{}}
		_, _, err := check(Checker{Pick: pick}, filesOf(k)...)
		if succeed(t, err); bytes.Contains(pick.Excerpt, []byte("xxxxxxxx")) {
			t.Error("an event can be read")
		}
		for n := stream; n < bursts*events; n += streams {
			succeed(t, holds(&Claim{Payload: []byte(event(`{"n": %[2]d.0, "stream": %[1]d, "text": %[3]q}`, stream, n))}, pick.Excerpt))
		}
	}
}
