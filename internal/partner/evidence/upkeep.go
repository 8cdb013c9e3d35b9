package evidence

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

const (
	lookEvery   = time.Second
	expireEvery = time.Hour
	// The disk is short of room below both of these.
	lowRoom, lowShare = 10 << 30, 10 // bytes, and percent
	measureEvery      = time.Minute
	warnEvery         = time.Hour
)

func (k *Keeper) upkeep() {
	looks, expiries, measures := time.Tick(lookEvery), time.Tick(expireEvery), time.Tick(measureEvery)
	for err := k.expire(); ; {
		if err != nil {
			k.log.Error("ALERT: the upkeep of evidence failed", "alert", true, "error", err)
		}
		select {
		case <-k.stop:
			return
		case <-looks:
			err = k.turn.hold(k.finishIfDue)
		case <-expiries:
			err = k.expire()
		case <-measures:
			err = nil
			k.warnIfShortOfRoom()
		}
	}
}

// roomOf is a variable for the sake of tests.
var roomOf = diskRoom

// warnIfShortOfRoom announces the full disk at which calls would fail. A disk that cannot be measured may still be written to.
func (k *Keeper) warnIfShortOfRoom() {
	free, total, err := roomOf(k.options.Dir)
	if err == nil && free < min(lowRoom, total/100*lowShare) && time.Since(k.warned) >= warnEvery {
		k.warned = time.Now()
		k.log.Error("ALERT: the disk for evidence is nearly full, and calls fail once it is; make room, or change evidence.dir or evidence.retention",
			"alert", true, "dir", k.options.Dir, "free_mib", free>>20)
	}
}

// spares reports whether a file is left to whoever wrote it.
func (k *Keeper) spares(path string) bool {
	if !k.options.SpareOthers {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return true
	}
	defer func() { _ = file.Close() }()
	var first *heading
	_ = eachEntry(file, func(e *entry, _ []byte) error {
		first = e.File
		return io.EOF // the rest says nothing of it
	})
	return first == nil || first.Retention > int64(k.options.Retention.Seconds())
}

// expire deletes the files that are past retention both by name and by their
// last change. A file is written on one day, and a copy may carry any date.
func (k *Keeper) expire() error {
	paths, err := Files(k.options.Dir)
	before := time.Now().Add(-k.options.Retention)
	for _, path := range paths {
		begun, badName := time.Parse(nameTime, filepath.Base(path)[:len(nameTime)])
		if badName != nil || !begun.Add(day).Before(before) || k.spares(path) {
			continue
		}
		info, failed := os.Stat(path)
		if failed == nil && info.ModTime().Before(before) {
			if failed = os.Remove(path); failed == nil {
				k.log.Info("deleted evidence that is past retention", "file", path)
			}
		}
		if !errors.Is(failed, fs.ErrNotExist) { // another adapter may have been first
			err = errors.Join(err, failed)
		}
	}
	return err
}
