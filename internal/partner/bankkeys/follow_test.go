package bankkeys

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/emmansun/gmsm/sm2"
	"github.com/go-json-experiment/json"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/protocol/keyset"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

const (
	bank = "api.bank.example"
	day  = 24 * time.Hour
)

type pair struct {
	private *sm2.PrivateKey
	public  *envelope.PublicKey
}

func newPair() pair {
	private := testkit.Must(sm2.GenerateKey(rand.Reader))
	return pair{private, testkit.Must(envelope.NewPublicKey(private.Public()))}
}

// a, b and c are the bank's keys in their order. x is nobody's.
var (
	a, b, c, x = newPair(), newPair(), newPair(), newPair()
	start      = time.Now().UTC()
)

func at(d time.Duration) time.Time { return start.Add(d) }

func (p pair) open() keyset.Entry { return keyset.Entry{Key: keyset.Key{PublicKey: p.public}} }

func (p pair) until(d time.Duration) keyset.Entry {
	return keyset.Entry{Key: p.open().Key, NotAfter: at(d)}
}

func (p pair) withdrawn() keyset.Entry { return keyset.Entry{Key: p.open().Key, Withdrawn: true} }

func (p pair) handsTo(to pair, when time.Duration) keyset.Handover {
	return testkit.Must(keyset.NewHandover(bank, p.private, envelope.TrustedKey{Key: to.public}, at(when)))
}

func pins(entries ...keyset.Entry) (keys []envelope.TrustedKey) {
	for _, e := range entries {
		keys = append(keys, envelope.TrustedKey{Key: e.Key.PublicKey, Validity: e.Validity()})
	}
	return keys
}

// A publication is a set, and the answer that carries it.
type publication struct {
	by        pair
	issued    time.Duration
	keys      []keyset.Entry
	handovers []keyset.Handover
	head      func(*envelope.Head)
}

func (p pair) lists(keys ...keyset.Entry) publication { return publication{by: p, keys: keys} }

func (p publication) with(handovers ...keyset.Handover) publication {
	p.handovers = handovers
	return p
}

func (p publication) dated(d time.Duration) publication {
	p.issued = d
	return p
}

func (p publication) headed(change func(*envelope.Head)) publication {
	p.head = change
	return p
}

func (p publication) answer() *Answer {
	head := envelope.Head{AppID: "acme", RequestDigest: envelope.Digest{1}, Status: 200, Headers: map[string]string{keyset.Header: keyset.Marker}}
	if p.head != nil {
		p.head(&head)
	}
	body := testkit.Must(json.Marshal(keyset.Set{Version: 1, IssuedAt: at(p.issued), Keys: p.keys, Handovers: p.handovers}))
	response, leaf, err := envelope.NewResponse(head, body, nil)
	if err != nil {
		panic(err)
	}
	var tree envelope.Tree
	signature := testkit.Must(envelope.Sign(p.by.private, tree.Build([]envelope.Digest{leaf}, p.by.public.ID(), start)))
	response.SetSeal(tree.AppendSeal(nil, 0, signature))
	return &Answer{Authority: bank, AppID: "acme", RequestDigest: envelope.Digest{1}, Response: *response}
}

// counting names the keys that count at a time.
func counting(t *Trust, when time.Duration) (names string) {
	for i, p := range []pair{a, b, c, x} {
		if t.Covers(p.public.ID(), at(when)) {
			names += "abcx"[i : i+1]
		}
	}
	return names
}

