package audit

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/envelope"
)

// maxProblems is how many are named. One edit can break every later seal.
const maxProblems = 20

// A Source is a log to be read. Reading takes no lock, so a gateway may be writing.
type Source struct {
	// Paths are audit folders, chains' folders, segments or exports.
	Paths []string
	Keys  *envelope.Keyring
	// Checkpoints are files of positions that the log must contain.
	Checkpoints []string
	// Heads are the ledger's, from before the log is read. The log must contain them too.
	Heads []Head
}

// A Report says what a log proves.
type Report struct {
	Chains []*Chain
	// Elsewhere are the Heads of chains that belong in other folders.
	Elsewhere []Head
	// Problems are the first signs that it is not as it was written, and More counts the rest.
	Problems []string
	More     int
}

// Err returns the problems, if there are any.
func (r *Report) Err() error {
	if len(r.Problems) == 0 {
		return nil
	}
	text := "the audit log is not as it was written:\n  " + strings.Join(r.Problems, "\n  ")
	if r.More > 0 {
		text += fmt.Sprintf("\n  and %d more", r.More)
	}
	return errors.New(text)
}

// A verifier reads on after a problem, so that all that is left can be searched.
type verifier struct {
	Report
	keys   *envelope.Keyring
	visit  func(*Chain, *Entry) error
	chains map[string]*Chain
	// checkpoints are those that no entry has met yet.
	checkpoints map[place][]envelope.Digest
	heads       map[place]string

	file  string
	line  int
	chain *Chain // that the line belongs to
}

// A place is a position without its hash.
type place struct {
	chain string
	seq   uint64
}

// Verify checks every link and seal, and shows each entry to visit unless that is
// nil. An error means that the log could not be read, and says nothing about it.
func (s Source) Verify(visit func(*Chain, *Entry) error) (*Report, error) {
	v := &verifier{keys: s.Keys, visit: visit, chains: map[string]*Chain{}, checkpoints: map[place][]envelope.Digest{}}
	v.heads = map[place]string{}
	for _, head := range s.Heads {
		v.heads[place{head.Chain, head.Seq}] = head.Hash
	}
	for _, path := range s.Checkpoints {
		if err := v.readCheckpoints(path); err != nil {
			return nil, fmt.Errorf("the checkpoint %s: %w", path, err)
		}
	}
	files, err := s.files()
	if err != nil {
		return nil, err
	}
	for _, path := range files {
		if err := v.readFile(path); err != nil {
			return nil, err
		}
	}
	v.file = ""
	for _, chain := range v.Chains {
		v.checkBeginning(chain)
	}
	v.checkUnmet()
	v.checkHeads(s)
	if len(v.Chains) == 0 && len(v.Problems) == 0 {
		return nil, fmt.Errorf("there is no audit log in %s", strings.Join(s.Paths, ", "))
	}
	return &v.Report, nil
}

// files lists each chain's segments in order.
func (s Source) files() (files []string, err error) {
	for _, path := range s.Paths {
		if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) && slices.ContainsFunc(s.Heads, func(h Head) bool { return h.belongsIn(path) }) {
			continue // which is a problem, and no slip
		} else if err != nil {
			return nil, err
		} else if !info.IsDir() {
			files = append(files, path)
			continue
		}
		chains, err := listed(path, chainName)
		if err != nil {
			return nil, err
		}
		for _, dir := range append(chains, path) {
			segments, err := listed(dir, segmentName)
			if err != nil {
				return nil, err
			}
			files = append(files, segments...)
		}
	}
	return files, nil
}

func (v *verifier) problem(format string, args ...any) {
	if len(v.Problems) == maxProblems {
		v.More++
		return
	}
	text := fmt.Sprintf(format, args...)
	if v.file != "" {
		text = fmt.Sprintf("%s:%d: %s", v.file, v.line, text)
	}
	v.Problems = append(v.Problems, text)
}

var errResaved = errors.New("it was saved with a byte-order mark or CRLF, and a log must be copied byte for byte")

func (v *verifier) readFile(path string) error {
	v.file, v.line, v.chain = path, 0, nil
	torn, err := eachLine(path, v.readLine)
	switch {
	case errors.Is(err, bufio.ErrTooLong):
		v.problem("the next line is over %d MiB", maxLine>>20)
	case errors.Is(err, errResaved), errors.Is(err, errVersion):
		return fmt.Errorf("%s: %w", path, err)
	case errors.Is(err, io.EOF):
	case err != nil:
		return err
	case v.chain == nil:
		v.problem("the file has no header")
	default:
		v.chain.Torn = torn
	}
	return nil
}

func (v *verifier) readLine(line []byte) error {
	v.line++
	if stated, hashed, isEntry := splitEntry(line); isEntry && v.chain != nil {
		var e Entry
		if json.Unmarshal(line, &e) != nil {
			e = Entry{Seq: v.chain.head.seq + 1} // its hash will tell
		}
		if v.checkEntry(&e, stated, hashed); v.visit == nil {
			return nil
		}
		return v.visit(v.chain, &e)
	}
	switch m, err := parseMark(line); {
	case err == nil && m.seal == nil:
		v.checkHeader(m.position)
	case err == nil && v.chain != nil && m.position == v.chain.head:
		v.checkSeal(m.seq, m.seal)
	case err == nil:
		v.problem("the checkpoint at entry %d of chain %s does not follow that entry", m.seq, m.chain)
	case v.line > 1:
		v.problem("%v", err)
	case errors.Is(err, errVersion):
		return err
	case bytes.HasSuffix(line, []byte("\r")), bytes.HasPrefix(line, []byte("\ufeff")), bytes.HasPrefix(line, []byte("\xff\xfe")):
		return errResaved
	default:
		v.problem("the file does not start with an audit log's header")
		return io.EOF
	}
	return nil
}
