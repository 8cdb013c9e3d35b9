// Package live makes the working parts of a gateway from its config, and keeps over a reload those that did not change.
package live

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/qifeng-gateway/qifeng/internal/auth/access"
	"github.com/qifeng-gateway/qifeng/internal/auth/oauth"
	"github.com/qifeng-gateway/qifeng/internal/auth/peer"
	"github.com/qifeng-gateway/qifeng/internal/auth/policy"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/content/catalogue"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
)

// A Gateway is a config with the parts that it describes. Where a field has the name of one of the config's, it is that one's live form.
type Gateway struct {
	*config.Gateway

	Vault    *vault.Vault
	Channel  peer.Settings
	Issuers  map[string]*oauth.Issuer
	Partners access.Partners
	PDP      policy.PDP
	// Content has what each route lets pass, by its path.
	Content map[string]Content

	cedar string // the text of the PDP's file
}

// Load reads a gateway.yaml and builds its parts. It reports all that is wrong with either.
func Load(path string) (*Gateway, error) { return load(nil, path) }

func load(previous *Gateway, path string) (*Gateway, error) {
	cfg, err := config.LoadGateway(path)
	if err != nil {
		return nil, Vet(cfg, err)
	}
	return Build(previous, cfg)
}

// Vet adds to the outcome of reading a config what only building it can find.
func Vet(cfg *config.Gateway, problems error) error {
	if cfg == nil {
		return problems
	}
	_, err := Build(nil, cfg)
	return errors.Join(problems, err)
}

// Reload reads the file again, and fails unless the result can take over from g.
func (g *Gateway) Reload() (*Gateway, error) { return load(g, g.Path()) }

// Build makes the parts of a config, and keeps those of the previous gateway, if any, that have not changed.
// It connects to nothing, starts nothing, and leaves the previous gateway as it was.
func Build(previous *Gateway, cfg *config.Gateway) (*Gateway, error) {
	kept := cmp.Or(previous, &Gateway{Gateway: new(config.Gateway)})
	g, review := &Gateway{Gateway: cfg, Vault: cmp.Or(kept.Vault, newVault(cfg.Ledger.Keys))}, cfg.Review()
	g.buildChannel(review)
	g.buildPartners(review, kept)
	g.buildPolicy(review, kept)
	g.buildContent(review, kept)
	err := review.Err()
	if err == nil && previous != nil {
		err = g.takeOver(previous)
	}
	if err != nil {
		return nil, err
	}
	return g, nil
}

// takeOver holds a reload to more than a start: it may not need a restart, undo a revocation, or make a serving route refuse.
func (g *Gateway) takeOver(previous *Gateway) error {
	if err := previous.CheckSuccessor(g.Gateway); err != nil {
		return err
	}
	if err := g.Channel.TakeOver(previous.Channel); err != nil {
		return fmt.Errorf("%s: channel.clients.crls: %w", g.Path(), err)
	}
	for _, route := range g.Routes {
		tools := g.Content[route.Path].Catalogue
		for _, server := range route.Upstreams() {
			file := tools.PinFileOf(server)
			if file == "" || route.Gathers() && previous.readsPins(route.Path, server, file) {
				continue
			}
			if _, err := catalogue.ReadPins(file); err != nil {
				return err
			}
		}
	}
	return nil
}

// readsPins reports whether the gateway follows a gathered server's file already, so that a reload cannot make that worse.
func (g *Gateway) readsPins(path string, server *call.Route, file string) bool {
	route, _ := g.Routes.Match(path)
	tools := g.Content[path].Catalogue
	return route != nil && tools.PinFileOf(server) == file && slices.ContainsFunc(route.Servers, func(r *call.Route) bool { return r.Server == server.Server })
}
