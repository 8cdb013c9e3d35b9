package audit

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/files/durable"
)

const defaultSegmentSize = 64 << 20

// A segment is named for its first entry.
var segmentName = regexp.MustCompile(`^[0-9]{16}\.jsonl$`)

func segmentFor(first uint64) string { return fmt.Sprintf("%016d.jsonl", first) }

// listed returns the paths in a folder whose names match, in order.
func listed(dir string, name *regexp.Regexp) (paths []string, err error) {
	all, err := os.ReadDir(dir)
	for _, one := range all {
		if name.MatchString(one.Name()) {
			paths = append(paths, filepath.Join(dir, one.Name()))
		}
	}
	return paths, err
}

// A file is an *os.File, except where a test makes it fail.
type file interface {
	io.WriterAt
	io.Closer
	Truncate(size int64) error
	Sync() error
}

// segments writes one chain's folder. One goroutine may use it.
type segments struct {
	dir     string
	maxSize int64
	wrap    func(file) file
	log     *slog.Logger

	file     file // the last segment, or nil
	path     string
	identity fs.FileInfo
	day      time.Time // of its last change
	// Up to size it is durable. From there to reach, it may hold a failed or torn write.
	size, reach int64
}

// append makes lines durable. After an error any part of them may have been
// written, so the next call must start with the same lines. They then land on
// the same bytes, and are synced anew, whatever the kernel made of the failure.
func (s *segments) append(after position, lines []byte) error {
	intact, err := s.intact()
	if err != nil {
		return err
	}
	due := s.size >= s.maxSize || !s.day.Equal(dayOf(time.Now()))
	if previous := s.path; !intact || due && s.size == s.reach {
		if err := s.begin(after); err != nil {
			return err
		}
		if !intact && previous != "" {
			s.log.Error("ALERT: something else changed or removed the audit log's open segment", "alert", true, "file", previous)
		}
	}
	end := s.size + int64(len(lines))
	s.reach = max(s.reach, end)
	if _, err = s.file.WriteAt(lines, s.size); err == nil && s.reach > end {
		err = s.file.Truncate(end)
	}
	if err == nil {
		err = s.file.Sync()
	}
	if err == nil {
		s.size, s.reach = end, end
	}
	return err
}

func dayOf(t time.Time) time.Time { return t.Truncate(24 * time.Hour) }

// intact reports whether the path still leads to the file as we left it.
// Writing to one that was deleted would succeed, and keep nothing.
func (s *segments) intact() (bool, error) {
	if s.file == nil {
		return false, nil
	}
	now, err := os.Stat(s.path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil && os.SameFile(now, s.identity) && s.size <= now.Size() && now.Size() <= s.reach, err
}

// begin starts a segment, which has its name only once it has its header. A missing
// folder is not made again, as the volume may be gone.
func (s *segments) begin(after position) error {
	path, header := filepath.Join(s.dir, segmentFor(after.seq+1)), mark{position: after}.line()
	if err := durable.Replace(path, 0o600, durable.Bytes(header)); err != nil {
		return err
	}
	return s.open(path, int64(len(header)))
}

// open continues a segment after its first size bytes.
func (s *segments) open(path string, size int64) error {
	opened, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	info, err := opened.Stat()
	if err != nil {
		return errors.Join(err, opened.Close())
	}
	s.close()
	s.file, s.path, s.identity, s.day, s.size, s.reach = opened, path, info, dayOf(info.ModTime()), size, info.Size()
	if s.wrap != nil {
		s.file = s.wrap(opened)
	}
	return nil
}

func (s *segments) close() {
	if s.file != nil {
		_ = s.file.Close() // all that counts has been synced
	}
}
