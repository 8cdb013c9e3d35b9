package config

import (
	"time"

	"github.com/goccy/go-yaml/ast"

	"github.com/qifeng-gateway/qifeng/internal/config/settings"
	"github.com/qifeng-gateway/qifeng/internal/protocol/money"
)

type amountEntry struct {
	Currency   string `yaml:"currency"`
	DailyTotal amount `yaml:"daily_total"`
}

// An amount is taken as it was typed, since a float would round it.
type amount string

func (a *amount) UnmarshalYAML(node ast.Node) error {
	if *a = amount(node.GetToken().Value); !money.Form.MatchString(string(*a)) {
		return BadValue(node, "%q is not a plain decimal, such as 50000 or 1200.50", string(*a))
	}
	return nil
}

func (d *document) dailyTotals(key string, entries []amountEntry) settings.DailyTotals {
	totals := settings.DailyTotals{}
	for key, entry := range items(key, entries) {
		currency := d.currency(key+".currency", entry.Currency)
		_, repeated := totals[currency]
		d.require(!repeated, key+".currency", "%s has a total already", currency)
		total, given := money.Parse(string(entry.DailyTotal))
		d.require(given, key+".daily_total", "is needed, such as 50000")
		totals[currency] = total
	}
	return totals
}

func (d *document) currency(key, text string) string {
	code, ok := money.Currency(text)
	d.require(ok, key, "must be a code of three letters, such as CNY")
	return code
}

// An Offset is a time zone, in seconds east of UTC.
type Offset int

// UnmarshalYAML reads "+08:00" or "-05:00".
func (o *Offset) UnmarshalYAML(node ast.Node) error {
	return scalar(node, `an offset from UTC, such as "+08:00"`, func(text string) bool {
		at, err := time.Parse("Z07:00", text)
		_, seconds := at.Zone()
		*o = Offset(seconds)
		return err == nil && seconds >= -12*3600 && seconds <= 14*3600
	})
}

// Zone returns it as a location.
func (o Offset) Zone() *time.Location { return time.FixedZone("", int(o)) }
