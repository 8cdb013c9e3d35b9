package live

import (
	"errors"
	"fmt"
	"io/fs"
	"reflect"

	"github.com/emmansun/gmsm/sm3"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/content/cards"
	"github.com/qifeng-gateway/qifeng/internal/content/catalogue"
	"github.com/qifeng-gateway/qifeng/internal/content/guard"
	"github.com/qifeng-gateway/qifeng/internal/content/search"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
)

// Content is what one route lets pass.
type Content struct {
	Guard *guard.Policy
	// Catalogue has no Classes on a route that has none.
	Catalogue catalogue.Settings
	// Search is nil on a route without it.
	Search *search.Options

	place int // among the routes, by which the log names a guard's rules
}

func (g *Gateway) buildContent(review config.Review, kept *Gateway) {
	g.Content = map[string]Content{}
	for i, route := range g.Routes {
		path := route.Path
		content, known := kept.Content[path]
		if !known || content.place != i || !reflect.DeepEqual(g.Guards[path], kept.Guards[path]) {
			content.place, content.Guard = i, newGuard(review, fmt.Sprintf("routes[%d].guard", i), g.Guards[path])
		}
		if !reflect.DeepEqual(g.Catalogues[path], kept.Catalogues[path]) {
			content.Catalogue = Catalogue(g.Catalogues[path])
		}
		content.Search = newSearch(review, fmt.Sprintf("routes[%d].search", i), g.Searches[path])
		g.Content[path] = content
	}
	g.checkCards(review)
}

// Catalogue indexes a route's tools.
func Catalogue(given config.Catalogue) catalogue.Settings {
	if given.Entries == nil {
		return catalogue.Settings{}
	}
	entries, hash := make([]*catalogue.Entry, len(given.Entries)), sm3.New()
	for i, class := range given.Entries {
		entries[i] = &catalogue.Entry{Tools: class.Tools, Class: class.Class, LongRunning: class.LongRunning, Bind: class.Bind, AlwaysListed: class.AlwaysListed, Audience: catalogue.Audience{
			catalogue.Channel: class.For.Channels, catalogue.UserType: class.For.UserTypes, catalogue.Role: class.For.Roles,
			catalogue.Branch: class.For.Branches, catalogue.DataScope: class.For.DataScopes, catalogue.System: class.For.Systems,
			catalogue.ComplianceRating: class.For.ComplianceRatings, catalogue.AuthStrength: class.For.AuthStrengths,
		}}
		_, _ = fmt.Fprintf(hash, "%#v", *entries[i]) // so comments and layout make no new version
	}
	classes := catalogue.NewClasses(string(hash.Sum(nil)), entries)
	classes.Hints = given.Hints
	return catalogue.Settings{Classes: classes, Closed: given.Closed, PinFile: given.PinFile, Poll: given.Poll}
}

// checkCards is apart from the config, whose routes must load before their first pin.
func (g *Gateway) checkCards(review config.Review) {
	taken := map[string]bool{}
	for i, route := range g.Routes {
		key := fmt.Sprintf("routes[%d].card", i)
		rules, isA2A := a2a.RulesOf(route)
		review.Require(!taken[rules.CardFile], key, "is another route's file, and pinning one would unpin the other")
		if taken[rules.CardFile] = rules.CardFile != ""; rules.CardFile == "" {
			review.Require(g.Dev || !isA2A, key, `is needed outside development: name a file, and run "qifeng card pin"`)
		} else if _, err := cards.Read(rules.CardFile); review.Require(!errors.Is(err, fs.ErrNotExist), key, `%s is missing; run "qifeng card pin"`, rules.CardFile) {
			review.Check(key, err)
		}
	}
}
