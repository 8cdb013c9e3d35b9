package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/codec"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/config/inventory"
	"github.com/qifeng-gateway/qifeng/internal/content/catalogue"
)

type toolsCommand struct {
	Diff toolsDiffCommand `cmd:"" help:"Compare the upstreams' tools, prompts and resource templates with their pins. Exits 1 if one that is served is not as pinned."`
	Pin  toolsPinCommand  `cmd:"" help:"Approve the listed tools, and the prompts and resource templates, as the upstreams now define them."`
}

type toolsFlags struct {
	Config string   `short:"c" required:"" placeholder:"FILE" help:"The gateway.yaml."`
	Route  string   `placeholder:"PATH" help:"Only this route's."`
	Tools  []string `arg:"" optional:"" help:"Only these tools. Name the others as prompt:NAME and template:URI."`
}

// A toolReview is one route's pins, and how its chosen tools stand.
type toolReview struct {
	file     string
	pins     catalogue.PinSet
	findings []catalogue.Finding
}

func (f *toolsFlags) review(ctx context.Context) (reviews []toolReview, _ error) {
	cfg, err := config.LoadUpstreams(f.Config)
	if err != nil {
		return nil, err
	}
	unknown := slices.Clone(f.Tools)
	for _, route := range cfg.Routes {
		settings := cfg.Catalogues[route.Path]
		if settings.PinFile == "" || f.Route != "" && f.Route != route.Path {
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
			return len(f.Tools) > 0 && !slices.Contains(f.Tools, label)
		})
		reviews = append(reviews, r)
	}
	if reviews == nil {
		return nil, fmt.Errorf("no route %s has catalogue.pins; docs/operators/catalogue.md shows how to add it", cmp.Or(f.Route, "of kind mcp"))
	} else if len(unknown) > 0 {
		return nil, fmt.Errorf("neither the catalogue nor the upstream has %q", unknown)
	}
	return reviews, nil
}

func usable(f catalogue.Finding) bool {
	return f.State == catalogue.Same || f.State == catalogue.Unlisted || f.State == catalogue.Barred
}

type toolsDiffCommand struct {
	toolsFlags
	Full bool `xor:"form" help:"Also print the pinned and the offered definitions."`
	JSON bool `xor:"form" help:"Print a line of JSON for each."`
}

func (c *toolsDiffCommand) Run(ctx context.Context) error {
	reviews, err := c.review(ctx)
	if err != nil {
		return err
	}
	if err := c.print(reviews); err != nil {
		return err
	}
	for _, r := range reviews {
		if slices.ContainsFunc(r.findings, func(f catalogue.Finding) bool { return !usable(f) }) {
			return errors.New(`some definitions are not as pinned; read them with --full, and approve them with "qifeng tools pin"`)
		}
	}
	return nil
}

func (c *toolsDiffCommand) print(reviews []toolReview) error {
	if !c.JSON {
		return printFindings(reviews, c.Full)
	}
	for _, r := range reviews {
		for _, f := range r.findings {
			if err := printJSONLine(f); err != nil {
				return err
			}
		}
	}
	return nil
}

func printFindings(reviews []toolReview, definitions bool) error {
	table, counts := newTable("ROUTE", "TOOL", "STATE", "SM3", "NOTE"), map[string]int{}
	var after []string
	for _, r := range reviews {
		for _, f := range r.findings {
			if counts[f.State]++; f.State == catalogue.Same {
				continue
			}
			table.row(f.Route, f.Kind.Label(f.Name), f.State, cmp.Or(f.Offered, f.Pinned, "-"), cmp.Or(f.Problem, strings.Join(f.Members, ", ")))
			if pinned := r.pins[f.Kind][f.Name]; definitions && pinned != nil {
				after = append(after, "- "+printable(string(pinned.Definition)))
			}
			if definitions && f.Pin != nil {
				after = append(after, "+ "+printable(string(f.Pin.Definition)))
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

type toolsPinCommand struct {
	toolsFlags
	Expect []string `placeholder:"SM3" help:"Approve a new or changed definition only if it has one of these digests, as diff showed them."`
}

func (c *toolsPinCommand) Run(ctx context.Context) error {
	reviews, err := c.review(ctx)
	if err != nil {
		return err
	}
	pinned, left := 0, 0
	for _, r := range reviews {
		for _, f := range r.findings {
			isReviewed := func(digest string) bool { return strings.EqualFold(digest, f.Offered) }
			switch {
			case f.Pin == nil && usable(f) && len(c.Tools) == 0, f.Kind != catalogue.Tools && f.State == catalogue.Missing:
				delete(r.pins[f.Kind], f.Name)
			case f.Pin == nil:
				left++
			case f.State != catalogue.Same && c.Expect != nil && !slices.ContainsFunc(c.Expect, isReviewed):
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
