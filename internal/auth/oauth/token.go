package oauth

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/protocol/money"
)

// clockSkew is how far the issuer's clock may be ahead of ours. Expiry gets no such grace.
const clockSkew = time.Minute

// A Token is a verified access token. It is shared, and must not be changed.
type Token struct {
	// ID is its jti, which introspection may leave out.
	ID, Digest string
	Grant
	// Proof is DPoP or MutualTLS.
	Proof string
	// Expires is when the token or the consent ends, whichever is first.
	Expires time.Time

	client                 string
	keyPrint, certPrint    string
	clientsOwn             bool
	consentEndsBeforeToken bool

	text         string
	hash         [sha256.Size]byte
	vouchedUntil time.Time
}

// A Grant is whom a token stands for, and with what rights.
type Grant struct {
	Subject, Actor, Tenant, Channel, UserType, Branch, DataScope, Customer, AuthStrength, ComplianceRating string
	// These are sorted.
	Roles, Scopes, Accounts, Systems []string
	// Consent is the ID of the user's. DailyTotals, unless nil, are the most that the token allows.
	Consent     string
	DailyTotals map[string]money.Decimal
}

// String keeps the token itself out of logs.
func (t *Token) String() string { return "token " + t.Digest }

// Digest names a token without giving it away: its SHA-256, in hex. A JWT's
// signature is left out, since anyone can turn one of ECDSA into another that verifies.
func Digest(token string) string {
	if parts := strings.Split(token, "."); len(parts) == 3 {
		if header, err := base64.RawURLEncoding.DecodeString(parts[0]); err == nil && json.Valid(header) {
			token = parts[0] + "." + parts[1]
		}
	}
	sum := sha256.Sum256([]byte(token))
	return hex.EncodeToString(sum[:])
}

// readToken makes the checks that hold for every request with the token.
func readToken(values map[string]any, options *Options) (*Token, error) {
	c, names := claims{values: values}, &options.Claims
	t := &Token{
		ID: c.text("jti"), Expires: c.time("exp"),
		client: c.text(names.Client), keyPrint: c.text("cnf.jkt"), certPrint: c.text("cnf.x5t#S256"),
		Grant: Grant{
			Subject: c.text("sub"), Actor: c.text("act.sub"), Tenant: c.text(names.Tenant), Channel: c.text(names.Channel),
			UserType: c.text(names.UserType), Branch: c.text(names.Branch), DataScope: c.text(names.DataScope),
			Customer: c.text(names.Customer), AuthStrength: c.text(names.AuthStrength), ComplianceRating: c.text(names.ComplianceRating),
			Roles: c.list(names.Roles), Scopes: c.words(names.Scopes), Accounts: c.list(names.Accounts), Systems: c.list(names.Systems),
			Consent: c.text("consent_id"), DailyTotals: c.totals("daily_totals"),
		},
	}
	issuer, audiences, consent := c.text("iss"), c.list("aud"), c.time(names.ConsentExpiry)
	notBefore, issued, soon := c.time("nbf"), c.time("iat"), time.Now().Add(clockSkew)
	if t.clientsOwn = isClientsOwn(&c, t, options); t.clientsOwn {
		t.Subject = cmp.Or(t.Subject, t.client)
	}
	switch {
	case c.problem != "":
		return nil, invalidToken("the token's %s", c.problem)
	case issuer != options.Issuer:
		return nil, invalidToken("the token's iss is not %s", options.Issuer)
	case !slices.Contains(audiences, options.Audience):
		return nil, invalidToken("the token's aud does not include %s", options.Audience)
	case t.Expires.IsZero():
		return nil, invalidToken("the token has no exp")
	case notBefore.After(soon) || issued.After(soon):
		return nil, invalidToken("the token is not valid yet")
	case t.Subject == "":
		return nil, invalidToken("the token has no sub, and is not shown to be a client's own")
	case t.client == "":
		return nil, invalidToken("the token has no %s", names.Client)
	case c.find("act.act") != nil:
		return nil, invalidToken("the token is delegated more than one hop deep")
	case c.find("act") != nil && t.Actor == "":
		return nil, invalidToken("the token's act has no sub")
	case consent.IsZero() && !t.clientsOwn && !options.ConsentOptional && !options.SignsUsersIn:
		return nil, invalidToken("the token is for a user, and has no %s", names.ConsentExpiry)
	case t.keyPrint != "":
		t.Proof = DPoP
	case t.certPrint != "":
		t.Proof = MutualTLS
	case !options.SignsUsersIn:
		return nil, errBare
	}
	if !consent.IsZero() && consent.Before(t.Expires) {
		t.Expires, t.consentEndsBeforeToken = consent, true
	}
	return t, nil
}

func (t *Token) checkExpiry() error {
	switch {
	case time.Now().Before(t.Expires):
		return nil
	case t.consentEndsBeforeToken:
		return invalidToken("the user's consent has expired")
	}
	return invalidToken("the token has expired")
}

func (t *Token) grantsSameAs(other *Token) bool {
	return t == other || reflect.DeepEqual(t.Grant, other.Grant) && t.client == other.client && t.keyPrint == other.keyPrint && t.certPrint == other.certPrint
}
