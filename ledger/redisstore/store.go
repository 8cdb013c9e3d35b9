// Package redisstore keeps the ledger in Redis or Valkey, for several gateways:
// on one server, behind Sentinel, or in a cluster.
package redisstore

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"

	"github.com/qifeng-gateway/qifeng/ledger"
)

// Options configure a store. Only Addresses is required.
type Options struct {
	// Addresses are the server, some nodes of the cluster, or the sentinels.
	Addresses []string
	// SentinelMaster, if set, is the name under which the sentinels know the primary.
	SentinelMaster     string
	Account, Sentinels Account
	TLS                *tls.Config
	// Prefix starts every key. It is "qifeng" by default.
	Prefix string
	// Timeout bounds each call. It is 2 s by default.
	Timeout time.Duration

	// WaitForReplicas is how many replicas must confirm each write. Any more are
	// waited for while they are connected. For a failover to lose nothing, count
	// all of a primary's.
	WaitForReplicas int
	// VouchForFsync says that appendfsync is "always" and no-appendfsync-on-rewrite is
	// "no", on servers that refuse CONFIG GET. What a server does show always counts.
	VouchForFsync bool
	// AllowUnsafe tolerates settings under which Redis can lose a confirmed
	// write. Every restart and failover then counts as a loss.
	AllowUnsafe bool

	// Window is how far a request's timestamp may be from the clock, and is the same
	// for all who share the keys. A store that is opened without one takes no nonces,
	// leaves them to the others, and ignores FirstStart.
	Window time.Duration
	// FirstStart vouches that no gateway has ever accepted a request. Without
	// it, missing data counts as lost.
	FirstStart bool
	// Logger defaults to slog's.
	Logger *slog.Logger
}

// An Account is an ACL user, or with no Username, the default one.
type Account struct {
	Username, Password string
}

// upkeepInterval is how soon changed settings, and a loss in an unused shard, are noticed.
const upkeepInterval = 2 * time.Second

// Each write that waits for replicas holds one of these.
const dedicatedConns = 128

type store struct {
	options  Options
	client   rueidis.Client
	turns    chan struct{} // for dedicated connections
	lanes    [logShards]lane
	finding  atomic.Pointer[finding]
	reported atomic.Int64 // the latest horizon that was logged as a loss
	surplus  atomic.Bool  // some server has more replicas than WaitForReplicas
	watching atomic.Bool  // so the logs that it reads are to announce their changes

	open   context.Context // until Close
	stop   context.CancelFunc
	keeper sync.WaitGroup
}

// Open connects, and refuses servers that could lose a write. docs/operators/ledger.md lists
// the settings that they need, and the account's rights.
func Open(options Options) (ledger.Store, error) {
	if options.Window < 0 || options.Timeout < 0 || options.WaitForReplicas < 0 {
		return nil, errors.New("none of Window, Timeout and WaitForReplicas may be negative")
	}
	options.Prefix, options.Timeout = cmp.Or(options.Prefix, "qifeng"), cmp.Or(options.Timeout, 2*time.Second)
	options.Logger = cmp.Or(options.Logger, slog.Default())
	client, err := rueidis.NewClient(clientOption(options))
	if err != nil {
		return nil, fmt.Errorf("connecting to Redis: %w", err)
	}
	ctx, stop := context.WithCancel(context.Background())
	s := &store{options: options, client: client, turns: make(chan struct{}, dedicatedConns), open: ctx, stop: stop}
	s.finding.Store(unaudited)
	if err := s.upkeep(ctx, options.FirstStart); err != nil {
		return nil, errors.Join(fmt.Errorf("checking Redis: %w", err), s.Close())
	}
	s.keeper.Go(func() { s.keepUp(ctx) })
	return s, nil
}

func clientOption(options Options) rueidis.ClientOption {
	dialer := net.Dialer{Timeout: options.Timeout}
	return rueidis.ClientOption{
		InitAddress: slices.Clone(options.Addresses),
		Username:    options.Account.Username,
		Password:    options.Account.Password,
		TLSConfig:   options.TLS,
		Dialer:      dialer,
		Sentinel: rueidis.SentinelOption{
			MasterSet: options.SentinelMaster, Username: options.Sentinels.Username, Password: options.Sentinels.Password,
			TLSConfig: options.TLS, Dialer: dialer, TopologyRefreshInterval: upkeepInterval,
		},
		ClusterOption:       rueidis.ClusterOption{ShardsRefreshInterval: upkeepInterval},
		ConnWriteTimeout:    options.Timeout,
		DisableRetry:        true, // a second try would meet its own nonce
		DisableCache:        true,
		BlockingPoolSize:    dedicatedConns,
		PipelineMultiplex:   2, // four connections, as Redis reads only 16 KiB from each between syncs
		RingScaleEachConn:   8,
		ReadBufferEachConn:  16 << 10,
		WriteBufferEachConn: 16 << 10,
	}
}

// Close makes later calls fail.
func (s *store) Close() error {
	s.stop()
	s.keeper.Wait()
	s.client.Close()
	return nil
}

func (s *store) keepUp(ctx context.Context) {
	for failing := false; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(upkeepInterval):
		}
		err := s.upkeep(ctx, false)
		if err != nil && !failing && ctx.Err() == nil {
			s.options.Logger.Error("Redis is failing", "error", err)
		}
		failing = err != nil
	}
}

func (s *store) upkeep(ctx context.Context, firstStart bool) error {
	s.audit(ctx)
	found := s.finding.Load()
	err := s.sweep(ctx, time.Now(), firstStart) // also while unsafe, to mark the shards so
	if err == nil && found.trust == recovered {
		s.finding.CompareAndSwap(found, &finding{trust: safe})
	}
	return errors.Join(s.tolerate(found), err)
}
