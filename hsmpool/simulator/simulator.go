// Package simulator is a simulated HSM, because no installable module signs
// SM2. It protects nothing: the key is in this process's memory.
//
// Like a network HSM it has two parts. A shared library offers PKCS#11 and SDF
// to any program, and forwards each call to a server, which makes real SM2
// signatures at a set speed and fails on request. It needs Linux and a C compiler.
package simulator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	"github.com/emmansun/gmsm/sm2"
	"github.com/emmansun/gmsm/sm3"
)

// The names by which the one key is found.
const (
	TokenLabel = "simulated"
	KeyLabel   = "seal"
	KeyIndex   = 1
)

// Settings describe a device. Key and PIN are required.
type Settings struct {
	Key *sm2.PrivateKey
	PIN string
	// PINTries wrong PINs in a row lock the device. The default is 3.
	PINTries int

	// Latency is the time of one signature. TPS, if not zero, caps their rate.
	Latency time.Duration
	TPS     int
	// MaxSessions, if not zero, is shared by all clients.
	MaxSessions int

	// KeyType and Mechanisms are the PKCS#11 dialect, by default Sansec's.
	KeyType    uint
	Mechanisms []Mechanism
	// FieldWidth is SDF's: 32, or by default 64.
	FieldWidth int
}

// Stats are what a device has seen.
type Stats struct {
	// These count from the start.
	Signatures, Logins, WrongPINs int
	// Sessions and Calls are those open and in progress now.
	Sessions, Calls int
	// FinalisedUnderCall counts clients that let go while a call of theirs was in progress.
	FinalisedUnderCall int
}

// A Device is a running simulated HSM.
type Device struct {
	settings Settings
	dir      string
	listener net.Listener
	running  context.Context
	stop     context.CancelFunc
	serving  sync.WaitGroup

	mu        sync.Mutex
	thawed    sync.Cond
	clients   map[uint64]*client
	faults    map[Fault]bool
	slot      uint64
	lastID    uint64
	wrongPINs int // in a row
	nextStart time.Time
	stats     Stats
}

// LibraryName is the library's file in a device's folder.
const LibraryName = "libqifeng-simulated.so"

// socketOf returns the Unix address of the device in dir. It is an abstract one,
// which no long path overflows and no killed server leaves behind.
func socketOf(dir string) (string, error) {
	if runtime.GOOS != "linux" {
		return "", errors.New("the simulated device needs Linux")
	}
	dir, err := filepath.Abs(dir)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	return fmt.Sprintf("@qifeng-simulated-%x", sm3.Sum([]byte(dir))), err
}

// Start builds the library in dir, and serves it until Close.
func Start(dir string, settings Settings) (*Device, error) {
	settings.PINTries = cmp.Or(settings.PINTries, 3)
	settings.KeyType = cmp.Or(settings.KeyType, 0x80000004)
	settings.FieldWidth = cmp.Or(settings.FieldWidth, 64)
	if settings.Mechanisms == nil {
		settings.Mechanisms = sansecMechanisms
	}
	if settings.Key == nil || settings.PIN == "" || settings.FieldWidth != 32 && settings.FieldWidth != 64 ||
		min(settings.PINTries, settings.TPS, settings.MaxSessions) < 0 || settings.Latency < 0 {
		return nil, errors.New("a simulated device needs a key, a PIN, a field width of 32 or 64, and no negative setting")
	}
	for _, m := range settings.Mechanisms {
		if err := m.check(); err != nil {
			return nil, err
		}
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	d := &Device{settings: settings, dir: dir, clients: map[uint64]*client{}, faults: map[Fault]bool{}}
	d.thawed.L, d.lastID = &d.mu, uint64(time.Now().UnixNano()) // no ID of an earlier server comes again
	socket, err := socketOf(dir)
	if err != nil {
		return nil, err
	}
	if err := build(dir, socket, settings.FieldWidth); err != nil {
		return nil, err
	}
	if d.listener, err = net.Listen("unix", socket); err != nil {
		return nil, fmt.Errorf("a simulated device seems to be running in %s already: %w", dir, err)
	}
	d.running, d.stop = context.WithCancel(context.Background())
	d.serving.Go(d.accept)
	return d, nil
}

// Library returns the path to give a driver, or any PKCS#11 or SDF program.
func (d *Device) Library() string { return filepath.Join(d.dir, LibraryName) }

// Stats returns the counts so far.
func (d *Device) Stats() Stats {
	d.mu.Lock()
	defer d.mu.Unlock()
	stats := d.stats
	stats.Sessions = d.sessionCount()
	return stats
}

// Close cuts every client off, as a power cut would. It may be called again.
func (d *Device) Close() {
	d.stop()
	_ = d.listener.Close()
	d.mu.Lock()
	d.thawed.Broadcast()
	d.mu.Unlock()
	d.serving.Wait()
}
