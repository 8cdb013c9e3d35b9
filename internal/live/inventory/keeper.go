package inventory

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/files/textfile"
	"github.com/qifeng-gateway/qifeng/internal/live"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/internal/state/audit"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/ledger"
)

const (
	// RecordPrefix and a chain's name make the name of what was last recorded in that chain.
	RecordPrefix = "audit-inventory "
	recordFormat = 1
	// A record is renewed each day. Without one, all that is in force is recorded as new.
	kept, renewal = 30 * 24 * time.Hour, 24 * time.Hour

	lookEvery  = 500 * time.Millisecond
	ledgerWait = 2 * time.Second
	configPart = "config"
)

type record struct {
	Format int `json:"format"`
	// Parts are the config, and each route's pins.
	Parts map[string]Values `json:"parts"`
}

// A pinFile is one route's, or that of a server which the route gathers.
type pinFile struct {
	target, server, path string
	read                 Reader
	// seen is how it stood at the last look, and recorded when it was last read.
	seen, recorded fs.FileInfo
}

func (p *pinFile) part() string { return strings.TrimSpace(p.target + " " + p.server) }

// A Keeper records one gateway's changes. It is safe for concurrent use.
type Keeper struct {
	log   *audit.Log
	table vault.Table[record]

	mu    sync.Mutex
	parts map[string]Values
	pins  []*pinFile
	saved time.Time // zero while the ledger is behind
}

// Start records how a gateway's first config and its pins differ from those that its chain knows.
func Start(ctx context.Context, log *audit.Log, records ledger.Records, cfg *live.Gateway) *Keeper {
	k := &Keeper{log: log, table: vault.Table[record]{Records: records, Vault: cfg.Vault}, parts: map[string]Values{}}
	ctx, cancel := context.WithTimeout(ctx, ledgerWait)
	defer cancel()
	if row, err := k.table.Get(ctx, RecordPrefix+log.Chain()); err == nil && row.Value.Format == recordFormat {
		maps.Copy(k.parts, row.Value.Parts)
	}
	k.take(audit.Configure, cfg)
	return k
}

// Reloaded records a config that is about to come into force, also if it is the same.
func (k *Keeper) Reloaded(cfg *live.Gateway) { k.take(audit.Reload, cfg) }

// Refused records a reload that left the running config in force.
func (k *Keeper) Refused(running *live.Gateway, cause error) {
	_ = k.log.Record(audit.Change{Action: audit.Reload, By: ownerOf(running.Path()).By, Error: cause.Error()}) // it stays queued
}

func (k *Keeper) take(action audit.Action, cfg *live.Gateway) {
	k.mu.Lock()
	defer k.mu.Unlock()
	before, after := k.parts[configPart], Values(cfg.Settings())
	whole := audit.Change{Action: action, Target: "config:" + cfg.Version}
	changes := attribute(cfg.Path(), before.changesTo(after), func(item audit.Item) audit.Change {
		if app := config.AppOf(item.Name); app != "" && before["apps["+app+"].id"] == "" {
			return audit.Change{Action: audit.Register, Target: "app:" + app}
		}
		return whole
	})
	if action == audit.Reload && !slices.ContainsFunc(changes, func(c audit.Change) bool { return c.Action == action }) {
		whole.By = ownerOf(cfg.Path()).By
		changes = append(changes, whole)
	}
	k.parts[configPart] = after
	k.record(changes)

	files, byPart := pinFilesOf(cfg), map[string]*pinFile{}
	for _, p := range files {
		byPart[p.part()] = p
	}
	for _, old := range k.pins {
		if p := byPart[old.part()]; p != nil && p.path == old.path {
			p.recorded = old.recorded
		}
	}
	k.pins = files
	maps.DeleteFunc(k.parts, func(part string, _ Values) bool { return part != configPart && byPart[part] == nil })
	k.lookAtPins(false)
}

func pinFilesOf(cfg *live.Gateway) (files []*pinFile) {
	for _, route := range cfg.Routes {
		if tools := cfg.Content[route.Path].Catalogue; tools.PinFile != "" {
			for _, server := range route.Upstreams() {
				files = append(files, &pinFile{target: "route:" + route.Path, server: server.Server.Name, path: tools.PinFileOf(server), read: ToolsOf(server)})
			}
		} else if rules, _ := a2a.RulesOf(route); rules.CardFile != "" {
			files = append(files, &pinFile{target: "route:" + route.Path, path: rules.CardFile, read: ReadCards})
		}
	}
	return files
}

// record needs the lock.
func (k *Keeper) record(changes []audit.Change) {
	if len(changes) > 0 {
		_, k.saved = k.log.Record(changes...), time.Time{} // after an error they stay queued, and calls are refused
	}
}

// lookAtPins needs the lock. If patient, it lets a file rest for one look, in which its author is noted.
func (k *Keeper) lookAtPins(patient bool) {
	var changes []audit.Change
	for _, p := range k.pins {
		now, _ := os.Stat(p.path)
		resting := textfile.Unchanged(now, p.seen)
		if p.seen = now; patient && !resting || textfile.Unchanged(now, p.recorded) && (patient || now != nil) {
			continue
		}
		p.recorded = now
		if after, err := p.read(p.path); err == nil || errors.Is(err, fs.ErrNotExist) {
			pin := func(audit.Item) audit.Change { return audit.Change{Action: audit.Pin, Target: p.target} }
			if items := k.parts[p.part()].changesTo(after); items != nil {
				changes = append(changes, attribute(p.path, items, pin)...)
			}
			k.parts[p.part()] = after
		}
	}
	k.record(changes)
}

// Run watches the pins, which a gateway takes up without a reload, until ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	retry.Every(ctx, lookEvery, func() { k.look(ctx, true) })
	k.look(context.WithoutCancel(ctx), false)
}

func (k *Keeper) look(ctx context.Context, patient bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	// The ledger is never ahead of the log, so a crash may repeat a change, and cannot lose one.
	if k.lookAtPins(patient); time.Since(k.saved) < renewal || k.log.Record() != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, ledgerWait)
	defer cancel()
	name := RecordPrefix + k.log.Chain()
	old, err := k.table.Records.Record(ctx, name)
	if err == nil {
		_, err = k.table.Records.Swap(ctx, name, old.Value, k.table.Seal(name, record{recordFormat, k.parts}, time.Now().Add(kept)).Record)
	}
	if err == nil { // the store logs its own outages
		k.saved = time.Now()
	}
}
