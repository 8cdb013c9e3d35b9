package live

import (
	"fmt"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/auth/access"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
)

// AmountGaps names what binds amounts that no call could pass with: for want of a currency, or of any grant.
func (g *Gateway) AmountGaps() (gaps []string) {
	granted := false
	for _, partner := range g.Partners {
		granted = granted || len(partner.UserAmounts) > 0
		for _, service := range partner.Services {
			granted = granted || len(service.Amounts) > 0
		}
	}
	note := func(what string, class call.Class, own, route call.Bindings) {
		switch {
		case !own.CountsAmounts() || !access.Charged(class) || class.Impact == call.Binding:
		case own.Currency+route.Currency == "" && len(own.Currencies)+len(route.Currencies) == 0:
			gaps = append(gaps, what+" binds amounts, and has neither bind.currency nor bind.currencies")
		case !granted:
			gaps = append(gaps, what+" binds amounts, and no service has amounts, nor any app user_amounts")
		}
	}
	for _, route := range g.Routes {
		note("the route "+route.Path, route.Class, route.Bind, route.Bind)
		for _, entry := range g.Catalogues[route.Path].Entries {
			note(fmt.Sprintf("the tool %s of %s", strings.Join(entry.Tools, ", "), route.Path), entry.Class, entry.Bind, route.Bind)
		}
	}
	return gaps
}
