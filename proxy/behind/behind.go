// Package behind is for servers that stand behind the gateway. Its middleware
// lets in only what the gateway has vouched for, once, and says who is calling.
// docs/operators/upstream-context.md is the specification.
package behind

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/protocol/upstreamctx"
)

// A Key is the 32 bytes that a server shares with the gateway, and with no server of another Audience.
type Key [32]byte

// ReadKey reads the file that "qifeng init" or "qifeng key derive" wrote for this server's host.
func ReadKey(path string) (Key, error) {
	key, err := keyfile.Secret[Key](path)
	if err != nil {
		return Key{}, err
	}
	return *key, nil
}

// Options configure Require. Keys and Audience are required.
type Options struct {
	// Keys are all accepted. There are two while one replaces the other.
	Keys []Key
	// Audience is the host and port of this server's URL in the gateway's routes.
	Audience string
	// MaxBody is the largest body, 4 MiB by default. It is held in memory until it is checked.
	MaxBody int64
	// FirstUse records an ID until the given time, and reports whether it was new,
	// in one atomic step. Servers that share an Audience need one that they share.
	// The default is in memory, and refuses what was issued before Require was called.
	FirstUse func(ctx context.Context, id string, until time.Time) (bool, error)
	// Clock replaces time.Now, for frozen vectors. It needs a FirstUse on the same clock.
	Clock func() time.Time
}

// Require returns middleware that answers 403 to a request without a good context.
// It needs the target and headers as they arrived.
func Require(o Options) (func(http.Handler) http.Handler, error) {
	switch {
	case len(o.Keys) == 0:
		return nil, errors.New("behind: at least one key is needed")
	case o.Audience == "" || strings.ContainsAny(o.Audience, "/ "):
		return nil, fmt.Errorf("behind: the audience %q is not a host or host:port", o.Audience)
	case o.MaxBody < 0:
		return nil, errors.New("behind: MaxBody is negative")
	case o.Clock != nil && o.FirstUse == nil:
		return nil, errors.New("behind: a Clock needs a FirstUse")
	}
	g := &guard{audience: envelope.Authority(o.Audience), maxBody: cmp.Or(o.MaxBody, 4<<20), firstUse: o.FirstUse, now: time.Now}
	if o.Clock != nil {
		g.now = o.Clock
	}
	for _, key := range o.Keys {
		if key == (Key{}) {
			return nil, errors.New("behind: a key is all zeros")
		}
		g.signers = append(g.signers, upstreamctx.NewSigner(upstreamctx.Key(key)))
	}
	if g.firstUse == nil {
		g.firstUse, g.started = newMemory().firstUse, time.Now().UnixMilli()
	}
	return g.wrap, nil
}
