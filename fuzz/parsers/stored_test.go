package parsers

import (
	"bytes"
	"crypto/hmac"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/emmansun/gmsm/sm3"
	"github.com/klauspost/compress/zstd"

	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/protocol/upstreamctx"
	"github.com/qifeng-gateway/qifeng/internal/state/audit"
	"github.com/qifeng-gateway/qifeng/internal/state/ledgerops"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
)

// FuzzVault changes a value by a mask, since each process seals under a salt of its own.
func FuzzVault(f *testing.F) {
	f.Add([]byte("value"), uint8(0), "place", "place", uint16(0), []byte{})
	f.Add([]byte("compresses"), uint8(200), "a", "a", uint16(0), []byte{0, 1})
	f.Add([]byte{}, uint8(0), "a", "b", uint16(1), []byte{})
	earlier, current := vault.New(vault.Key{1}), vault.New(vault.Key{2}, vault.Key{1})
	f.Fuzz(func(t *testing.T, value []byte, repeats uint8, place, otherPlace string, cut uint16, mask []byte) {
		value = bytes.Repeat(value, 1+int(repeats))
		sealed := earlier.Seal(nil, value, []byte(place))
		if got, err := current.Open(sealed, []byte(place)); err != nil || !bytes.Equal(got, value) {
			t.Fatalf("it opens as %q, %v", got, err)
		}
		changed := slices.Clone(sealed[:max(0, len(sealed)-int(cut))])
		for i, bits := range mask {
			if i == len(changed) {
				changed = append(changed, 0)
			}
			changed[i] ^= bits
		}
		if _, err := current.Open(changed, []byte(otherPlace)); (err == nil) != (bytes.Equal(changed, sealed) && otherPlace == place) {
			t.Fatalf("%x became %x, and opening it says: %v", sealed, changed, err)
		}
	})
}

// exportContent returns what an export's footer vouches for, and the footer.
func exportContent(text string) (lines []string, footer string) {
	lines = strings.Split(strings.TrimSuffix(strings.ReplaceAll(text, "\r\n", "\n"), "\n"), "\n")
	var last struct{ Footer []byte }
	_ = json.Unmarshal([]byte(lines[len(lines)-1]), &last)
	return lines[:len(lines)-1], string(last.Footer)
}

func FuzzLedgerExport(f *testing.F) {
	genuine := string(must(os.ReadFile("testdata/ledger-export.jsonl")))
	wantLines, wantFooter := exportContent(genuine)
	f.Add(genuine, []byte{})
	f.Add(genuine, []byte{0, 3, 0})
	f.Add(strings.Replace(genuine, "finished", "waiting", 1), []byte{})
	keys, compressor := vault.New(vault.Key{1}), must(zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest)))
	f.Fuzz(func(t *testing.T, text string, steps []byte) {
		text = rearrange(text, steps, slices.Collect(strings.Lines(genuine)))
		_, err := ledgerops.Validate(t.Context(), bytes.NewReader(compressor.EncodeAll([]byte(text), nil)), keys)
		if lines, footer := exportContent(text); err == nil && (!slices.Equal(lines, wantLines) || footer != wantFooter) || err != nil && text == genuine {
			t.Fatalf("validation says %v of\n%s", err, text)
		}
	})
}

const auditChain = "0123456789abcdef"

var auditEntry = regexp.MustCompile(`(?m)^\{"hash":"[0-9a-f]{64}",(.*)$`)

// rechain gives each entry its hash, as anyone who can write to a log could. It also returns the last.
func rechain(log string) (_, hash string) {
	hash = sm3Of("QIFENG-AUDIT-START-v1\n", auditChain)
	log = auditEntry.ReplaceAllStringFunc(log, func(line string) string {
		hashed := auditEntry.FindStringSubmatch(line)[1]
		hash = sm3Of("QIFENG-AUDIT-ENTRY-v1\n", hash, hashed)
		return fmt.Sprintf(`{"hash":"%x",%s`, hash, hashed)
	})
	return log, hash
}

// genuineAuditLog has a seal within it, and a checkpoint at its end.
func genuineAuditLog() (log string, entries []audit.Entry) {
	_, hash := rechain("")
	mark := func(more string) {
		log += fmt.Sprintf(`{"format":"qifeng-audit-v1","chain":%q,"seq":%d,"hash":"%x"%s}`+"\n", auditChain, len(entries), hash, more)
	}
	add := func(members string) {
		line := fmt.Sprintf(`{"hash":"%064d","seq":%d,"time":"2026-10-01T08:00:00.000Z",%s}`+"\n", 0, len(entries)+1, members)
		entries = append(entries, audit.Entry{})
		_ = json.Unmarshal([]byte(line), &entries[len(entries)-1])
		log, hash = rechain(log + line)
	}
	seal := func() string {
		return `,"seal":` + sealOf(sm3Of(fmt.Sprintf("QIFENG-AUDIT-SEAL-v1\n%s %d %x", auditChain, len(entries), hash)))
	}
	mark("")
	add(`"kind":"start","gateway":"g"`)
	add(`"kind":"intent","app":"app","resources":["pay"],"decision":"allow"`)
	add(`"kind":"seal","through":2` + seal())
	add(`"kind":"outcome","intent":2,"status":200`)
	add(`"kind":"stop"`)
	mark(seal())
	return log, entries
}

