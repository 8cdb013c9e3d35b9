package evidence

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func unpack(file []byte) string {
	unpacked := testkit.Must(zstd.NewReader(bytes.NewReader(file)))
	defer unpacked.Close()
	return string(testkit.Must(io.ReadAll(unpacked)))
}

const sampleContent = "data: one\n\ndata: two\ndata: 行\n\ndata: three\n\nbody"

// sample returns a file with a stream and a whole response.
func sample(t *testing.T, options Options) []byte {
	k := open(t, options)
	l := startLive(k, sign("/stream", nil))
	succeed(t, errors.Join(l.send("one", "two\n行"), l.send("three")))
	l.complete(t)
	keepWhole(t, k, sign("/whole", nil), "body")
	succeed(t, k.Close())
	return filesOf(k)[0]
}

func TestACutFileGivesWhatCameBefore(t *testing.T) {
	file, shown := sample(t, Options{KeepPayloads: true}), ""
	for size := 1 + (len(file)-2)%5; size < len(file); size += 5 { // which ends one byte short
		results, content, err := check(Checker{}, file[:size])
		failed := slices.ContainsFunc(results, func(r *Result) bool { return r.Err != nil && !errors.Is(r.Err, envelope.ErrTruncated) })
		if failed || !errors.Is(err, ErrUnfinished) || !strings.HasPrefix(content, shown) {
			t.Fatalf("at %d of %d bytes: %q, %v", size, len(file), content, err)
		}
		shown = content
	}
	if shown != sampleContent {
		t.Errorf("without its last byte, it gave %q", shown)
	}
}

func TestNoChangeShowsAnythingThatWasNotSealed(t *testing.T) {
	file, random := sample(t, Options{KeepPayloads: true}), rand.New(rand.NewPCG(7, 7))
	for _, original := range [][]byte{file, []byte(unpack(file))} {
		noticed := 0
		for range 400 {
			changed := bytes.Clone(original)
			changed[random.IntN(len(changed))] ^= 1 << random.IntN(8)
			results, content, err := check(Checker{}, changed)
			sound := err == nil && len(results) == 2 && results[0].Err == nil && results[1].Err == nil
			if !strings.HasPrefix(sampleContent, strings.TrimSuffix(content, "body")) || sound && content != sampleContent {
				t.Fatalf("%q gave %q", changed, content)
			}
			if !sound {
				noticed++
			}
		}
		if noticed < 380 { // the adapter's notes and the requests' signatures are not checked here
			t.Errorf("only %d of 400 changes were noticed", noticed)
		}
	}
}

func TestEntriesThatAreEdited(t *testing.T) {
	text := unlinked(unpack(sample(t, Options{}))) // so that each exchange stands on its own
	lines := slices.Collect(strings.Lines(text))   // sent, 3 of frames, end; sent, whole, end
	pick := func(numbers ...int) (picked string) {
		for _, n := range numbers {
			picked += lines[n]
		}
		return picked
	}
	digestOf := func(line string) string { return testkit.Must(parseEntry([]byte(line))).Request }
	for name, c := range map[string]struct {
		text string
		want error
	}{
		"saved on Windows":          {"\ufeff" + strings.ReplaceAll(text, "\n", "\r\n\r\n"), nil},
		"without the last newline":  {strings.TrimSpace(text), nil},
		"without the adapter's end": {pick(0, 1, 2, 3), nil},
		"without the bank's end":    {pick(0, 1, 2, 4), envelope.ErrTruncated},
		"without an answer":         {pick(5, 7), errNoAnswer},
		"without a run":             {pick(0, 1, 3, 4), envelope.ErrBrokenChain},
		"more after the end":        {pick(0, 1, 2, 3, 3, 4), envelope.ErrMalformed},
		"two requests":              {pick(0, 1, 0, 2, 3), errOrder},
		"two answers":               {pick(5, 6, 6), errOrder},
		"another request's answer":  {lines[0] + strings.Replace(lines[6], digestOf(lines[6]), digestOf(lines[0]), 1), envelope.ErrWrongRequest},
		"another path":              {strings.Replace(text, "@path:/stream", "@path:/other", 1), envelope.ErrWrongRequest},
		"another status":            {strings.Replace(pick(5, 6), `"status":200`, `"status":404`, 1), envelope.ErrBrokenChain},
		"a body beside its digest":  {strings.Replace(pick(5, 6), `"body_digest"`, `"body":"QQ==","body_digest"`, 1), envelope.ErrMalformed},
		"a repeated member":         {strings.Replace(text, `"end":`, `"end":"x","end":`, 1), ErrDamaged},
		"a later format":            {strings.Replace(text, `"evidence":1`, `"evidence":3,"new":1`, 1), ErrVersion},
	} {
		results, _, err := check(Checker{}, []byte(c.text))
		for _, r := range results {
			err = errors.Join(err, r.Err)
		}
		if !errors.Is(err, c.want) || err == nil && len(results) == 0 {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestWhatWasAskedIsOmittedAndCanBeRestored(t *testing.T) {
	request := sign("/accounts?id=SECRET", map[string][]string{
		"Authorization": {"Bearer SECRET"}, "Mcp-Param-Card": {"SECRET:1"}, "X-Api-Key": {"SECRET"}, "Accept": {"text/plain"},
	})
	lines := []string{"@query:?id=SECRET", "mcp-param-card:SECRET:1", "x-api-key:SECRET"}
	partner := []*envelope.PublicKey{testkit.Must(envelope.NewPublicKey(partnerKey.Public()))}
	kept := func(options Options) string {
		k := open(t, options)
		keepWhole(t, k, request, "SECRET")
		l := startLive(k, sign("/", nil))
		succeed(t, errors.Join(l.send("SECRET"), k.Close()))
		return unpack(filesOf(k)[0])
	}
	redacted, withQueries := kept(Options{}), kept(Options{KeepQueries: true})
	if strings.Contains(redacted, "SECRET") || strings.Contains(redacted, `"body"`) || strings.Count(withQueries, "SECRET") != len(lines) {
		t.Fatalf("kept %s\nand %s", redacted, withQueries)
	}
	for name, c := range map[string]struct {
		text    string
		checker Checker
		omitted int
		want    error
	}{
		"as it is":          {redacted, Checker{}, 3, nil},
		"restored":          {redacted, Checker{Restore: lines, PartnerKeys: partner}, 0, nil},
		"restored in part":  {redacted, Checker{Restore: lines[:1]}, 2, envelope.ErrWrongRequest},
		"restored wrongly":  {redacted, Checker{Restore: []string{"@query:?id=7", lines[1], lines[2]}}, 0, envelope.ErrWrongRequest},
		"signed in secret":  {redacted, Checker{PartnerKeys: partner}, 3, envelope.ErrWrongRequest},
		"kept":              {withQueries, Checker{PartnerKeys: partner}, 0, nil},
		"restored in vain":  {withQueries, Checker{Restore: lines}, 0, envelope.ErrWrongRequest},
		"signed by another": {withQueries, Checker{PartnerKeys: []*envelope.PublicKey{bank}}, 0, envelope.BadSignature},
	} {
		c.checker.Pick = &Pick{Prefix: request.Digest().String()}
		results, _, _ := check(c.checker, []byte(c.text))
		if r := results[0]; len(results) != 1 || !errors.Is(r.Err, c.want) || len(r.Request.Omitted) != c.omitted {
			t.Errorf("%s: got %v, without %q", name, r.Err, r.Request.Omitted)
		}
	}
}
