package oauth

import (
	"encoding/json"
	"slices"
)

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
