package oauth

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
	"golang.org/x/sync/singleflight"
)

const (
	// readingGap keeps tokens with made-up key IDs from becoming a flood at the issuer.
	readingGap = time.Second
	// graceRefreshes is for how many more periods keys serve once they are due.
	graceRefreshes = 2
)

// A keyring follows an issuer's keys as they rotate.
type keyring struct {
	read    func() ([]jose.JSONWebKey, error)
	refresh time.Duration
	// inherited stand in if the first reading fails. They are those of the config before.
	inherited *keySet

	set       atomic.Pointer[keySet]
	reading   singleflight.Group
	lastStart time.Time // only one reading runs at a time
	renewing  atomic.Bool
}

func newKeyring(options Options) *keyring {
	if options.KeysFile != "" {
		return &keyring{refresh: options.KeysRefresh, read: func() ([]jose.JSONWebKey, error) { return readKeysFile(options.KeysFile) }}
	}
	server, keys := newServer(options), &endpoint{given: options.KeysURL, member: "jwks_uri", options: options}
	return &keyring{refresh: options.KeysRefresh, read: func() ([]jose.JSONWebKey, error) {
		url, err := keys.locate(context.Background(), server)
		if err != nil {
			return nil, err
		}
		text, err := server.get(context.Background(), url)
		if err != nil {
			return nil, err
		}
		return parseKeys(text)
	}}
}

func (k *keyring) serves(set *keySet) bool {
	return set != nil && time.Since(set.due) <= graceRefreshes*k.refresh
}

// current waits for the issuer only when there are no keys, or they are past their grace.
func (k *keyring) current(ctx context.Context) (*keySet, error) {
	set := k.set.Load()
	if !k.serves(set) {
		return k.newerThan(ctx, set)
	}
	if time.Now().After(set.due) && k.renewing.CompareAndSwap(false, true) {
		go func() {
			defer k.renewing.Store(false)
			_, _ = k.newerThan(context.Background(), set) // a failure shows when the grace is over
		}()
	}
	return set, nil
}

// newerThan waits out the gap rather than refuse, so the first token under a new key is good.
func (k *keyring) newerThan(ctx context.Context, known *keySet) (*keySet, error) {
	return await[*keySet](ctx, k.reading.DoChan("", func() (any, error) {
		if set := k.set.Load(); set != known {
			return set, nil
		}
		time.Sleep(time.Until(k.lastStart.Add(readingGap)))
		k.lastStart = time.Now()
		keys, err := k.read()
		if err != nil && known == nil && k.serves(k.inherited) {
			k.set.Store(k.inherited)
			return k.inherited, nil
		} else if err != nil {
			return nil, fmt.Errorf("reading its keys: %w", err)
		}
		set := &keySet{keys: keys, due: k.lastStart.Add(k.refresh)}
		k.set.Store(set)
		return set, nil
	}))
}
