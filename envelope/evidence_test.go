package envelope

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
)

// witnessed returns the links that a verifier shows for a stream, and its final error.
func witnessed(v *Verifier, stream string) (links []Link, err error) {
	v.Witness = func(run []Link) error {
		links = append(links, run...)
		return nil
	}
	_, err = drain(v, stream)
	return links, err
}

func rewritten(links []Link, redact bool) string {
	var stream []byte
	for _, link := range links {
		stream = link.AppendFrame(stream, redact)
	}
	return string(stream)
}

func TestRedactedLinksStillMatchTheirPlaintext(t *testing.T) {
	r := newRogue(true, nil, false)
	stream := r.event("open", nil, false).encrypted("secret", true).complete()
	live, _ := witnessed(liveVerifier(), stream)
	if got := rewritten(live, false); got != stream || string(live[0].ContentKey()) != string(r.k) {
		t.Fatalf("got %q", got)
	}
	for key, want := range map[string][]bool{"": {true, false, false}, string(r.k): {true, true, false}} {
		v := &Verifier{Keys: liveVerifier().Keys, Evidence: true}
		if key != "" {
			v.ContentKey = []byte(key)
		}
		links, err := witnessed(v, rewritten(live, true))
		got := []bool{links[1].Matches([]byte("open")), links[2].Matches([]byte("secret")), links[2].Matches([]byte("open"))}
		if !errors.Is(err, io.EOF) || !slices.Equal(got, want) {
			t.Errorf("with key %q: got %v, %v", key, got, err)
		}
	}
	if _, err := drain(&Verifier{Keys: liveVerifier().Keys, Evidence: true, ContentKey: []byte("some other key..")}, stream); !errors.Is(err, ErrDecryption) {
		t.Errorf("another key: %v", err)
	}
}

func TestForgedLinksAreShownAsUnverified(t *testing.T) {
	stream := newRogue(false, nil, true).event("paid", nil, false).complete()
	links, err := witnessed(liveVerifier(), strings.Replace(stream, "paid", "owed", 1))
	if !errors.Is(err, ErrBrokenChain) || len(links) != 2 || !links[0].Verified || links[1].Verified || links[1].Matches([]byte("owed")) {
		t.Errorf("got %+v, %v", links, err)
	}
}

func TestNothingIsReleasedThatTheWitnessRefused(t *testing.T) {
	v, full := liveVerifier(), errors.New("disk full")
	v.Witness = func(run []Link) error {
		if string(run[0].Payload) == "b" {
			return full
		}
		return nil
	}
	released, err := drain(v, newRogue(false, nil, true).event("a", nil, true).event("b", nil, false).complete())
	if !errors.Is(err, full) || !slices.Equal(released, []string{"a"}) {
		t.Errorf("got %q, %v", released, err)
	}
}

func TestRedactionCannotMakeARunTooLong(t *testing.T) {
	r := newRogue(false, nil, true)
	for range 1000 { // just within 1 MiB, with payloads shorter than their digests
		r.event("", object{"id": strings.Repeat("i", 980)}, false)
	}
	links, err := witnessed(liveVerifier(), r.complete())
	_, again := drain(&Verifier{Keys: liveVerifier().Keys, Evidence: true}, rewritten(links, true))
	if !errors.Is(err, io.EOF) || !errors.Is(again, io.EOF) {
		t.Errorf("live: %v; redacted: %v", err, again)
	}
}

func TestEachLinkOfARunHasItsOwnHashes(t *testing.T) {
	for name, c := range map[string]struct {
		end      func(*rogue) string
		verified bool
	}{
		"sealed":      {(*rogue).complete, true},
		"bad summary": {func(r *rogue) string { return r.end(object{"event_count": 1}, true).String() }, false},
		"bad event":   {func(r *rogue) string { return r.event("x", object{"withheld": true}, true).String() }, false},
	} {
		r := newRogue(false, nil, false)
		var want [][2]Digest
		for i := range 40 {
			meta, data := r.meta("plaintext", nil), strings.Repeat("x", 7*i)
			digest := r.link(meta, []byte(data))
			if want = append(want, [2]Digest{digest, r.last}); i%5 == 4 {
				r.frame("bank.redacted-event", false, meta, digest.String())
			} else {
				r.frame("bank.signed-event", false, meta, data)
			}
		}
		links, _ := witnessed(&Verifier{Keys: liveVerifier().Keys, Evidence: true}, c.end(r))
		links = slices.DeleteFunc(links, func(l Link) bool { return l.PayloadDigest == nil })
		if !slices.EqualFunc(links, want, func(l Link, hashes [2]Digest) bool {
			return l.Verified == c.verified && hashes == [2]Digest{*l.PayloadDigest, l.ChainHash}
		}) {
			t.Errorf("%s: the %d links differ from the chain", name, len(links))
		}
	}
}