func TestWhatIsFollowed(t *testing.T) {
	type sets = []publication
	aToB, onlyB := a.handsTo(b, -day), b.lists(b.open())
	forged, elsewhere, prolonged := x.handsTo(b, 0), testkit.Must(keyset.NewHandover("test.bank.example", a.private, envelope.TrustedKey{Key: b.public}, start)), a.handsTo(b, -91*day)
	forged.From, prolonged.SignedAt, prolonged.Expires = aToB.From, aToB.SignedAt, aToB.Expires
	toEnded := testkit.Must(keyset.NewHandover(bank, a.private, pins(b.until(-time.Hour))[0], at(-day)))
	const untrusted = "untrusted_key"

	for name, row := range map[string]struct {
		pinned      []envelope.TrustedKey // a, unless it is given
		sets        sets
		lastRefused string
		// The keys that count in an hour, and for evidence of ten days ago.
		soon, past string
	}{
		"a key is announced":             {sets: sets{a.lists(a.open(), b.open())}, soon: "ab", past: "ab"},
		"a key is given an end":          {sets: sets{a.lists(a.until(time.Minute), b.open())}, soon: "b", past: "ab"},
		"a key is left out":              {sets: sets{a.lists(a.open(), b.open()), onlyB.dated(1)}, soon: "b", past: "ab"},
		"a rotation is put off":          {sets: sets{a.lists(a.until(time.Minute)), a.lists(a.until(day)).dated(1)}, soon: "a", past: "a"},
		"a rotation was missed":          {sets: sets{onlyB.with(aToB)}, soon: "b", past: "ab"},
		"two rotations were missed":      {sets: sets{c.lists(c.open()).with(b.handsTo(c, 0), aToB)}, soon: "c", past: "ac"},
		"a pin ahead of the bank stays":  {pinned: pins(a.open(), c.open()), sets: sets{a.lists(a.open())}, soon: "ac", past: "ac"},
		"an end is moved into the past":  {sets: sets{b.lists(a.until(-20*day), b.open()).with(aToB)}, soon: "b", past: "ab"},
		"a start is moved over the past": {sets: sets{a.lists(keyset.Entry{Key: a.open().Key, NotBefore: at(-day)})}, soon: "a", past: "a"},

		"nothing hands over":              {sets: sets{onlyB}, lastRefused: untrusted, soon: "a", past: "a"},
		"a handover is forged":            {sets: sets{onlyB.with(forged)}, lastRefused: untrusted, soon: "a", past: "a"},
		"a handover is for another host":  {sets: sets{onlyB.with(elsewhere)}, lastRefused: untrusted, soon: "a", past: "a"},
		"a handover is too old":           {sets: sets{onlyB.with(a.handsTo(b, -91*day))}, lastRefused: untrusted, soon: "a", past: "a"},
		"a handover's dates are changed":  {sets: sets{onlyB.with(prolonged)}, lastRefused: untrusted, soon: "a", past: "a"},
		"a handover is to an ended key":   {sets: sets{onlyB.with(toEnded)}, lastRefused: untrusted, soon: "a", past: "a"},
		"a handover goes the other way":   {sets: sets{onlyB.with(b.handsTo(a, 0))}, lastRefused: untrusted, soon: "a", past: "a"},
		"the set is for another app":      {sets: sets{a.lists(a.open(), x.open()).headed(func(h *envelope.Head) { h.AppID = "other" })}, lastRefused: "wrong_request", soon: "a", past: "a"},
		"the set answers another request": {sets: sets{a.lists(a.open(), x.open()).headed(func(h *envelope.Head) { h.RequestDigest[0]++ })}, lastRefused: "wrong_request", soon: "a", past: "a"},
		"the set is an upstream's":        {sets: sets{a.lists(a.open(), x.open()).headed(func(h *envelope.Head) { h.Headers = nil })}, lastRefused: "no key set", soon: "a", past: "a"},
		"the set is dated ahead":          {sets: sets{a.lists(a.open(), x.open()).dated(day)}, lastRefused: "ahead", soon: "a", past: "a"},
		"the set lacks its own key":       {sets: sets{a.lists(x.open())}, lastRefused: "does not list", soon: "a", past: "a"},
		"an older set changes nothing":    {sets: sets{a.lists(a.until(time.Minute), b.open()), a.lists(a.open(), x.open()).dated(-1)}, soon: "b", past: "ab"},

		"a retired key seals a set":    {sets: sets{b.lists(a.until(-day), b.open()).with(aToB).dated(-day), a.lists(a.open())}, lastRefused: untrusted, soon: "b", past: "ab"},
		"a retired key hands over":     {sets: sets{b.lists(a.until(-day), b.open()).with(aToB).dated(-day), x.lists(x.open()).with(a.handsTo(x, -2*day))}, lastRefused: untrusted, soon: "b", past: "ab"},
		"an old handover is replayed":  {sets: sets{a.lists(a.open(), b.until(-time.Hour)), onlyB.with(aToB).dated(1)}, lastRefused: untrusted, soon: "a", past: "ab"},
		"a key is withdrawn":           {sets: sets{b.lists(b.open(), a.withdrawn()).with(aToB)}, soon: "b", past: "b"},
		"a withdrawn key is relisted":  {sets: sets{b.lists(b.open(), a.withdrawn()).with(aToB), b.lists(a.open(), b.open()).dated(1)}, soon: "b", past: "b"},
		"a withdrawn key hands over":   {sets: sets{b.lists(b.open(), a.withdrawn()).with(aToB), x.lists(x.open()).with(a.handsTo(x, 1))}, lastRefused: untrusted, soon: "b", past: "b"},
		"a withdrawn key is handed to": {sets: sets{a.lists(a.open(), b.withdrawn()), onlyB.with(a.handsTo(b, 1)).dated(1)}, lastRefused: untrusted, soon: "a", past: "a"},

		"a thief postdates a set": {
			pinned: pins(a.open(), b.open()), sets: sets{a.lists(a.open(), b.open(), x.open()).dated(time.Minute), b.lists(b.open(), a.withdrawn())},
			soon: "b", past: "bx",
		},
		"an older set repeats a withdrawal": {
			sets: sets{b.lists(b.open(), c.open(), a.withdrawn()).with(aToB), b.lists(b.open(), a.withdrawn()).dated(-1)},
			soon: "bc", past: "bc",
		},

		"a pinned end is not extended":   {pinned: pins(a.until(time.Minute)), sets: sets{a.lists(a.open(), b.open())}, soon: "b", past: "ab"},
		"an ended pin hands over":        {pinned: pins(a.until(-time.Hour)), sets: sets{onlyB.with(aToB)}, lastRefused: untrusted, past: "a"},
		"an ended pin is handed over to": {pinned: pins(a.open(), b.until(-time.Hour)), sets: sets{onlyB.with(a.handsTo(b, 0))}, lastRefused: untrusted, soon: "a", past: "ab"},
	} {
		if row.pinned == nil {
			row.pinned = pins(a.open())
		}
		trust := newTrust(row.pinned, nil)
		for i, set := range row.sets {
			next, err := trust.Follow(set.answer(), at(time.Second))
			if i == len(row.sets)-1 && row.lastRefused != "" {
				if err == nil || !strings.Contains(err.Error(), row.lastRefused) {
					t.Errorf("%s: got %v, want %s", name, err, row.lastRefused)
				}
			} else if err != nil {
				t.Fatalf("%s: set %d: %v", name, i, err)
			} else {
				trust = next
			}
		}
		if soon, past := counting(trust, time.Hour), counting(trust, -10*day); soon != row.soon || past != row.past {
			t.Errorf("%s: %q count soon and %q in the past, want %q and %q", name, soon, past, row.soon, row.past)
		}
	}
}

