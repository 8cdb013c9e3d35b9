// Package pins compares the upstreams' tools and agent cards with what was approved, and approves them.
package pins

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/codec"
	"github.com/qifeng-gateway/qifeng/internal/content/catalogue"
	"github.com/qifeng-gateway/qifeng/internal/live"
	"github.com/qifeng-gateway/qifeng/internal/live/inventory"
	"github.com/qifeng-gateway/qifeng/internal/ops/console"
)

// Tools are those of a gateway.yaml, with its prompts and resource templates. Route and Tools narrow them, if given.
type Tools struct {
	Config, Route string
	Tools         []string
}

// A toolReview is one route's pins, and how its chosen tools stand.
type toolReview struct {
	file     string
	pins     catalogue.PinSet
	findings []catalogue.Finding
}

func (t Tools) review(ctx context.Context) (reviews []toolReview, _ error) {
	cfg, closeKeys, err := openUpstreams(t.Config)
	if err != nil {
		return nil, err
	}
	defer closeKeys()
	unknown := slices.Clone(t.Tools)
	for _, route := range cfg.Routes {
		settings := live.Catalogue(cfg.Catalogues[route.Path])
		if settings.PinFile == "" || t.Route != "" && t.Route != route.Path {
			continue
		}
		r := toolReview{file: settings.PinFile}
		if r.pins, err = catalogue.ReadPins(r.file); err != nil {
			return nil, err
		}
		client := codec.Connect(route, cfg.Voucher)
		r.findings, err = catalogue.Review(ctx, client, settings, r.pins)
		if client.Close(); err != nil {
			return nil, err
		}
		r.findings = slices.DeleteFunc(r.findings, func(finding catalogue.Finding) bool {
			label := finding.Kind.Label(finding.Name)
			unknown = slices.DeleteFunc(unknown, func(name string) bool { return name == label })
			return len(t.Tools) > 0 && !slices.Contains(t.Tools, label)
		})
		reviews = append(reviews, r)
	}
	if reviews == nil {
		return nil, fmt.Errorf("no route %s has catalogue.pins; docs/operators/catalogue.md shows how to add it", cmp.Or(t.Route, "of kind mcp"))
	} else if len(unknown) > 0 {
		return nil, fmt.Errorf("neither the catalogue nor the upstream has %q", unknown)
	}
	return reviews, nil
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
			table.Row(f.Route, f.Kind.Label(f.Name), f.State, cmp.Or(f.Offered, f.Pinned, "-"), cmp.Or(f.Problem, strings.Join(f.Members, ", ")))
			if pinned := r.pins[f.Kind][f.Name]; definitions && pinned != nil {
				after = append(after, "- "+console.Printable(string(pinned.Definition)))
			}
			if definitions && f.Pin != nil {
				after = append(after, "+ "+console.Printable(string(f.Pin.Definition)))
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
	pinned, left := 0, 0
	for _, r := range reviews {
		for _, f := range r.findings {
			isReviewed := func(digest string) bool { return strings.EqualFold(digest, f.Offered) }
			switch {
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
		if err := inventory.Edit(r.file, inventory.ReadTools, func() error { return r.pins.Write(r.file) }); err != nil {
			return err
		}
	}
	if fmt.Printf("pinned %d; running gateways take that up at their next poll\n", pinned); left > 0 {
		return fmt.Errorf("%d could not be pinned, and stay refused", left)
	}
	return nil
}
