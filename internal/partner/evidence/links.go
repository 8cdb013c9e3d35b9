package evidence

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// maxAfter is how many earlier files a file names. Each is so named several times, also when adapters share a folder.
const maxAfter = 16

// A heading is a file's first line. It and the lines' links show what has been taken out.
type heading struct {
	Name string `json:"name"`
	// After names the latest files that the folder had.
	After []string `json:"after,omitempty"`
	// Retention is in seconds.
	Retention int64 `json:"retention"`
}

// expiry is when retention may take the file of this name.
func (h *heading) expiry(name string) time.Time {
	begun, _ := time.Parse(nameTime, name[:min(len(name), len(nameTime))])
	return begun.Add(time.Duration(h.Retention) * time.Second)
}

// headingOf leaves out empty files, which their adapters may yet remove.
func headingOf(path string, retention time.Duration) ([]byte, error) {
	h := &heading{Name: filepath.Base(path), Retention: int64(retention.Seconds())}
	others, err := Files(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	for _, other := range slices.Backward(others) {
		if len(h.After) == maxAfter {
			break
		} else if info, err := os.Stat(other); err == nil && info.Size() > 0 {
			h.After = append(h.After, filepath.Base(other))
		}
	}
	return encode(entry{File: h})
}

// A Checkpoint has how far each file had come. Kept elsewhere, it also shows a cut or a rewriting.
type Checkpoint struct {
	Format int             `json:"qifeng_evidence_checkpoint"`
	Files  map[string]Mark `json:"files"`
}

// A Mark is the hash of a file's last line, and when retention may take the file.
type Mark struct {
	Hash    string    `json:"hash"`
	Expires time.Time `json:"expires"`
}

const checkpointFormat = 1

// Links follow what ties lines and files together. The zero value is ready.
type Links struct {
	// Unlinked counts the lines of format 1, which has no links.
	Unlinked int

	reached  map[string]Mark      // by file
	named    map[string]time.Time // the files that others name, and their expiry
	expected map[string]Mark      // by file, until met
	file     *heading             // of the open file, or nil
	last     string
}

// Expect requires that the files still have all that they had at a checkpoint.
func (l *Links) Expect(c Checkpoint) error {
	if c.Format != checkpointFormat {
		return fmt.Errorf("it is not a checkpoint of evidence in format %d", checkpointFormat)
	}
	l.expected = maps.Clone(c.Files)
	return nil
}

// Checkpoint returns how far the files have been read.
func (l *Links) Checkpoint() Checkpoint { return Checkpoint{checkpointFormat, l.reached} }

var errBrokenLink = fmt.Errorf("%w: the line does not follow the one before it, so lines were removed, added or changed", ErrDamaged)

// follow goes on from each line as it is, so that one edit is one error.
func (l *Links) follow(e *entry, line []byte) (err error) {
	switch {
	case e.Version == unlinkedVersion:
		l.Unlinked++
		return nil
	case e.File != nil:
		l.begin(e.File)
	case l.file == nil:
		return errBrokenLink
	case e.Prev != l.last:
		err = errBrokenLink
	}
	name := l.file.Name
	l.last = hashLine(line)
	l.reached[name] = Mark{l.last, l.file.expiry(name)}
	if l.expected[name].Hash == l.last {
		delete(l.expected, name)
	}
	if e.Closed {
		l.file = nil
	}
	return err
}

func (l *Links) begin(h *heading) {
	if l.file = h; l.reached == nil {
		l.reached, l.named = map[string]Mark{}, map[string]time.Time{}
	}
	for _, name := range h.After {
		l.named[name] = h.expiry(name)
	}
}

// Absent returns, in order, the files that others name, that were not read, and that
// retention has not taken. A file of format 1 has no name in it, so the caller names those.
func (l *Links) Absent(unlinked []string) (names []string) {
	for name, expires := range l.named {
		if _, read := l.reached[name]; !read && !slices.Contains(unlinked, name) && expires.After(time.Now()) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// Unmet returns, in order, the files that lack what the checkpoint has of them.
func (l *Links) Unmet() (names []string) {
	for name, mark := range l.expected {
		if _, read := l.reached[name]; read || mark.Expires.After(time.Now()) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
