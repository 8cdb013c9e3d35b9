package settings

import (
	"net/http"
	"slices"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/protocol/money"
)

// A Partner is what the registry says of an app, besides its keys.
type Partner struct {
	// Tenants are those that its callers may belong to. One alone is every caller's.
	Tenants []string
	Channel string
	// Certificates tie client certificates to the app. With any, one is required.
	Certificates Pins
	RequireTLCP  bool

	// IssuerName is empty for an app that has no users.
	IssuerName string
	ClientIDs  []string
	Services   map[envelope.KeyID]*Service

	Limits, SubjectLimits Quota
	// UserAmounts are those of each caller with a token.
	UserAmounts DailyTotals

	// KeyStorage is empty if the bank has not recorded it.
	KeyStorage         KeyStorage
	AcceptSoftwareKeys bool
}

// A KeyStorage is where an app keeps its private keys.
type KeyStorage string

// The places.
const (
	Hardware KeyStorage = "hardware"
	Software KeyStorage = "software"
)

// PublicOnly reports whether the app's keys keep it to calls that are classed A1 and L1. An app that is not there has no keys.
func (p *Partner) PublicOnly() bool {
	return p != nil && p.KeyStorage == Software && !p.AcceptSoftwareKeys
}

// Tenant returns the tenant of a caller that claims one, or none, and whether the app has it.
func (p *Partner) Tenant(claimed string) (string, bool) {
	if claimed == "" && len(p.Tenants) == 1 {
		return p.Tenants[0], true
	}
	return claimed, slices.Contains(p.Tenants, claimed) || claimed == "" && len(p.Tenants) == 0
}

// A Service is the grant of an unattended agent, which its signing key stands for.
type Service struct {
	// Caller has the attributes that the registry gives.
	Caller     identity.Caller
	Operations call.Permits
	NotAfter   time.Time
	Limits     Quota
	Amounts    DailyTotals
}

// Now returns a task's creator with the attributes that the grant has now.
func (s *Service) Now(creator identity.Caller) *identity.Caller {
	granted := &s.Caller
	creator.Channel, creator.UserType, creator.Branch, creator.DataScope = granted.Channel, granted.UserType, granted.Branch, granted.DataScope
	creator.Customer, creator.Roles, creator.Accounts = granted.Customer, granted.Roles, granted.Accounts
	creator.Systems, creator.ComplianceRating, creator.AuthStrength = granted.Systems, granted.ComplianceRating, granted.AuthStrength
	return &creator
}

// A Quota has the limits of one app or subject. Zero is no limit.
type Quota struct {
	// Rate is in requests a second. Burst is how many may come at once.
	Rate                  float64
	Burst, Streams, Tasks int
}

// DailyTotals are what a caller's amounts may add up to in a day, by currency. Any other currency is refused.
type DailyTotals map[string]money.Decimal

// For returns the total of a currency, or why the caller may name no amount in it.
func (totals DailyTotals) For(currency string) (money.Decimal, *call.Fault) {
	total, granted := totals[currency]
	switch {
	case currency == "":
		return total, call.Faultf(http.StatusForbidden, "no_currency", "this call names an amount, and neither the call nor the bank's catalogue gives its currency")
	case !granted:
		return total, call.Faultf(http.StatusForbidden, "amount_not_granted", "this caller's grant has no amounts in %s", currency)
	}
	return total, nil
}
