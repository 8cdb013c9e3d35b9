package cards

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// The file is as format 1 wrote it, and is never made again.
func TestPinsOfFormat1StayReadable(t *testing.T) {
	pins := testkit.Must(Read("testdata/pins-1.json"))
	for path, text := range map[string]string{
		publicPath("/a2a/"):         `{"name":"<贷款>","capabilities":{"extendedAgentCard":true}}`,
		ExtendedPath("/a2a/", "华东"): `{"name":"贷款","limit":6222020000000000001}`,
	} {
		if Digest(pins[path]) != Digest(testkit.Must(a2a.ReadCard([]byte(text)))) {
			t.Errorf("%s is %v", path, pins[path])
		}
	}
}

func TestOtherFilesAreRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "card.json")
	for text, says := range map[string]string{
		`{"cards":[],"qifeng_card_pins":2}`:       "has format 2",
		`{"name":"a card itself"}`:                "not a file of pinned cards",
		`{"qifeng_card_pins":1,"cards":{"/a":1}}`: `under "/a"`,
		`{"qifeng_card_pins":1,`:                  "unexpected end",
	} {
		_ = os.WriteFile(path, []byte(text), 0o600)
		if _, err := Read(path); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want %s", err, says)
		}
	}
}