func TestAChangedSetIsRefused(t *testing.T) {
	answer, trust := a.lists(a.open(), b.open()).answer(), newTrust(pins(a.open()), nil)
	for i := range answer.Body {
		answer.Body[i] ^= 1
		if _, err := trust.Follow(answer, start); !errors.Is(err, envelope.ErrBrokenChain) {
			t.Fatalf("byte %d: %v", i, err)
		}
		answer.Body[i] ^= 1
	}
}

func serving(p publication) func(context.Context) (*Answer, error) {
	return func(context.Context) (*Answer, error) { return p.answer(), nil }
}

func TestUnpinningAKeyUndoesAllThatItsThiefSaid(t *testing.T) {
	var k Keeper
	settings := Settings{Pinned: pins(a.open(), b.open()), File: filepath.Join(t.TempDir(), "keys.json"), Log: new(testkit.Log).Logger()}
	settings.Fetch = serving(x.lists(x.open(), b.withdrawn()).with(a.handsTo(x, 0)))
	if err := errors.Join(k.Use(settings), k.Refresh(t.Context())); err != nil || counting(k.Trust(), time.Hour) != "x" {
		t.Fatalf("%v, %q", err, counting(k.Trust(), time.Hour))
	}
	settings.Pinned = pins(b.open())
	if err := k.Use(settings); err != nil {
		t.Fatal(err)
	}
	for _, trust := range []*Trust{k.Trust(), testkit.Must(Load(settings.Pinned, settings.File))} {
		if got := counting(trust, time.Hour) + counting(trust, -day); got != "bb" {
			t.Errorf("%q count", got)
		}
	}
}

func TestManySealsByAnUnknownKeyCostFewRequests(t *testing.T) {
	var k Keeper
	var asked atomic.Int32
	_ = k.Use(Settings{Pinned: pins(a.open()), Log: new(testkit.Log).Logger(), Fetch: func(context.Context) (*Answer, error) {
		asked.Add(1)
		return a.lists(a.open(), b.open()).answer(), nil
	}})
	var seals sync.WaitGroup
	for i := range 100 {
		seals.Go(func() {
			if keys := k.KeysFor([]pair{b, x}[i%2].public.ID()); len(keys) != 2 {
				t.Errorf("%d keys", len(keys))
			}
		})
	}
	if seals.Wait(); asked.Load() > 10 {
		t.Errorf("%d requests", asked.Load())
	}
}

func TestAWithdrawalHoldsThoughItCannotBeSavedAndIsSavedLater(t *testing.T) {
	var k Keeper
	var log testkit.Log
	file := filepath.Join(t.TempDir(), "missing", "keys.json")
	_ = k.Use(Settings{Pinned: pins(a.open(), b.open()), File: file, Log: log.Logger(), Fetch: serving(b.lists(b.open(), a.withdrawn()))})
	if err := k.Refresh(t.Context()); err != nil || counting(k.Trust(), 0) != "b" || !strings.Contains(log.String(), "cannot be saved") {
		t.Fatalf("%v, %q\n%s", err, counting(k.Trust(), 0), &log)
	}
	if err := errors.Join(os.Mkdir(filepath.Dir(file), 0o700), k.Refresh(t.Context())); err != nil {
		t.Fatal(err)
	}
	if got := counting(testkit.Must(Load(pins(a.open(), b.open()), file)), 0); got != "b" {
		t.Errorf("%q count", got)
	}
}

func TestABadFileIsNamed(t *testing.T) {
	file := filepath.Join(t.TempDir(), "keys.json")
	for text, says := range map[string]string{
		``: "damaged", `{"version":1,"keys":[{`: "damaged", `{"version":1,"keys":[{"status":"listed"}]}`: "damaged", `{"version":2}`: "a later qifeng",
	} {
		_ = os.WriteFile(file, []byte(text), 0o600)
		if _, err := Load(pins(a.open()), file); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%s: %v", text, err)
		}
	}
}
