package evidence

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

const (
	lookEvery   = time.Second
	expireEvery = time.Hour
)

func (k *Keeper) upkeep() {
	looks, expiries := time.Tick(lookEvery), time.Tick(expireEvery)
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
		}
	}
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
