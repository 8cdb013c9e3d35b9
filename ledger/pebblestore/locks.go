package pebblestore

import "sync"

// A lockTable has a lock for each key in use. Pebble shows a write before it is
// synced, so readers take the lock too.
type lockTable struct {
	mu    sync.Mutex
	locks map[string]*keyLock
}

type keyLock struct {
	sync.Mutex
	table *lockTable
	key   string
	users int // guarded by the table

	lease *lease // of a log; it keeps the lock in the table
}

func (t *lockTable) lock(key string) *keyLock {
	t.mu.Lock()
	l := t.locks[key]
	if l == nil {
		l = &keyLock{table: t, key: key}
		t.locks[key] = l
	}
	l.users++
	t.mu.Unlock()
	l.Lock()
	return l
}

func (l *keyLock) release() {
	defer l.Unlock()
	l.table.mu.Lock()
	defer l.table.mu.Unlock()
	if l.users--; l.users == 0 && l.lease == nil {
		delete(l.table.locks, l.key)
	}
}
