package config

import (
	"slices"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
)

type placesEntry struct {
	Customers []string `yaml:"customers"`
	Accounts  []string `yaml:"accounts"`
	Amounts   []string `yaml:"amounts"`
}

type bindEntry struct {
	Places     placesEntry `yaml:",inline"`
	Currencies []string    `yaml:"currencies"`
	Currency   string      `yaml:"currency"`
	Optional   []string    `yaml:"optional"`
}

type toolBindEntry struct {
	Arguments bindEntry   `yaml:",inline"`
	Elicited  placesEntry `yaml:"elicited"`
}

// boundPlaces reads those below a common start.
func (d *document) boundPlaces(key string, texts []string, below call.Place) (places call.Places) {
	for key, text := range items(key, texts) {
		if place, err := call.ParsePlace(text); d.check(key, err) && d.require(below == nil || text[0] != '?', key, "must name an argument") {
			if place = slices.Concat(below, place); !places.Has(place) { // or its amounts would count twice
				places = append(places, place)
			}
		}
	}
	return places
}

func (d *document) bindings(key string, entry bindEntry, below call.Place) call.Bindings {
	b := call.Bindings{
		Customers: d.boundPlaces(key+".customers", entry.Places.Customers, below), Accounts: d.boundPlaces(key+".accounts", entry.Places.Accounts, below),
		Amounts: d.boundPlaces(key+".amounts", entry.Places.Amounts, below), Currencies: d.boundPlaces(key+".currencies", entry.Currencies, below),
		Optional: d.boundPlaces(key+".optional", entry.Optional, below),
	}
	if entry.Currency != "" {
		b.Currency = d.currency(key+".currency", entry.Currency)
	}
	for _, place := range b.Optional {
		d.require(slices.Concat(b.Customers, b.Accounts, b.Amounts).Has(place), key+".optional", "%v is not among the customers, accounts and amounts", place[len(below):])
	}
	return b
}

func (d *document) routeBindings(key string, entry routeEntry) call.Bindings {
	b := d.bindings(key, entry.Bind, nil)
	b.Shared = entry.Kind != "http"
	return b
}

func (d *document) toolBindings(key string, entry toolBindEntry) call.Bindings {
	fields := func(name string, texts []string) call.Places {
		places := d.boundPlaces(key+".elicited."+name, texts, call.Place{})
		d.require(!slices.ContainsFunc(places, func(p call.Place) bool { return len(p) > 1 }), key+".elicited."+name, "must be fields without dots, as an elicitation's are")
		return places
	}
	b := d.bindings(key, entry.Arguments, mcp.ArgumentsAt)
	b.Elicited.Customers, b.Elicited.Accounts = fields("customers", entry.Elicited.Customers), fields("accounts", entry.Elicited.Accounts)
	b.Elicited.Amounts = fields("amounts", entry.Elicited.Amounts)
	return b
}