func FuzzAuditLog(f *testing.F) {
	genuine, want := genuineAuditLog()
	f.Add(genuine, []byte{}, false)
	f.Add(genuine, []byte{0, 2, 0}, true)
	f.Add(strings.Replace(genuine, `"outcome","intent":2`, `"expiry","before":"2027-01-01T00:00:00Z","through":2`, 1), []byte{0, 6, 0}, true)
	source := audit.Source{Paths: []string{filepath.Join(f.TempDir(), "export.jsonl")}, Keys: bankKeys}
	f.Fuzz(func(t *testing.T, log string, steps []byte, rechained bool) {
		if log = rearrange(log, steps, slices.Collect(strings.Lines(genuine))); rechained {
			log, _ = rechain(log)
		}
		if err := os.WriteFile(source.Paths[0], []byte(log), 0o600); err != nil {
			t.Fatal(err)
		}
		shown := map[*audit.Chain][]audit.Entry{}
		report, err := source.Verify(func(c *audit.Chain, e *audit.Entry) error {
			shown[c] = append(shown[c], *e)
			return nil
		})
		if err == nil {
			err = report.Err()
		}
		if log == genuine && (err != nil || report.Chains[0].Sealed != uint64(len(want))) {
			t.Fatalf("the genuine log is not found sealed: %v", err)
		} else if err != nil {
			return
		}
		for _, c := range report.Chains {
			sealed, later := shown[c][:min(int(c.Sealed), len(shown[c]))], shown[c][min(int(c.Sealed), len(shown[c])):]
			later = slices.DeleteFunc(later, func(e audit.Entry) bool { return e.Kind == audit.KindSeal })
			if c.Sealed > 0 && (c.Name != auditChain || !reflect.DeepEqual(sealed, want[:c.Sealed])) || c.Unsealed != len(later) {
				t.Fatalf("%d entries are found sealed, and %d unsealed, in\n%s", c.Sealed, c.Unsealed, log)
			}
		}
	})
}

func FuzzUpstreamContext(f *testing.F) {
	key, encode := upstreamctx.Key{1}, base64.RawURLEncoding.EncodeToString
	payload := encode([]byte(`{"id":"1","signed_headers":["accept","x-a"],"subject":"alice"}`))
	mac := hmac.New(sm3.New, key[:])
	mac.Write([]byte("QIFENG-CONTEXT-v1\n" + payload + "\nPOST\n/mcp?a\naccept:*/*\nx-a:1\n"))
	genuine := "v1." + payload + "." + encode(mac.Sum(nil))
	f.Add("POST", "/mcp?a", "Qifeng-Context:"+genuine+"\nAccept:*/*\nX-A:1\nX-B:2", "alice")
	f.Add("POST", "/mcp", "Qifeng-Context:"+genuine+"\nAccept:*/*\nX-A:1\nx-a:2", "张三\",\"app\":\"\n")
	signers := []*upstreamctx.Signer{upstreamctx.NewSigner(upstreamctx.Key{2}), upstreamctx.NewSigner(key)}
	f.Fuzz(func(t *testing.T, method, target, lines, subject string) {
		if strings.ContainsAny(method+target, "\r\n") || strings.Contains(lines, "\r") { // which HTTP cannot carry
			return
		}
		header := http.Header{}
		for name, values := range headerOf(lines) {
			header[http.CanonicalHeaderKey(name)] = append(header.Values(name), values...)
		}
		is := func(name, value string) bool { return slices.Equal(header[name], []string{value}) }
		want := method == "POST" && target == "/mcp?a" && is(upstreamctx.Header, genuine) && is("Accept", "*/*") && is("X-A", "1")
		if got, err := upstreamctx.Open(method, target, header, signers); want != (err == nil) || want && got.Subject != "alice" {
			t.Fatalf("genuine: %t, but got %+v, %v", want, got, err)
		}

		caller := &identity.Caller{Principal: identity.Principal{App: "app", Subject: subject}}
		header.Set(upstreamctx.Header, signers[1].Sign(upstreamctx.Request{Method: method, Target: target, Caller: caller}))
		if got, err := upstreamctx.Open(method, target, header, signers); len(subject) < 1<<10 && (err != nil || got.App != "app" || utf8.ValidString(subject) && got.Subject != subject) {
			t.Fatalf("a context for %q opens as %+v, %v", subject, got, err)
		}
	})
}
