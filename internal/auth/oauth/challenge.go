package oauth

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

const (
	codeToken = "invalid_token"
	codeProof = "invalid_dpop_proof"
	codeNonce = "use_dpop_nonce"
)

// An Error refuses a token or its proof. It quotes neither, so the caller may be told.
type Error struct {
	Code, Description string
	// Nonce, if any, is for the next proof.
	Nonce string
}

func (e *Error) Error() string { return e.Code + ": " + e.Description }

func invalidToken(format string, args ...any) error {
	return &Error{Code: codeToken, Description: fmt.Sprintf(format, args...)}
}

func invalidProof(format string, args ...any) error {
	return &Error{Code: codeProof, Description: fmt.Sprintf(format, args...)}
}

// Challenge is a WWW-Authenticate value. It offers Bearer too, which is the
// scheme of a certificate-bound token. The refusal is nil if no token was shown.
func Challenge(refusal *Error, metadataURL string) string {
	dpop := dpopScheme + " " + parameter("resource_metadata", metadataURL) + ", " + parameter("algs", algorithmNames)
	bearer := bearerScheme + " " + parameter("resource_metadata", metadataURL)
	if refusal != nil {
		why := ", " + parameter("error", refusal.Code) + ", " + parameter("error_description", refusal.Description)
		if dpop += why; refusal.Code == codeToken {
			bearer += why
		}
	}
	return dpop + ", " + bearer
}

// parameter percent-encodes what RFC 6750, section 3, does not allow in a value.
func parameter(name, value string) string {
	var quoted strings.Builder
	for _, c := range []byte(value) {
		if c < ' ' || c > '~' || c == '"' || c == '\\' {
			fmt.Fprintf(&quoted, "%%%02X", c)
		} else {
			quoted.WriteByte(c)
		}
	}
	return name + `="` + quoted.String() + `"`
}

// Metadata is a resource's RFC 9728 document, given the URLs of its issuers.
// It does not say that DPoP is required, since a certificate serves as well.
func Metadata(resource string, issuers []string) []byte {
	document := map[string]any{
		"resource":                                   resource,
		"bearer_methods_supported":                   []string{"header"},
		"dpop_signing_alg_values_supported":          algorithms,
		"tls_client_certificate_bound_access_tokens": true,
	}
	if len(issuers) > 0 {
		document["authorization_servers"] = sortedSet(slices.Clone(issuers))
	}
	text, _ := json.Marshal(document) // nothing in it can fail
	return text
}
