package assets

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/live"
	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/internal/state/audit"
	"github.com/qifeng-gateway/qifeng/internal/state/ledgerops"
	"github.com/qifeng-gateway/qifeng/services/assets/pack"
	"github.com/qifeng-gateway/qifeng/services/internal/database"
	"github.com/qifeng-gateway/qifeng/services/internal/vouch"
)

// Run announces revocations, and tells owners of what has fallen due, until ctx ends.
func (r *Registry) Run(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	var upkeep sync.WaitGroup
	defer upkeep.Wait()
	defer stop()
	upkeep.Go(func() { retry.Every(ctx, 5*time.Second, func() { _ = r.CatchUp(ctx) }) }) // the next round does what is left
	upkeep.Go(func() { retry.Every(ctx, 5*time.Second, func() { r.sweep(ctx) }) })
	return r.db.Work(ctx, database.Queue{Name: queue, Concurrency: 4, Lease: 5 * time.Second, Work: r.keepAnnouncing})
}

// A notice is for the owners of one asset.
type notice struct {
	Format int    `json:"format"`
	Asset  string `json:"asset"`
	// Event is review_due, expired, inactive or reference_inactive. About is the asset that has the date.
	Event  string    `json:"event"`
	About  string    `json:"about"`
	Date   time.Time `json:"date"`
	Owners []string  `json:"owners"`
}

func (r *Registry) sweep(ctx context.Context) {
	packages, _ := r.column(ctx, database.SQL(`SELECT id FROM asset_packages WHERE tell <= $1`, time.Now().UnixMilli())) // the host reports a database that is down
	for _, pkg := range packages {
		err := r.change(ctx, func(e *edit) error {
			for _, id := range e.shelf(pkg).ids {
				for _, n := range e.fallDue(id) {
					e.fail(e.tell(n))
				}
			}
			e.shelfToChange(pkg) // for its next date, if a reload has moved that
			return nil
		})
		if err != nil && ctx.Err() == nil {
			r.log.Warn("owners cannot be told of their assets yet", "package", pkg, "error", err)
			return
		}
	}
}

// fallDue acts on an asset's dates that have come, and returns who is to be told.
func (e *edit) fallDue(id string) (notices []notice) {
	entry := e.entry(id)
	h, told := entry.live(), entry.Told
	review, expiry, lapse := entry.dates(e.Grace)
	add := func(to *pack.Header, event string, date time.Time) {
		owners := e.Owners[pack.PackageOf(to.ID)]
		if to.Owner != "" {
			owners = []string{to.Owner}
		}
		notices = append(notices, notice{1, to.ID, event, id, date, owners})
	}
	for i, date := range []time.Time{review, expiry, lapse} {
		if date.After(told) && date.Before(time.Now()) {
			entry.Told = later(entry.Told, date)
			add(h, []string{"review_due", "expired", "inactive"}[i], date)
		}
	}
	if !lapse.IsZero() && lapse.Before(time.Now()) {
		entry.Status = Inactive
		for _, referrer := range e.referrers(id) {
			add(referrer, "reference_inactive", lapse)
		}
	}
	e.set(id, entry)
	return notices
}

// tell may repeat a notice.
func (e *edit) tell(n notice) error {
	if e.err != nil {
		return nil
	} else if e.Webhook != nil {
		if err := vouch.Notify(e.ctx, e.webhook, e.Webhook, n); err != nil {
			return err
		}
	}
	e.log.Warn("an asset needs its owner", "asset", n.Asset, "event", n.Event, "about", n.About, "owners", n.Owners)
	return e.ledger(func(l *ledgerops.Ledger) error {
		return l.Audit().Merge(e.ctx, audit.Change{
			ID: database.Digest(n.Asset, n.Event, n.About, n.Date.String()), Action: audit.Asset, Target: "asset:" + n.Asset, At: time.Now().UTC(), Reason: fmt.Sprintf("%s: %s; told %v", n.Event, n.About, n.Owners),
		})
	})
}

// Count takes the figure that Gauges gives. A gateway can do it for a registry elsewhere.
func (r *Registry) Count(ctx context.Context) error {
	overdue := new(float64)
	_, err := r.db.One(ctx, database.SQL(`SELECT count(*) FROM asset_packages WHERE due <= $1`, time.Now().UnixMilli()), overdue)
	if err == nil {
		r.overdue.Store(overdue)
	}
	return err
}

// Gauges returns the latest count, once there is one.
func (r *Registry) Gauges() []live.Gauge {
	if overdue := r.overdue.Load(); overdue != nil {
		return []live.Gauge{{Name: "qifeng_assets_overdue_packages", Help: "Packages with an asset that is due for review, or has expired.", Value: *overdue}}
	}
	return nil
}
