package oauth

import (
	"regexp"
	"slices"
	"strings"
)

// Keycloak starts a jti with two letters each for the session, the token's form and the grant.
var keycloakClientCredentials = regexp.MustCompile(`^[a-z]{4}cc:`)

// loginClaims come of a person's login.
var loginClaims = []string{"sid", "session_state", "auth_time", "amr", "uid", "username", "user_name", "preferred_username", "email", "gty", "idtyp"}

// isClientsOwn reports whether a token stands for its client, and for no user. A missing
// sub alone does not show that: Keycloak leaves a user's out unless a mapper adds it.
func isClientsOwn(c *claims, t *Token, options *Options) bool {
	has := func(name string) bool { return c.find(name) != nil }
	switch {
	case t.Actor == "" && isMarkedAsClients(c, t):
		return true
	case t.Subject == t.client && !options.ClientsLackSub: // RFC 9068. At Okta a user's sub is a login name, beside a uid.
		return !has("uid") || c.find("uid") == t.client
	case t.Subject == t.client+"@clients", t.Subject == "" && options.ClientsLackSub: // the first is Auth0's
		return t.Actor == "" && !has(options.Claims.ConsentExpiry) && !slices.ContainsFunc(loginClaims, has)
	}
	return false
}

// isMarkedAsClients looks for what an issuer writes only under the client credentials grant.
func isMarkedAsClients(c *claims, t *Token) bool {
	// A user may pick such a name, but gets no clientHost.
	serviceAccount := c.find("preferred_username") == "service-account-"+strings.ToLower(t.client) && c.find("clientHost") != nil
	return serviceAccount || keycloakClientCredentials.MatchString(t.ID) ||
		c.find("gty") == "client-credentials" || // Auth0
		c.find("idtyp") == "app" // Entra ID
}
