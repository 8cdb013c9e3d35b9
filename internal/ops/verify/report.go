package verify

import (
	_ "embed"
	"fmt"
	"html/template"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/partner/evidence"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

// An exported file verifies only if it can be written again to the byte. So the page
// is part of the format, and another wording needs another format beside this one.
//
//go:embed report1.html
var reportSource string

var reportPage = template.Must(template.New("").Funcs(template.FuncMap{"legible": legible}).Parse(reportSource))

// A report is what the page says of a checked exchange.
type report struct {
	*evidence.Result
	Claim   *evidence.Claim
	Matches []evidence.Match
	// Kept is the content that the evidence has in the clear.
	Kept      []byte
	Disclosed bool

	BankKeys []string
	// SealedAt and ChainHash are those of the last seal.
	SealedAt, ChainHash string
}

func (r *report) Standing() string { return string(standingOf(r.Result)) }

func (r *report) see(run []envelope.Link) error {
	r.Claim.See(run)
	if last := run[len(run)-1]; last.Verified {
		millis, _ := strconv.ParseInt(string(jsonscan.Get(last.Seal, "signed_at")), 10, 64)
		r.SealedAt, r.ChainHash = time.UnixMilli(millis).UTC().Format(time.RFC3339), last.ChainHash.String()
		if key := string(jsonscan.Text(jsonscan.Get(last.Seal, "key_id"))); !slices.Contains(r.BankKeys, key) {
			r.BankKeys = append(r.BankKeys, key)
		}
	}
	return nil
}

// legible spells out bytes that are not text, and characters that would hide or reorder others.
func legible(text []byte) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&out, `\x%02x`, text[0])
		case r == '\r' && len(text) > 1 && text[1] == '\n':
		case r < ' ' && r != '\n' && r != '\t', 0x7f <= r && r <= 0x9f, r == 0x61c, 0x200b <= r && r <= 0x200f, 0x2028 <= r && r <= 0x202e, 0x2060 <= r && r <= 0x2069, r == 0xfeff:
			fmt.Fprintf(&out, `\u%04x`, r)
		default:
			out.WriteRune(r)
		}
		text = text[size:]
	}
	return out.String()
}
