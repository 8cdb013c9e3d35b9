// Package stock serves clients that have no adapter of their own, by running one for them inside the gateway.
//
//	client ── native ──▶ adapter ── the signed wire's form, in memory ──▶ pipeline
//
// It decides nothing, and reaches no upstream. All that it can do with a request is to hand the pipeline calls.
package stock

import (
	"context"
	"crypto/rand"
	"log/slog"
	"math"
	"reflect"
	"sync"

	"github.com/emmansun/gmsm/sm2"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/proxy/adapter"
)

// nowhere is the gateway's address as its own adapters know it. Nothing is dialled.
const nowhere = "https://gateway.invalid"

// A Shape is as much of a config as an adapter is told.
type Shape struct {
	Routes []adapter.Route
	// Headers pass besides the protocols' own.
	Headers []string
	MaxBody int
}

// Adapters has one for each app, so that none crowds out another's MCP sessions.
type Adapters struct {
	log *slog.Logger
	// scrap is what they sign with, as an adapter must. No registry has it, and its signatures are dropped unread.
	scrap *sm2.PrivateKey

	keyring    *envelope.Keyring
	trusted    sync.Map // from a key's ID to that key, as a keyring takes it
	installing sync.Mutex

	mu    sync.Mutex
	byApp map[string]shaped
}

type shaped struct {
	*adapter.Adapter
	shape *Shape
}

// NewAdapters returns Adapters that trust the bank's keys.
func NewAdapters(keys []*envelope.PublicKey, log *slog.Logger) *Adapters {
	all := &Adapters{log: log, byApp: map[string]shaped{}}
	all.scrap, _ = sm2.GenerateKey(rand.Reader) // which never fails
	all.keyring = envelope.NewLiveKeyring(all.keysFor)
	all.Trust(func() []*envelope.PublicKey { return keys })
	return all
}

// Trust adds the keys that install has put in use. None is given up, since a slow client's stream may hold seals of any age.
func (all *Adapters) Trust(install func() []*envelope.PublicKey) {
	all.installing.Lock()
	defer all.installing.Unlock()
	for _, key := range install() {
		all.trusted.Store(key.ID(), []envelope.TrustedKey{{Key: key}})
	}
}

// keysFor waits if the key may be one that is being installed.
func (all *Adapters) keysFor(id envelope.KeyID) []envelope.TrustedKey {
	found, known := all.trusted.Load(id)
	if !known {
		all.installing.Lock()
		defer all.installing.Unlock()
		found, _ = all.trusted.Load(id)
	}
	keys, _ := found.([]envelope.TrustedKey)
	return keys
}

// of returns an app's adapter for a shape. Its MCP sessions outlast a reload.
func (all *Adapters) of(app string, shape *Shape) (_ *adapter.Adapter, err error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	own := all.byApp[app]
	if own.shape != shape && !reflect.DeepEqual(own.shape, shape) {
		build := adapter.New
		if own.Adapter != nil {
			build = own.Successor
		}
		own.Adapter, err = build(adapter.Config{
			Gateway: nowhere, Transport: transport{}, AppID: app, Signer: all.scrap, Keyring: all.keyring, Logger: all.log,
			Routes: shape.Routes, SignHeaders: shape.Headers, MaxRequestBody: shape.MaxBody,
			MaxSilence: math.MaxInt64, ResumeFor: -1, // the pipeline has its own timeouts, and no connection lies between
		})
		if err != nil {
			return nil, err
		}
	}
	own.shape = shape
	all.byApp[app] = own
	return own.Adapter, nil
}

type visitKey struct{}

func visitOf(ctx context.Context) *visit { return ctx.Value(visitKey{}).(*visit) }
