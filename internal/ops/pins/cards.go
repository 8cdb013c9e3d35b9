package pins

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
	"github.com/qifeng-gateway/qifeng/internal/content/cards"
	"github.com/qifeng-gateway/qifeng/internal/live/inventory"
	"github.com/qifeng-gateway/qifeng/internal/ops/console"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
)

// Cards are those of a gateway.yaml, or of one of its routes.
type Cards struct{ Config, Route string }

// A cardReview is one route's cards.
type cardReview struct {
	file            string
	pinned, offered cards.Pins
}

// review prints how each card differs from its pin.
func (c Cards) review(ctx context.Context) (reviews []cardReview, _ error) {
	cfg, closeKeys, err := openUpstreams(c.Config)
	if err != nil {
		return nil, err
	}
	defer closeKeys()
	for _, route := range cfg.Routes {
		rules, _ := a2a.RulesOf(route)
		if rules.CardFile == "" || c.Route != "" && c.Route != route.Path {
			continue
		}
		r := cardReview{file: rules.CardFile}
		if r.pinned, err = cards.ReadFor(route, r.file); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		rules.CardFile = "" // the extended card is asked for where the offered card says
		route.Protocol = a2a.Protocol{Rules: rules}
		client := codec.Connect(route, cfg.Voucher)
		r.offered, err = cards.Fetch(ctx, client, cfg.Tenants())
		if client.Close(); err != nil {
			return nil, err
		}
		r.print()
		reviews = append(reviews, r)
	}
	if reviews == nil {
		return nil, fmt.Errorf("no route %s has a card key; add one, such as card: a2a-card.json", cmp.Or(c.Route, "of kind a2a"))
	}
	return reviews, nil
}

func (r cardReview) paths() []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(r.pinned)), maps.Keys(r.offered)))))
}

func (r cardReview) differs(path string) bool {
	return cards.Digest(r.pinned[path]) != cards.Digest(r.offered[path])
}

// CardsDiffer reports whether any card is new, gone or changed.
func CardsDiffer(pinned, offered cards.Pins) bool {
	r := cardReview{pinned: pinned, offered: offered}
	return slices.ContainsFunc(r.paths(), r.differs)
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
		fmt.Println(console.Printable(path), state, cmp.Or(cards.Digest(r.offered[path]), "-"))
		for _, line := range cards.Diff(r.pinned[path], r.offered[path]) {
			fmt.Println(" ", console.Printable(line))
		}
	}
}

// Diff prints how they stand, and fails if one is not as pinned.
func (c Cards) Diff(ctx context.Context) error {
	reviews, err := c.review(ctx)
	if slices.ContainsFunc(reviews, func(r cardReview) bool { return CardsDiffer(r.pinned, r.offered) }) {
		return errors.New(`the cards are not as pinned; approve them with "qifeng card pin"`)
	}
	return err
}

// Pin approves them as they are offered. With expect, what is new or changed must have one of those digests.
func (c Cards) Pin(ctx context.Context, expect []string) error {
	reviews, err := c.review(ctx)
	if err != nil {
		return err
	}
	for _, r := range reviews {
		for path, card := range r.offered {
			isReviewed := func(digest string) bool { return strings.EqualFold(digest, cards.Digest(card)) }
			if expect != nil && r.differs(path) && !slices.ContainsFunc(expect, isReviewed) {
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
