package evidence

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/emmansun/gmsm/sm3"
)

func TestLinesAreLinkedAsThePageSays(t *testing.T) {
	var batch [][]byte
	for _, size := range []int{20, 1023, 1024, 1025, 2048, 40_000} {
		batch = append(batch, upToTail(fmt.Appendf(nil, `{"a":"%0*d"}`, size-len(`{"a":"","prev":"`), size)))
	}
	var file bytes.Buffer
	prev := strings.Repeat("0", 64)
	l := linker{last: []byte(prev)}
	succeed(t, l.link(&file, batch[:1]))
	succeed(t, l.link(&file, batch[1:]))
	for range batch {
		line, _ := file.ReadBytes('\n')
		if line = bytes.TrimSpace(line); !bytes.HasSuffix(line, []byte(`","prev":"`+prev+`"}`)) {
			t.Fatalf("a line of %d bytes does not end in %s", len(line), prev)
		}
		outer := sm3.New()
		for at, end := 0, len(line)-66; at < end; at += 1024 {
			piece := sm3.Sum(line[at:min(at+1024, end)])
			outer.Write(piece[:])
		}
		outer.Write(line[len(line)-66:])
		if prev = fmt.Sprintf("%x", outer.Sum(nil)); hashLine(line) != prev {
			t.Errorf("a line of %d bytes is read with another hash", len(line))
		}
	}
}
