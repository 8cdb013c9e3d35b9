package bench

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/redis/rueidis"

	"github.com/qifeng-gateway/qifeng/internal/dev/child"
	"github.com/qifeng-gateway/qifeng/internal/dev/freeport"
	"github.com/qifeng-gateway/qifeng/internal/state/tasklog"
	"github.com/qifeng-gateway/qifeng/ledger"
	"github.com/qifeng-gateway/qifeng/ledger/pebblestore"
	"github.com/qifeng-gateway/qifeng/ledger/redisstore"
)

// A site is an empty store, to be opened either bare or as a ledger.
type site struct {
	openBare   func() (writerOf, error)
	openLedger func() (ledger.Store, error)
	server     *child.Process // or nil
	disconnect func() error   // closes what was opened last
}

type startStore func(ctx context.Context, dir string) (*site, error)

func findStore(name string) (startStore, error) {
	switch name {
	case "pebble":
		return startPebble, nil
	case "redis":
		_, err := child.Find("redis-server")
		return startRedis, err
	}
	return nil, fmt.Errorf("%s is not a known store", name)
}

func (s *site) close() (err error) {
	if s.disconnect != nil {
		err = s.disconnect()
	}
	if s.server != nil {
		err = errors.Join(err, s.server.Kill())
	}
	return err
}

// cpu is what this process and the server have used.
func (s *site) cpu() (time.Duration, error) {
	own, err := usageOf(os.Getpid())
	if err != nil || s.server == nil {
		return own.cpu, err
	}
	server, err := usageOf(s.server.PID())
	return own.cpu + server.cpu, err
}

func startPebble(_ context.Context, dir string) (*site, error) {
	s := new(site)
	s.openLedger = func() (ledger.Store, error) {
		return pebblestore.Open(dir, pebblestore.Options{})
	}
	s.openBare = func() (writerOf, error) {
		// As much memory as pebblestore has.
		db, err := pebble.Open(dir, &pebble.Options{MemTableSize: 16 << 20, CacheSize: 64 << 20, Logger: quiet{pebble.DefaultLogger}})
		if err != nil {
			return nil, err
		}
		s.disconnect = db.Close
		return func(_ context.Context, task tasklog.Task) (func() error, error) {
			key, seq := append([]byte(task.Name()), make([]byte, 8)...), uint64(0)
			return func() error {
				seq++
				binary.BigEndian.PutUint64(key[len(key)-8:], seq)
				return db.Set(key, storedEvent, pebble.Sync)
			}, nil
		}, nil
	}
	return s, nil
}

type quiet struct{ pebble.Logger }

func (quiet) Infof(string, ...any) {}

func startRedis(ctx context.Context, dir string) (*site, error) {
	port := freeport.Port()
	address := "127.0.0.1:" + port
	// A rewrite of the log would fork a process whose time is not counted, and which outlives the server.
	s := &site{server: &child.Process{Name: "redis", Logs: dir, Address: address, Args: []string{
		"redis-server", "--bind", "127.0.0.1", "--port", port, "--dir", dir, "--save", "",
		"--appendonly", "yes", "--appendfsync", "always", "--auto-aof-rewrite-percentage", "0",
	}}}
	if err := s.server.Start(ctx); err != nil {
		_ = s.close()
		return nil, err
	}
	s.openLedger = func() (ledger.Store, error) {
		return redisstore.Open(redisstore.Options{Addresses: []string{address}})
	}
	s.openBare = func() (writerOf, error) {
		// As many connections as redisstore has.
		client, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{address}, DisableCache: true, PipelineMultiplex: 2})
		if err != nil {
			return nil, err
		}
		s.disconnect = func() error { client.Close(); return nil }
		return func(_ context.Context, task tasklog.Task) (func() error, error) {
			key := task.Name()
			return func() error { // a context that can end would cost it time
				return client.Do(context.Background(), client.B().Xadd().Key(key).Id("*").FieldValue().FieldValue("e", rueidis.BinaryString(storedEvent)).Build()).Error()
			}, nil
		}, nil
	}
	return s, nil
}
