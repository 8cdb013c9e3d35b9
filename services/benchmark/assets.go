package benchmark

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/protocol/asset"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/protocol/upstreamctx"
	"github.com/qifeng-gateway/qifeng/services/assets"
	"github.com/qifeng-gateway/qifeng/services/assets/pack"
	"github.com/qifeng-gateway/qifeng/services/internal/database"
)

// An AssetRow has the median times in a registry of one size, in microseconds. Cold is for a session whose shelves are not yet in memory.
type AssetRow struct {
	Assets       int     `json:"assets"`
	Applications int     `json:"applications"`
	Open         float64 `json:"open_us"`
	Load         float64 `json:"load_us"`
	ColdOpen     float64 `json:"cold_open_us"`
}

// A library is a registry in which every application has one dependency, and as many assets as any other.
type library struct {
	AssetRow
	registry           *assets.Registry
	db                 *database.DB
	opens, loads, cold []time.Duration
}

// Assets fills a registry of a size, and two of a tenth of it, and takes turns between them.
func Assets(ctx context.Context, o Options, size, applications, samples int) (rows []AssetRow, err error) {
	var libraries []*library
	for _, row := range []AssetRow{{Assets: size, Applications: applications}, {Assets: size / 10, Applications: applications}, {Assets: size / 10, Applications: applications / 10}} {
		place, failure := openSite(ctx, o)
		if failure != nil {
			return nil, failure
		}
		defer func() { err = errors.Join(err, place.close()) }()
		l := &library{AssetRow: row, db: place.db}
		defer l.close()
		if err := l.fill(ctx); err != nil {
			return nil, err
		}
		libraries = append(libraries, l)
	}
	random := rand.New(rand.NewPCG(1, 1))
	for n := range applications + samples {
		for _, l := range libraries {
			if err := l.sample(ctx, n, n >= applications, random); err != nil {
				return nil, err
			}
		}
	}
	for _, l := range libraries {
		l.Open, l.Load, l.ColdOpen = Median(l.opens), Median(l.loads), Median(l.cold)
		rows = append(rows, l.AssetRow)
	}
	return rows, nil
}

// Median is in microseconds.
func Median(times []time.Duration) float64 {
	return float64(slices.Sorted(slices.Values(times))[len(times)/2]) / float64(time.Microsecond)
}

func application(n int) string { return fmt.Sprint("app-", n) }

func agentOf(n int) identity.Principal {
	return identity.Principal{App: "bench", Subject: application(n)}
}

func (l *library) fill(ctx context.Context) error {
	dir := &config.Directory{Owners: map[string][]string{}, Applications: map[string]*config.Application{}, Seats: map[[2]string][]config.Seat{}}
	for n := range l.Applications {
		id := application(n)
		dir.Owners["apps/"+id], dir.Applications[id] = []string{"owner"}, &config.Application{ID: id, DependsOn: []string{application((n + 1) % l.Applications)}}
		dir.Seats[[2]string{"bench", id}] = []config.Seat{{Application: id, Environment: "production", Channel: "production", DataClasses: config.DataClasses}}
	}
	cfg := &config.Gateway{Voucher: new(upstreamctx.MasterKey).For, Services: config.Services{Assets: &config.Assets{Base: &url.URL{Host: "bench"}, Directory: dir, SessionLifetime: time.Hour}}}
	if err := l.restart(cfg); err != nil {
		return err
	}
	for n := range l.Applications {
		if _, err := l.registry.Publish(ctx, assets.Publishing{
			Release: application(n), Assets: madeUp(n, l.Assets/l.Applications), Anyone: true, Now: true, Seal: func(envelope.Digest) ([]byte, error) { return make([]byte, 400), nil },
		}); err != nil {
			return err
		}
	}
	return l.restart(cfg)
}

// restart leaves nothing in memory.
func (l *library) restart(cfg *config.Gateway) error {
	l.close()
	l.registry = assets.New(l.db, nil, quiet)
	apply, _, err := l.registry.Configure(cfg)
	if err == nil {
		apply()
	}
	return err
}

func skillID(n, i int) string { return fmt.Sprint("apps/", application(n), "/skills/skill-", i) }

// madeUp is a profile and skills, each of 2 KiB.
func madeUp(n, count int) (all []*pack.Asset) {
	random := rand.New(rand.NewPCG(uint64(n), 2))
	words := func(count int) (text string) {
		for range count {
			text += fmt.Sprintf("%05d ", random.IntN(100000))
		}
		return text
	}
	for i := range count {
		h := pack.Header{Version: asset.Version{ID: skillID(n, i), Kind: asset.Skill}, Description: words(20), Phase: pack.Generic, DataClass: "internal", Contract: i%10 == 1}
		if i == 0 {
			h.ID, h.Kind = "apps/"+application(n)+"/profile", asset.Profile
		}
		files := asset.Files{h.Kind.Main(): strings.Repeat(words(10), 34)}
		h.Digest = files.Digest()
		all = append(all, &pack.Asset{Header: h, Files: files})
	}
	return all
}

// sample first goes through the applications in order, and once it is warm, takes any.
func (l *library) sample(ctx context.Context, n int, warm bool, random *rand.Rand) error {
	if warm {
		n = random.IntN(l.Applications)
	} else if n >= l.Applications {
		return nil
	}
	began := time.Now()
	opening, err := l.registry.Open(ctx, agentOf(n), config.Seat{}, "")
	if err != nil {
		return err
	}
	opened := time.Now()
	_, err = l.registry.Load(ctx, agentOf(n), opening.Session, skillID(n, 1+random.IntN(l.Assets/l.Applications-1)), "", false)
	if warm {
		l.opens, l.loads = append(l.opens, opened.Sub(began)), append(l.loads, time.Since(opened))
	} else {
		l.cold = append(l.cold, opened.Sub(began))
	}
	return err
}

func (l *library) close() {
	if l.registry != nil {
		l.registry.Close()
	}
}
