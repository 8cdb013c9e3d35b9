package evidence

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/partner/rendition"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// excerptOf returns the lines of the first exchange.
func excerptOf(t *testing.T, k *Keeper) []byte {
	pick := &Pick{Excerpt: []byte{}}
	succeed(t, k.Close())
	_, _, err := check(Checker{Pick: pick}, filesOf(k)...)
	succeed(t, err)
	return pick.Excerpt
}

func holds(claim *Claim, excerpt []byte) (err error) {
	c := Checker{Claim: claim, Content: io.Discard, Report: func(r *Result) { err = r.Err }}
	c.Verifier = envelope.Verifier{Keys: trusted, Witness: func(run []envelope.Link) error { claim.See(run); return nil }}
	failed := c.ReadExcerpt(excerpt)
	if c.Finish(); claim.Payload != nil {
		_, _, mismatch := claim.Matches()
		return errors.Join(failed, err, mismatch)
	}
	return errors.Join(failed, err)
}

// rewritten is the excerpt as an adapter that lies would have made it.
func rewritten(excerpt []byte, change func(*entry)) (lines []byte) {
	for line := range bytes.Lines(excerpt) {
		e := testkit.Must(parseEntry(line))
		change(e)
		lines = appendAlone(lines, *e)
	}
	return lines
}

func TestABoxProvesOnlyWhatTheSealedBytesSay(t *testing.T) {
	for _, padding := range []string{"", strings.Repeat("x", 2*packFrom)} {
		sealed, lie := `{"balance":7.0,"of":"acct`+padding+`"}`, []byte(`{"balance":8}`)
		k := open(t, Options{})
		keepWhole(t, k, sign("/", nil), sealed)
		excerpt := excerptOf(t, k)
		succeed(t, holds(&Claim{Payload: []byte(`{"of": "acct` + padding + `", "balance": 7}`)}, excerpt))

		var chainHash envelope.Digest
		c := Checker{Content: io.Discard, Report: func(*Result) {}}
		c.Verifier = envelope.Verifier{Keys: trusted, Witness: func(run []envelope.Link) error { chainHash = run[0].ChainHash; return nil }}
		succeed(t, c.ReadExcerpt(excerpt))
		for _, content := range []string{sealed, string(lie)} {
			forged := rewritten(excerpt, func(e *entry) {
				if e.Whole != nil {
					if bytes.Contains(e.Locked[0].Box, []byte("balance")) {
						t.Error("the box can be read")
					}
					e.Locked[0].Box = keyFor(chainHash, nil, rendition.Form{}.Read(lie)).lock(nil, []byte(content))
				}
			})
			if err := holds(&Claim{Payload: lie}, forged); !errors.Is(err, ErrNoMatch) {
				t.Errorf("a box with %.20s gave %v", content, err)
			}
		}
	}
}

func TestABoxProvesOnlyTheRequestThatWasSigned(t *testing.T) {
	form := rendition.Form{Protocol: rendition.A2A, Version: "1.0", CallID: "1"}
	asked := func(id string) *rendition.Request {
		return &rendition.Request{Route: "/a2a/", Path: "/", Body: []byte(`{"jsonrpc":"2.0","id":1,"method":"GetTask","params":{"historyLength":2,"id":"` + id + `"}}`)}
	}
	k, request := open(t, Options{}), sign("/a2a/tasks/one?historyLength=2", map[string][]string{})
	testkit.Must(k.Begin(request, Origin{Form: form, Asked: asked("one")}))
	excerpt := excerptOf(t, k)
	if err := holds(&Claim{Request: asked("one").Body}, excerpt); !errors.Is(err, errNoAnswer) {
		t.Errorf("the true request gave %v", err)
	}
	forged := rewritten(excerpt, func(e *entry) {
		q := testkit.Must(json.Marshal(question{Lines: []string{"@query:?historyLength=2"}, Asked: asked("two")}))
		e.Sent.Locked = keyFor(request.Digest(), nil, form.Read(asked("two").Body)).lock(nil, q)
	})
	if err := holds(&Claim{Request: asked("two").Body}, forged); !errors.Is(err, errOtherRequest) {
		t.Errorf("another request gave %v", err)
	}
}

func TestAPickNamesRivalsAndSequelsAndKeepsThemOut(t *testing.T) {
	a, b, c := "ab"+strings.Repeat("0", 62), "ab"+strings.Repeat("1", 62), strings.Repeat("c", 64)
	pick := &Pick{Prefix: "ab", Excerpt: []byte{}}
	for _, e := range []entry{{Request: a, Sent: &sent{Follows: b}, Prev: c}, {Request: b, End: "x"}, {Request: c, Sent: &sent{Follows: a}}} {
		if pick.takes(&e) != (e.Request == a) {
			t.Errorf("%s is taken, or left, in error", e.Request)
		}
	}
	if kept := string(pick.Excerpt); strings.Join(pick.Found, "") != a+b || strings.Join(pick.Sequels, "") != c || !strings.Contains(kept, a) || strings.Contains(kept, b) || strings.Contains(kept, c) {
		t.Errorf("got %v, %v and %s", pick.Found, pick.Sequels, kept)
	}
}
