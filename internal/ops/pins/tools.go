// Package pins compares the upstreams' tools and agent cards with what was approved, and approves them.
package pins

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/qifeng-gateway/qifeng/internal/codec"
	"github.com/qifeng-gateway/qifeng/internal/content/catalogue"
	"github.com/qifeng-gateway/qifeng/internal/live"
	"github.com/qifeng-gateway/qifeng/internal/live/inventory"
	"github.com/qifeng-gateway/qifeng/internal/ops/console"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/upstreamctx"
)

// Tools are those of a gateway.yaml, with its prompts and resource templates. Route, Server and Tools narrow them, if given.
type Tools struct {
	Config, Route, Server string
	Tools                 []string
}

// serversAtOnce is how many gathered servers are compared side by side.
const serversAtOnce = 8

// A toolReview is one server's pins, and how its chosen tools stand.
type toolReview struct {
	server   *call.Route
	file     string // empty if there is none to write
	pins     catalogue.PinSet
	findings []catalogue.Finding
}

func (t Tools) review(ctx context.Context) (reviews []toolReview, _ error) {
	cfg, closeKeys, err := openUpstreams(t.Config)
	if err != nil {
		return nil, err
	}
	defer closeKeys()
	pinned := false
	for _, route := range cfg.Routes {
		settings := live.Catalogue(cfg.Catalogues[route.Path])
		if settings.PinFile == "" || t.Route != "" && t.Route != route.Path {
			continue
		}
		found, err := t.reviewRoute(ctx, route, settings, cfg.Voucher)
		if err != nil {
			return nil, err
		}
		reviews, pinned = append(reviews, found...), true
	}
	if !pinned {
		return nil, fmt.Errorf("no route %s has catalogue.pins; docs/operators/catalogue.md shows how to add it", cmp.Or(t.Route, "of kind mcp"))
	} else if t.Server != "" && reviews == nil {
		return nil, fmt.Errorf("no route with pins has a server named %q", t.Server)
	}
	return reviews, t.choose(reviews)
}

// reviewRoute goes on past a gathered server that cannot be compared, whose file then stays as it is.
func (t Tools) reviewRoute(ctx context.Context, route *call.Route, settings catalogue.Settings, keys upstreamctx.Keyring) ([]toolReview, error) {
	var reviews []toolReview
	for _, server := range route.Upstreams() {
		if t.concerns(server.Server) {
			reviews = append(reviews, toolReview{server: server, file: settings.PinFileOf(server)})
		}
	}
	var group errgroup.Group
	group.SetLimit(serversAtOnce)
	for i := range reviews {
		group.Go(func() error {
			r := &reviews[i]
			err := r.compare(ctx, settings, keys)
			if err == nil || !route.Gathers() {
				return err
			}
			r.file, r.findings = "", []catalogue.Finding{{Route: route.Path, Server: r.server.Server.Name, State: catalogue.Unreachable, Problem: err.Error()}}
			return ctx.Err()
		})
	}
	if err := group.Wait(); err != nil || t.Server != "" {
		return reviews, err
	}
	return append(reviews, toolReview{findings: catalogue.Strays(route, settings)}), nil
}

// concerns spares the servers that have none of the names which were given.
func (t Tools) concerns(server call.Server) bool {
	has := func(label string) bool {
		return strings.HasPrefix(label, server.Prefix) || strings.HasPrefix(label, catalogue.Prompts.Label(server.Prefix))
	}
	return (t.Server == "" || t.Server == server.Name) && (len(t.Tools) == 0 || slices.ContainsFunc(t.Tools, has))
}

func (r *toolReview) compare(ctx context.Context, settings catalogue.Settings, keys upstreamctx.Keyring) (err error) {
	if r.pins, err = catalogue.ReadPinsUnder(r.server.Server.Prefix, r.file); err != nil {
		return err
	}
	client := codec.Connect(r.server, keys)
	defer client.Close()
	r.findings, err = catalogue.Review(ctx, client, settings, r.pins)
	return err
}

// choose keeps the findings of the names that were given, if any were.
func (t Tools) choose(reviews []toolReview) error {
	if len(t.Tools) == 0 {
		return nil
	}
	unknown, unreachable := slices.Clone(t.Tools), false
	for i := range reviews {
		reviews[i].findings = slices.DeleteFunc(reviews[i].findings, func(f catalogue.Finding) bool {
			label := f.Kind.Label(f.Name)
			unknown, unreachable = slices.DeleteFunc(unknown, func(name string) bool { return name == label }), unreachable || f.State == catalogue.Unreachable
			return f.State != catalogue.Unreachable && !slices.Contains(t.Tools, label)
		})
	}
	if len(unknown) > 0 && !unreachable {
		return fmt.Errorf("neither the catalogue nor the upstream has %q", unknown)
	}
	return nil
}

