package audit

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/qifeng-gateway/qifeng/internal/files/durable"
)

var errDamaged = errors.New("damaged")

// claim continues the first chain that no other gateway holds, or else begins
// one. It returns the start entry, which declares what it found.
func (l *Log) claim() (*Entry, error) {
	start := &Entry{Kind: KindStart, Gateway: l.options.Gateway}
	if err := os.MkdirAll(l.options.Dir, 0o700); err != nil {
		return nil, err
	}
	chains, err := listed(l.options.Dir, chainName)
	if err != nil {
		return nil, err
	}
	for _, dir := range chains {
		if held, err := l.hold(dir); err != nil {
			return nil, err
		} else if !held {
			continue
		}
		resumed, err := l.resume()
		if resumed {
			start.Torn = l.segments.reach - l.segments.size
			return start, nil
		}
		_ = l.lock.Unlock()
		if errors.Is(err, errDamaged) { // it is evidence, and is left as it is
			l.log.Error("ALERT: an audit chain is damaged, and is not continued; run qifeng audit verify", "alert", true, "error", err)
			start.Damaged = append(start.Damaged, filepath.Base(dir))
		} else if err != nil {
			return nil, err
		}
	}
	return start, l.beginChain()
}

func (l *Log) hold(dir string) (bool, error) {
	l.segments.dir, l.lock = dir, flock.New(filepath.Join(dir, "lock"))
	return l.lock.TryLock()
}

func (l *Log) beginChain() error {
	var random [8]byte
	_, _ = rand.Read(random[:]) // it never fails
	l.head = origin(hex.EncodeToString(random[:]))
	dir := filepath.Join(l.options.Dir, l.head.chain)
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	if err := errors.Join(durable.SyncDir(l.options.Dir), durable.SyncDir(filepath.Dir(l.options.Dir))); err != nil {
		return err
	}
	l.segments.dir, l.lock = dir, flock.New(filepath.Join(dir, "lock"))
	return l.lock.Lock() // another gateway lets go of a folder without segments at once
}

// resume checks the links of the last segment, if there is one, and opens it.
func (l *Log) resume() (bool, error) {
	if err := l.checkHead(l.segments.dir); err != nil {
		return false, err
	}
	paths, err := listed(l.segments.dir, segmentName)
	if err != nil || len(paths) == 0 {
		return false, err
	}
	path := paths[len(paths)-1]

	var size int64
	damaged := fmt.Errorf("%s is %w", path, errDamaged)
	_, err = eachLine(path, func(line []byte) error {
		if size == 0 {
			header, err := parseMark(line)
			if errors.Is(err, errVersion) {
				return fmt.Errorf("%s: %w", path, err)
			} else if err != nil || header.seal != nil || header.chain != filepath.Base(l.segments.dir) {
				return damaged
			}
			l.head = header.position
		} else {
			stated, hashed, ok := splitEntry(line)
			if l.head = l.head.next(hashed); !ok || stated != l.head.hash {
				return damaged
			}
		}
		size += int64(len(line)) + 1
		return nil
	})
	switch {
	case err != nil:
	case size == 0:
		err = damaged
	default: // a killed gateway may have left lines unsynced, and the next write may go to a new segment
		if err = l.segments.open(path, size); err == nil {
			err = l.segments.file.Sync()
		}
	}
	return err == nil, err
}
