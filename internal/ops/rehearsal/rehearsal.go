// Package rehearsal writes a production set-up that runs on one machine.
package rehearsal

import (
	"context"
	"errors"
	"net"
	"net/url"
	"path/filepath"

	"github.com/qifeng-gateway/qifeng/internal/codec"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/content/cards"
	"github.com/qifeng-gateway/qifeng/internal/content/catalogue"
	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/dev/samplebank"
	"github.com/qifeng-gateway/qifeng/internal/live"
	"github.com/qifeng-gateway/qifeng/internal/ops/daemon"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
)

// Write pins the sample bank's tools and card from a copy of its own, so the upstream need not be running.
func Write(ctx context.Context, dir string, options devsetup.Options) error {
	if err := devsetup.WriteRehearsal(dir, options); err != nil {
		return err
	}
	cfg, err := config.LoadUpstreams(filepath.Join(dir, devsetup.GatewayFile))
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	tools, agent := cfg.Routes[0], cfg.Routes[1]
	bank := samplebank.Handler("http://" + agent.Upstream.Host) // as its card will name it
	go func() { _ = daemon.ServeHTTP(ctx, listener, bank) }()   // its clients report a failure
	for _, route := range []*call.Route{tools, agent} {
		route.Upstream = &url.URL{Scheme: "http", Host: listener.Addr().String(), Path: route.Path}
	}
	return errors.Join(pinTools(ctx, tools, live.Catalogue(cfg.Catalogues[tools.Path])), pinCard(ctx, agent))
}

func pinTools(ctx context.Context, route *call.Route, settings catalogue.Settings) error {
	pins, err := catalogue.ReadPins(settings.PinFile) // of which there are none
	if err != nil {
		return err
	}
	client := codec.Connect(route, nil)
	defer client.Close()
	findings, err := catalogue.Review(ctx, client, settings, pins)
	if err != nil {
		return err
	}
	for _, f := range findings {
		if f.Pin != nil {
			pins[f.Kind][f.Name] = f.Pin
		}
	}
	return pins.Write(settings.PinFile)
}

func pinCard(ctx context.Context, route *call.Route) error {
	rules, _ := a2a.RulesOf(route)
	route.Protocol = a2a.Protocol{}
	client := codec.Connect(route, nil)
	defer client.Close()
	offered, err := cards.Fetch(ctx, client, nil)
	if err != nil {
		return err
	}
	return offered.Write(rules.CardFile)
}
