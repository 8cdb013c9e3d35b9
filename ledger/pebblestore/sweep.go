package pebblestore

import (
	"context"
	"errors"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/qifeng-gateway/qifeng/ledger"
)

const (
	// sweepMargin keeps nonces past the window, for a clock that is set back a little.
	sweepMargin    = time.Minute
	expiryInterval = 15 * time.Minute
)

func (s *store) sweepRegularly(ctx context.Context) {
	nonces, expiry := time.NewTicker(s.window+sweepMargin), time.NewTicker(expiryInterval)
	defer nonces.Stop()
	defer expiry.Stop()
	for err := s.sweepExpired(ctx); ctx.Err() == nil; {
		if err != nil {
			s.log.Error("sweeping", "error", err)
		}
		select {
		case <-ctx.Done():
		case now := <-nonces.C:
			s.quotas.sweep(now)
			err = s.sweepNonces(ctx, now)
		case <-expiry.C:
			err = s.sweepExpired(ctx)
		}
	}
}

// sweepNonces forgets the nonces whose time has left the window.
func (s *store) sweepNonces(ctx context.Context, now time.Time) error {
	if s.window == 0 {
		return nil
	}
	horizon := max(s.horizon.Load(), now.Add(-s.window-sweepMargin).Unix())
	if err := s.db.Set([]byte(keyHorizon), number(horizon), pebble.Sync); err != nil {
		return err
	}
	s.horizon.Store(horizon)
	return s.scanBefore(ctx, noncePrefix, horizon, func(name string) error { return s.db.Delete([]byte(noncePrefix+name), pebble.NoSync) })
}

// sweepExpired looks at each expired log and record, which deletes it.
func (s *store) sweepExpired(ctx context.Context) error {
	now := time.Now().UnixMilli()
	var expired []string
	logsErr := s.scanBefore(ctx, headPrefix, now, func(name string) error {
		expired = append(expired, name)
		return s.withHead(name, func(*keyLock, storedHead) error { return nil })
	})
	recordsErr := s.scanBefore(ctx, recordPrefix, now, func(name string) error {
		_, err := s.Record(ctx, name)
		return err
	})
	return errors.Join(logsErr, recordsErr, s.reclaim(ctx, expired...)) // last, as a scan holds on to the files
}

// scanBefore visits the names whose value starts with an earlier time. It goes on
// past damage, which would otherwise keep all later names from ever expiring.
func (s *store) scanBefore(ctx context.Context, table string, cut int64, visit func(name string) error) error {
	var damage error
	err := s.scan(table, "", func(name, value []byte) error {
		at, _, err := cutNumber(value)
		if err == nil && at < cut {
			err = visit(string(name))
		}
		if errors.Is(err, ledger.ErrDamaged) {
			damage, err = err, nil
		}
		return errors.Join(err, ctx.Err())
	})
	return errors.Join(damage, err)
}
