package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/codec"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/config/inventory"
	"github.com/qifeng-gateway/qifeng/internal/content/cards"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
)

type cardCommand struct {
	Diff cardDiffCommand `cmd:"" help:"Compare the upstreams' agent cards with their pins. Exits 1 if they differ."`
	Pin  cardPinCommand  `cmd:"" help:"Approve the agent cards that the upstreams now offer."`
}

type cardFlags struct {
	Config string `short:"c" required:"" placeholder:"FILE" help:"The gateway.yaml."`
	Route  string `placeholder:"PATH" help:"Only this route's."`
}

// A cardReview is one route's cards.
type cardReview struct {
	file            string
	pinned, offered cards.Pins
}

// review prints how each card differs from its pin.
func (f *cardFlags) review(ctx context.Context) (reviews []cardReview, _ error) {
	cfg, err := config.LoadUpstreams(f.Config)
	if err != nil {
		return nil, err
	}
	for _, route := range cfg.Routes {
		rules, _ := a2a.RulesOf(route)
		if rules.CardFile == "" || f.Route != "" && f.Route != route.Path {
			continue
		}
		r := cardReview{file: rules.CardFile}
		if r.pinned, err = cards.ReadFor(route, r.file); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		rules.CardFile = "" // the extended card is asked for where the offered card says
		route.Protocol = a2a.Protocol{Rules: rules}
		client := codec.Connect(route, cfg.Voucher)
		r.offered, err = cards.Fetch(ctx, client, cfg.Tenants)
		if client.Close(); err != nil {
			return nil, err
		}
		r.print()
		reviews = append(reviews, r)
	}
	if reviews == nil {
		return nil, fmt.Errorf("no route %s has a card key; add one, such as card: a2a-card.json", cmp.Or(f.Route, "of kind a2a"))
	}
	return reviews, nil
}

func (r cardReview) paths() []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(r.pinned)), maps.Keys(r.offered)))))
}

func (r cardReview) differs(path string) bool {
	return cards.Digest(r.pinned[path]) != cards.Digest(r.offered[path])
}

func (r cardReview) print() {
	for _, path := range r.paths() {
		state := "same"
		switch {
		case r.pinned[path] == nil:
			state = "new"
		case r.offered[path] == nil:
			state = "gone"
		case r.differs(path):
			state = "changed"
		}
		fmt.Println(printable(path), state, cmp.Or(cards.Digest(r.offered[path]), "-"))
		for _, line := range cards.Diff(r.pinned[path], r.offered[path]) {
			fmt.Println(" ", printable(line))
		}
	}
}

type cardDiffCommand struct{ cardFlags }

func (c *cardDiffCommand) Run(ctx context.Context) error {
	reviews, err := c.review(ctx)
	for _, r := range reviews {
		if slices.ContainsFunc(r.paths(), r.differs) {
			return errors.New(`the cards are not as pinned; approve them with "qifeng card pin"`)
		}
	}
	return err
}

type cardPinCommand struct {
	cardFlags
	Expect []string `placeholder:"SM3" help:"Approve a new or changed card only if it has one of these digests, as diff showed them."`
}

func (c *cardPinCommand) Run(ctx context.Context) error {
	reviews, err := c.review(ctx)
	if err != nil {
		return err
	}
	for _, r := range reviews {
		for path, card := range r.offered {
			isReviewed := func(digest string) bool { return strings.EqualFold(digest, cards.Digest(card)) }
			if c.Expect != nil && r.differs(path) && !slices.ContainsFunc(c.Expect, isReviewed) {
				return fmt.Errorf("nothing was pinned: %s is not among --expect", path)
			}
		}
	}
	for _, r := range reviews {
		if err := inventory.Edit(r.file, inventory.ReadCards, func() error { return r.offered.Write(r.file) }); err != nil {
			return err
		}
		fmt.Println("pinned in", r.file)
	}
	return nil
}
