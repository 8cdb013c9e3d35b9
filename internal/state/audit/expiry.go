package audit

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/files/durable"
)

// announceExpiry finds the segments that are past retention, and says so in the
// chain. A segment is as old as the entry that follows it.
func (l *Log) announceExpiry() error {
	u, now := &l.upkeep, time.Now()
	if l.options.Retention == 0 || u.doomed != nil || now.Before(u.nextExpiry) {
		return nil
	}
	u.nextExpiry = now.Add(min(time.Hour, l.options.Retention))
	paths, err := listed(l.segments.dir, segmentName)
	if err != nil {
		return err
	}
	expiry, old := Entry{Kind: KindExpiry, Before: now.Add(-l.options.Retention).UTC().Truncate(time.Millisecond)}, 0
	for ; old+1 < len(paths); old++ {
		following, err := firstEntry(paths[old+1])
		if err != nil {
			return err
		}
		if following == nil || !following.Time.Before(expiry.Before) {
			break
		}
		expiry.Through = following.Seq - 1
	}
	if old > 0 {
		if u.announced, _ = l.note(&expiry); u.announced != 0 {
			u.doomed = paths[:old]
		}
	}
	return nil
}

// expire deletes only under a seal, which tells it from tampering. It goes from
// the oldest on, so that a crash leaves no hole.
func (l *Log) expire() error {
	u := &l.upkeep
	if u.sealed < u.announced {
		return nil
	}
	doomed := u.doomed
	u.doomed = nil
	for _, path := range doomed {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err := durable.SyncDir(l.segments.dir); err != nil {
			return err
		}
	}
	return nil
}

// firstEntry returns nil for a segment that has none yet.
func firstEntry(path string) (first *Entry, err error) {
	_, err = eachLine(path, func(line []byte) error {
		if _, _, isEntry := splitEntry(line); !isEntry {
			return nil
		}
		if err := json.Unmarshal(line, &first); err != nil {
			return fmt.Errorf("%s is %w", path, errDamaged)
		}
		return io.EOF
	})
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return first, err
}
