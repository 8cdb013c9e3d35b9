package evidence

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

const (
	syncEvery   = time.Second
	expireEvery = time.Hour
)

func (k *Keeper) upkeep() {
	syncs, expiries := time.Tick(syncEvery), time.Tick(expireEvery)
	for err := k.expire(); ; {
		if err != nil {
			k.log.Error("ALERT: the upkeep of evidence failed", "alert", true, "error", err)
		}
		select {
		case <-k.stop:
			return
		case <-syncs:
			err = k.sync()
		case <-expiries:
			err = k.expire()
		}
	}
}

// sync waits for the disk out of turn, so that writers do not.
func (k *Keeper) sync() error {
	var due *file
	err := k.inTurn(func() error {
		err := k.finishIfDue()
		if k.file != nil && k.file.unsynced {
			due, k.file.unsynced = k.file, false
		}
		return err
	})
	if due == nil {
		return err
	}
	if err = due.Sync(); err == nil || errors.Is(err, os.ErrClosed) { // whoever closed it synced it
		return nil
	}
	return errors.Join(err, k.inTurn(func() error {
		if k.file == due {
			k.abandon()
		}
		return nil
	}))
}

// expire deletes the files that are past retention both by name and by their
// last change. A file is written on one day, and a copy may carry any date.
func (k *Keeper) expire() error {
	paths, err := Files(k.options.Dir)
	before := time.Now().Add(-k.options.Retention)
	for _, path := range paths {
		begun, badName := time.Parse(nameTime, filepath.Base(path)[:len(nameTime)])
		if badName != nil || !begun.Add(day).Before(before) {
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