// Usable reports whether a finding calls for no approval.
func Usable(f catalogue.Finding) bool {
	return f.State == catalogue.Same || f.State == catalogue.Unlisted || f.State == catalogue.Barred
}

// Diff prints how they stand, and fails if one that is served is not as pinned.
func (t Tools) Diff(ctx context.Context, full, asJSON bool) error {
	reviews, err := t.review(ctx)
	if err != nil {
		return err
	}
	var findings []catalogue.Finding
	for _, r := range reviews {
		findings = append(findings, r.findings...)
	}
	if asJSON {
		err = console.JSONLines(findings)
	} else {
		err = printFindings(reviews, full)
	}
	if err == nil && slices.ContainsFunc(findings, func(f catalogue.Finding) bool { return !Usable(f) }) {
		return errors.New(`some definitions are not as pinned; read them with --full, and approve them with "qifeng tools pin"`)
	}
	return err
}

func printFindings(reviews []toolReview, definitions bool) error {
	table, counts := console.NewTable("ROUTE", "TOOL", "STATE", "SM3", "NOTE"), map[string]int{}
	var after []string
	for _, r := range reviews {
		for _, f := range r.findings {
			if counts[f.State]++; f.State == catalogue.Same {
				continue
			}
			label := f.Kind.Label(f.Name)
			if f.State == catalogue.Unreachable {
				label = "server:" + f.Server
			}
			table.Row(f.Route, label, f.State, cmp.Or(f.Offered, f.Pinned, "-"), cmp.Or(f.Problem, strings.Join(f.Members, ", ")))
			if pinned := r.pins[f.Kind][f.Name]; definitions && pinned != nil {
				after = append(after, "- "+console.Printable(string(pinned.Definition())))
			}
			if definitions && f.Pin != nil {
				after = append(after, "+ "+console.Printable(string(f.Pin.Definition())))
			}
		}
	}
	var totals []string
	for _, state := range slices.Sorted(maps.Keys(counts)) {
		totals = append(totals, fmt.Sprint(counts[state], " ", state))
	}
	if len(counts) > 1 || counts[catalogue.Same] == 0 {
		if err := table.Flush(); err != nil {
			return err
		}
	}
	_, err := fmt.Println(strings.Join(append(after, "found: "+cmp.Or(strings.Join(totals, ", "), "no tools")), "\n"))
	return err
}

// Pin approves them as they are offered. With expect, what is new or changed must have one of those digests.
func (t Tools) Pin(ctx context.Context, expect []string) error {
	reviews, err := t.review(ctx)
	if err != nil {
		return err
	}
	pinned, left, unreachable := 0, 0, 0
	for _, r := range reviews {
		for _, f := range r.findings {
			isReviewed := func(digest string) bool { return strings.EqualFold(digest, f.Offered) }
			switch {
			case f.State == catalogue.Unreachable:
				unreachable++
			case f.Pin == nil && Usable(f) && len(t.Tools) == 0, f.Kind != catalogue.Tools && f.State == catalogue.Missing:
				delete(r.pins[f.Kind], f.Name)
			case f.Pin == nil:
				left++
			case f.State != catalogue.Same && expect != nil && !slices.ContainsFunc(expect, isReviewed):
				return fmt.Errorf("nothing was pinned: %q is now %s, which is not among --expect", f.Kind.Label(f.Name), f.Offered)
			default:
				r.pins[f.Kind][f.Name] = f.Pin
				pinned++
			}
		}
	}
	if err := printFindings(reviews, false); err != nil {
		return err
	}
	for _, r := range reviews {
		if err := r.write(); err != nil {
			return err
		}
	}
	if fmt.Printf("pinned %d; running gateways take that up at their next poll\n", pinned); left > 0 {
		return fmt.Errorf("%d could not be pinned, and stay refused", left)
	} else if unreachable > 0 {
		return fmt.Errorf("%d of the servers could not be compared, and keep the pins that they had", unreachable)
	}
	return nil
}

func (r *toolReview) write() error {
	if r.file == "" {
		return nil
	} else if r.server.Server.Name != "" {
		if err := os.MkdirAll(filepath.Dir(r.file), 0o777); err != nil {
			return err
		}
	}
	return inventory.Edit(r.file, inventory.ToolsOf(r.server), func() error { return r.pins.Write(r.file) })
}
