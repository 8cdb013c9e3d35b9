package evidence

import (
	"slices"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/partner/rendition"
)

// BenchmarkKeepABurst keeps 200 progress notifications of 300 bytes under one seal.
func BenchmarkKeepABurst(b *testing.B) {
	event := `{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":1,"progress":12345,"message":"` + strings.Repeat("x", 190) + `"}}`
	request := sign("/mcp", nil)
	l := startLive(open(b, Options{}), request)
	var run []envelope.Link
	v := envelope.Verifier{Keys: trusted, Evidence: true, Witness: func(links []envelope.Link) error { run = links; return nil }}
	l.kept.form, l.reader = rendition.Form{Protocol: rendition.MCP}, v.Stream(&l.wire)
	succeed(b, l.send(slices.Repeat([]string{event}, 200)...))
	b.ReportAllocs()
	for b.Loop() {
		succeed(b, l.kept.Keep(run))
	}
}
