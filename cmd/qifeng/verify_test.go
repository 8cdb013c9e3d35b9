package main

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func TestVerify(t *testing.T) {
	// The first is too large to share a seal.
	first, second := "event: t\nid: 1\ndata: "+strings.Repeat("1", 1<<20)+"\n\n", "data: two\ndata: lines\n\n"
	s := initialise(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, first+second+r.URL.RawQuery)
	}), "--encrypt")
	s.serve()
	request := testbed.Sign(s.partner, "GET", "/http/x", "")
	good := string(testkit.Must(io.ReadAll(s.send(request).Body)))
	endedEarly := string(testkit.Must(io.ReadAll(s.send(testbed.Sign(s.partner, "GET", "/http/x?data:half", "")).Body)))

	bank, decrypt := "--key="+s.path("bank/sign.pub.pem"), "--decrypt-key="+s.path("partner/enc.key.pem")
	for name, c := range map[string]struct {
		stream        string
		flags         []string
		code          int
		says, printed string
	}{
		"complete":         {good, []string{bank, decrypt, "--request-digest", strings.ToUpper(request.Digest().String())}, 0, "authentic and complete", first + second},
		"saved on Windows": {"\ufeff" + strings.ReplaceAll(good, "\n", "\r\n") + "\r\n", []string{bank, decrypt}, 0, "2 events", first + second},
		"no decrypt key":   {good, []string{bank}, 0, "2 of them not shown", ""},
		"ended early":      {endedEarly, []string{bank, decrypt}, 3, "upstream_error", first + second},
		"altered":          {strings.Replace(good, `"stream_chunk_seq":2`, `"stream_chunk_seq":3`, 1), []string{bank, decrypt}, 1, "broken_chain", first},
		"cut":              {good[:strings.Index(good, `"stream_chunk_seq":2`)], []string{bank, decrypt}, 1, "truncated", first},
		"more after it":    {good + good, []string{bank, decrypt}, 1, "follows the completed frame", first + second},
		"another request":  {good, []string{bank, "--request-digest", strings.Repeat("0", 64)}, 1, "wrong_request", ""},
		"our own key":      {good, []string{"--key", s.path("partner/sign.pub.pem")}, 1, "untrusted_key", ""},
		"wrong decrypter":  {good, []string{bank, "--decrypt-key", s.path("partner/sign.key.pem")}, 1, "decryption", ""},
		"no key":           {good, nil, 2, "--key", ""},
		"private key":      {good, []string{"--key", s.path("bank/sign.key.pem")}, 2, "holds a private key", ""},
		"empty digest":     {good, []string{bank, "--request-digest="}, 2, "64 hex digits", ""},
	} {
		t.Run(name, func(t *testing.T) {
			p := launch(t, append([]string{"verify", s.write("stream.sse", c.stream)}, c.flags...)...).expectExit(t, c.code, c.says)
			if got := p.stdout.String(); got != c.printed {
				t.Errorf("printed %.80q", got)
			}
		})
	}
	launch(t, "verify", bank, s.path("missing.sse")).expectExit(t, 2, "missing.sse")
	launch(t, "verify", bank, s.dir).expectExit(t, 2, "directory")
}
