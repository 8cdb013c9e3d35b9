// Package payments lets an agent draft a payment that only people can approve, and sees it through the bank's core.
// What may happen to a draft is in rules.go. docs/operators/payments.md is the guide.
package payments

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-webauthn/webauthn/webauthn"
	"golang.org/x/sync/errgroup"

	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/live"
	"github.com/qifeng-gateway/qifeng/internal/live/backends"
	"github.com/qifeng-gateway/qifeng/internal/protocol/upstreamctx"
	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/proxy/behind"
	"github.com/qifeng-gateway/qifeng/services/internal/database"
	"github.com/qifeng-gateway/qifeng/services/internal/vouch"
)

// A Service is one process of any number on a database.
type Service struct {
	Records
	// Withdrawn, if set, says whether a consent has been. A draft can outlast that news in the list of revocations.
	Withdrawn func(ctx context.Context, consent string) (bool, error)

	log     *slog.Logger
	current atomic.Pointer[snapshot]
	census  atomic.Pointer[census]
	// auditing keeps the jobs from crowding others out of the ledger's one inbox.
	auditing sync.Mutex
}

// A snapshot is the service under one config.
type snapshot struct {
	*config.Payments
	tools    http.Handler
	signer   *backends.Signer
	core     coreClient
	webhook  *http.Transport
	provider *provider
	passkeys *webauthn.WebAuthn
}

// New returns a Service that needs Configure before it serves or runs.
func New(records Records, log *slog.Logger) *Service { return &Service{Records: records, log: log} }

// Configure opens a config's key. It returns what puts the config in force, and what to call if that is not to be.
func (s *Service) Configure(cfg *config.Gateway) (apply, abandon func(), err error) {
	settings, before := cfg.Services.Payments, s.current.Load()
	next := &snapshot{
		Payments: settings, provider: newProvider(settings.Approval), webhook: vouch.Transport(settings.Approval.WebhookTLS, 4),
		core: coreClient{settings.Core, vouch.Transport(settings.Core.TLS, concurrency), upstreamctx.NewSigner(cfg.Voucher(settings.Core.URL.Host))},
	}
	guard, err := behind.Require(behind.Options{
		Keys: []behind.Key{behind.Key(cfg.Voucher(settings.Base.Host))}, Audience: settings.Base.Host, MaxBody: int64(cfg.Limits.RequestBody), FirstUse: s.DB.FirstUse,
	})
	if err != nil {
		return nil, nil, err
	} else if next.passkeys, err = newRelyingParty(settings.Approval.Origin); err != nil {
		return nil, nil, fmt.Errorf("services.payments.approval.url: %w", err)
	}
	next.tools = guard(s.tools())
	if before != nil && reflect.DeepEqual(before.ProofKey, settings.ProofKey) {
		next.signer, abandon = before.signer, func() {}
	} else if next.signer, err = backends.OpenSigner(settings.ProofKey, nil, hsmpool.PoolOptions{Logger: s.log}); err == nil {
		backends.WarnIfSimulated(settings.ProofKey, s.log)
		abandon = next.signer.Close
	} else {
		return nil, nil, fmt.Errorf("services.payments.proof_key: %w", err)
	}
	return func() {
		if s.current.Store(next); before != nil && before.signer != next.signer {
			time.AfterFunc(time.Minute, before.signer.Close)
		}
	}, abandon, nil
}

// ServeHTTP serves the agents' tools, to the gateway alone.
func (s *Service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.current.Load().tools.ServeHTTP(w, r)
}

// Close must follow the last request.
func (s *Service) Close() {
	if current := s.current.Load(); current != nil {
		current.signer.Close()
	}
}

const concurrency, lease = 32, 5 * time.Second

// Run submits, reconciles, and lets drafts expire, until ctx ends.
func (s *Service) Run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		retry.Every(ctx, 5*time.Second, func() { _ = s.expire(ctx) }) // the next round does what is left
		return nil
	})
	group.Go(func() error {
		return s.DB.Work(ctx, database.Queue{Name: noticeQueue, Concurrency: 4, Lease: lease, Work: s.notify})
	})
	group.Go(func() error {
		return s.DB.Work(ctx, database.Queue{Name: queue, Concurrency: concurrency, Lease: lease, Work: s.work})
	})
	return group.Wait()
}

func (s *Service) expire(ctx context.Context) error {
	for {
		over, err := s.find(ctx, database.SQL(`state IN ($1, $2) AND due <= $3 LIMIT 100`, AwaitingMaker, AwaitingChecker, time.Now().UnixMilli()))
		for _, d := range over {
			if err == nil {
				_, err = s.update(ctx, d, (*Draft).expire)
			}
		}
		if err != nil || len(over) < 100 {
			return err
		}
	}
}

// A census is of all the database's drafts.
type census struct{ waiting, pending, overdue float64 }

// Count takes the census that Gauges gives. A gateway can do it for a service elsewhere.
func (s *Service) Count(ctx context.Context, patience time.Duration) error {
	var c census
	_, err := s.DB.One(ctx, database.SQL(`SELECT (SELECT count(*) FROM drafts WHERE state IN ($1, $2)), (SELECT count(*) FROM drafts WHERE state = $3),
		(SELECT count(*) FROM drafts WHERE state IN ($3, $4) AND due < $5)`, AwaitingMaker, AwaitingChecker, Pending, Submitting, time.Now().Add(-patience).UnixMilli()),
		&c.waiting, &c.pending, &c.overdue)
	if err == nil {
		s.census.Store(&c)
	}
	return err
}

// Gauges returns the latest counts, once there are any.
func (s *Service) Gauges() []live.Gauge {
	c := s.census.Load()
	if c == nil {
		return nil
	}
	return []live.Gauge{
		{Name: "qifeng_payments_overdue", Help: "Payments whose outcome has been unknown for too long.", Value: c.overdue, Urgent: c.overdue > 0},
		{Name: "qifeng_payments_pending", Help: "Payments that are being reconciled.", Value: c.pending},
		{Name: "qifeng_payments_waiting", Help: "Drafts that wait for approval.", Value: c.waiting},
	}
}
