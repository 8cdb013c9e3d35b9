package admit

import (
	"bytes"
	"maps"
	"net/http"
	"os"
	"strings"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/hsmpool/simulator"
	"github.com/qifeng-gateway/qifeng/proxy/adapter"
)

var integrity = []scenario{{
	title:    "An answer is altered on the way: its body, and then its seal is removed",
	outcome:  "502 broken_chain; 502 unsealed",
	upstream: []string{sawRates + " ×2"},
	audit:    []string{loggedGet + "200 ×2"},
	play: func(t *trial) string {
		altered, stripped := get("/http/rates"), get("/http/rates")
		altered.alterAnswer = func(_ http.Header, body []byte) []byte { return bytes.Replace(body, []byte("7.1"), []byte("9.1"), 1) }
		stripped.alterAnswer = func(header http.Header, body []byte) []byte {
			header.Del(envelope.HeaderHead)
			header.Del(envelope.HeaderSeal)
			return body
		}
		return then(t.ask(altered), t.ask(stripped))
	},
}, {
	title:    "A sealed answer is given to another request",
	outcome:  "200; 502 wrong_request",
	upstream: []string{sawRates + " ×2"},
	audit:    []string{loggedGet + "200 ×2"},
	play: func(t *trial) string {
		c := get("/http/rates")
		earlier := t.ask(c)
		c.alterAnswer = func(header http.Header, _ []byte) []byte {
			maps.Copy(header, earlier.tap.header)
			return earlier.tap.body.Bytes()
		}
		return then(earlier, t.ask(c))
	},
}, {
	title:    "An answer is sealed by a key that the partner does not trust",
	outcome:  "502 untrusted_key",
	upstream: []string{sawRates},
	audit:    []string{loggedGet + "200"},
	play: func(t *trial) string {
		c := get("/http/rates")
		c.partner = func(config *adapter.Config) {
			config.BankKeys = []envelope.TrustedKey{{Key: t.keys[probeApp+"/agent"].Public}}
		}
		return t.ask(c).String()
	},
},
	meddling("An event is altered", "broken_chain", func(frames []string) []string {
		frames[2] = strings.Replace(frames[2], "tick 2", "tick 9", 1)
		return frames
	}),
	meddling("An event is removed", "broken_chain", func(frames []string) []string { return append(frames[:2], frames[3:]...) }),
	meddling("Two events change places", "broken_chain", func(frames []string) []string {
		frames[2], frames[3] = frames[3], frames[2]
		return frames
	}),
	meddling("A stream is closed cleanly between two events", "truncated", func(frames []string) []string { return frames[:2] }),
	{
		title:    "The upstream crashes during a stream",
		outcome:  "tick 1, error upstream_error",
		upstream: []string{"GET /http/crash for service:agent"},
		audit:    []string{loggedGet + "upstream_error"},
		play:     func(t *trial) string { return t.ask(get("/http/crash")).String() },
	}, {
		title:    "Every gateway is killed, and the adapter reports an error and no clean end",
		outcome:  "submitted, working, error truncated; with an alert",
		upstream: []string{sawTask},
		// The stream may get as far as the gateway that dies second.
		audit: []string{loggedTask + "(no outcome)", "service:agent SubscribeToTask → allow (no outcome) ×0+"},
		play: func(t *trial) string {
			local := t.startAdapter()
			stream := t.plainly("http://"+local.Address, newTask()).read(2)
			for _, g := range t.Gateways {
				t.ok(g.Kill())
			}
			stream.rest()
			log, err := os.ReadFile(local.LogPath())
			t.ok(err)
			return then(stream, whether(bytes.Contains(log, []byte("alert=true class=truncated")), "with an alert"))
		},
	}, {
		title:      "The simulated HSM vanishes: calls are refused until it is back",
		needsParts: true,
		outcome:    "503 unavailable; 200",
		upstream:   []string{sawRates},
		audit:      []string{"counted: unavailable ×1+", loggedGet + "200"},
		play: func(t *trial) string {
			t.ok(t.Keys[0].Inject(simulator.Vanish))
			for _, g := range t.Gateways {
				t.await("the gateways notice", func() bool {
					log, err := os.ReadFile(g.LogPath())
					return !t.ok(err) || bytes.Contains(log, []byte("the device is out"))
				})
			}
			during := t.ask(get("/http/rates"))
			t.ok(t.Keys[0].Inject(simulator.Recover))
			t.awaitService()
			return then(during, t.ask(get("/http/rates")))
		},
	},
}

// meddling changes the frames of a stream of three events: its head, those, and its end.
// The first event has a seal of its own, and nothing after it may reach the agent.
func meddling(title, class string, meddle func(frames []string) []string) scenario {
	return scenario{
		title:    title,
		outcome:  "tick 1, error " + class,
		upstream: []string{sawTicker},
		audit:    []string{loggedGet + "complete"},
		play: func(t *trial) string {
			c := get("/http/ticker")
			c.watch = func(received []byte) {
				if bytes.Contains(received, []byte("tick 1")) {
					t.gate.open()
				}
			}
			c.alterAnswer = func(_ http.Header, body []byte) []byte {
				if frames := strings.SplitAfter(string(body), "\n\n"); len(frames) > 4 {
					return []byte(strings.Join(meddle(frames), ""))
				}
				return body
			}
			return t.ask(c).String()
		},
	}
}
