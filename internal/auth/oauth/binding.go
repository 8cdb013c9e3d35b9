package oauth

import (
	"encoding/base64"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
)

// The ways in which a token is bound to its holder.
const (
	DPoP      = "dpop" // RFC 9449
	MutualTLS = "mtls" // RFC 8705
)

const (
	bearerScheme = "Bearer"
	dpopScheme   = "DPoP"
	// maxToken bounds a token, and a proof.
	maxToken = 16 << 10
)

var errBare = invalidToken("a bare bearer token is not accepted: it must be bound to a DPoP key or a client certificate")

func splitAuthorization(header string) (scheme, token string, err error) {
	scheme, token, _ = strings.Cut(header, " ")
	token = strings.TrimLeft(token, " ")
	switch {
	case !strings.EqualFold(scheme, dpopScheme) && !strings.EqualFold(scheme, bearerScheme):
		return "", "", invalidToken("the Authorization header must have the scheme DPoP or Bearer")
	case len(token) > maxToken:
		return "", "", invalidToken("the token is over 16 KiB")
	case !isToken68(token):
		return "", "", invalidToken("the Authorization header must hold one token")
	}
	return scheme, token, nil
}

// isToken68 follows RFC 9110, section 11.2.
func isToken68(text string) bool {
	text = strings.TrimRight(text, "=")
	for i := range len(text) {
		if c := text[i]; !isUnreserved(c) && c != '+' && c != '/' {
			return false
		}
	}
	return text != ""
}

func isUnreserved(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '-' || c == '.' || c == '_' || c == '~'
}

// checkBinding leaves only the DPoP proof to check. A token bound both ways needs both.
func (t *Token) checkBinding(scheme string, certificate []byte) error {
	switch shownAsDPoP := strings.EqualFold(scheme, dpopScheme); {
	case t.Proof == "":
		return errBare
	case t.Proof == DPoP && !shownAsDPoP:
		return invalidToken("the token is bound to a DPoP key, so its scheme must be DPoP")
	case t.Proof != DPoP && shownAsDPoP:
		return invalidToken("the token is bound to a certificate only, so its scheme must be Bearer")
	case t.certPrint == "":
		return nil
	case len(certificate) == 0:
		return invalidToken("the token is bound to a client certificate, and the connection has none")
	case keyfile.Thumbprint(certificate) != t.certPrint:
		return invalidToken("the token is bound to another client certificate")
	}
	return nil
}

func encode(b []byte) string { return base64.RawURLEncoding.EncodeToString(b) }
