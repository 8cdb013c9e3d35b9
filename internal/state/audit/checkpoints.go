package audit

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/qifeng-gateway/qifeng/envelope"
)

// readCheckpoints takes them from a file of nothing else, or from an earlier
// export. It is lenient about the text, which may have come by mail.
func (v *verifier) readCheckpoints(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	lines := bufio.NewScanner(transform.NewReader(file, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, maxLine)
	complete := false
	for n := 1; lines.Scan(); n++ {
		line := bytes.Trim(lines.Bytes(), " \t\r\ufeff")
		if len(line) == 0 {
			continue
		}
		complete = false
		if _, _, isEntry := splitEntry(line); isEntry {
			continue
		}
		m, err := parseMark(line)
		if err == nil && m.seal != nil {
			_, err = v.keys.CheckSeal(m.seal, m.leaf())
			at := place{m.chain, m.seq}
			v.checkpoints[at], complete = append(v.checkpoints[at], m.hash), true
		}
		if err != nil {
			return fmt.Errorf("line %d is not what \"qifeng audit export\" wrote under these keys: %w", n, err)
		}
	}
	if lines.Err() == nil && !complete {
		return errors.New("it does not end in a checkpoint, as \"qifeng audit export\" writes them")
	}
	return lines.Err()
}

func (v *verifier) meet(p position) {
	at := place{p.chain, p.seq}
	if slices.ContainsFunc(v.checkpoints[at], func(hash envelope.Digest) bool { return hash != p.hash }) {
		v.problem("entry %d is not the one in the checkpoint: the chain was cut and continued, or rewritten", p.seq)
	}
	delete(v.checkpoints, at)
	if hash, noted := v.heads[at]; noted && hash != p.hash.String() {
		v.problem("entry %d is not the one that the ledger noted: the chain was cut and continued, or rewritten", p.seq)
	}
}

func (v *verifier) checkUnmet() {
	byPlace := func(a, b place) int { return cmp.Or(cmp.Compare(a.chain, b.chain), cmp.Compare(a.seq, b.seq)) }
	for _, at := range slices.SortedFunc(maps.Keys(v.checkpoints), byPlace) {
		switch c := v.chains[at.chain]; {
		case c == nil:
			v.problem("chain %s is in the checkpoint, with %d entries, and is missing", at.chain, at.seq)
		case at.seq < c.First:
			c.Notes = append(c.Notes, fmt.Sprintf("the checkpoint at entry %d is older than what is kept, and proves nothing", at.seq))
		case at.seq > c.Last:
			v.problem("chain %s was cut: it ends at entry %d, and the checkpoint is at %d", c.Name, c.Last, at.seq)
		default:
			v.problem("entry %d of chain %s is in the checkpoint, and is missing", at.seq, c.Name)
		}
	}
}
