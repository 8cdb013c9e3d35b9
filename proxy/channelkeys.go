package proxy

import (
	"weak"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/live"
	"github.com/qifeng-gateway/qifeng/internal/live/backends"
	"github.com/qifeng-gateway/qifeng/proxy/internal/pipeline"
)

// openTLCPKeys opens those that are in devices, now and at each reload.
//
// A listener's key is let go at the reload after the one that replaced it, when no handshake needs it any more.
// A route's stays open, since the route's tasks may have to be cancelled after it has left the config.
func openTLCPKeys(keychain *backends.Keychain, parts *pipeline.Parts) error {
	parts.OpenKeys = func(keys ...config.TLCPKeys) error {
		_, err := keychain.Open(keys...)
		return err
	}
	releases := map[weak.Pointer[live.Gateway]]func(){} // weak, since a config may be large
	open := func(cfg *live.Gateway) (err error) {
		release, err := keychain.Open(cfg.ListenerKeys...)
		if err != nil {
			return err
		}
		releases[weak.Make(cfg)] = release
		return parts.OpenKeys(cfg.RouteKeys...)
	}
	load := parts.Reload
	parts.Reload = func(running *live.Gateway) (*live.Gateway, error) {
		for cfg, release := range releases {
			if cfg.Value() != running {
				release()
				delete(releases, cfg)
			}
		}
		next, err := load(running)
		if err != nil {
			return nil, err
		}
		return next, open(next)
	}
	return open(parts.Config)
}
