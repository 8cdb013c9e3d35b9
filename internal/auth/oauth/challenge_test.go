package oauth_test

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"github.com/qifeng-gateway/qifeng/internal/auth/oauth"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func TestTheMCPSDKReadsAChallenge(t *testing.T) {
	const metadata = "https://bank.example/.well-known/oauth-protected-resource/mcp"
	for _, c := range []struct {
		refusal                     *oauth.Error
		dpop, bearer, inDescription string
	}{
		{nil, "", "", ""},
		{&oauth.Error{Code: badProof, Description: "one, two"}, badProof, "", "one, two"},
		{&oauth.Error{Code: badToken, Description: "\", error=\"x\\\r\né"}, badToken, badToken, "%22, error=%22x%5C%0D%0A%C3%A9"},
	} {
		got := testkit.Must(oauthex.ParseWWWAuthenticate([]string{oauth.Challenge(c.refusal, metadata)}))
		if len(got) != 2 || got[0].Scheme != "dpop" || got[1].Scheme != "bearer" {
			t.Fatalf("got %+v", got)
		}
		dpop, bearer := got[0].Params, got[1].Params
		if dpop["error"] != c.dpop || bearer["error"] != c.bearer || dpop["error_description"] != c.inDescription ||
			dpop["resource_metadata"] != metadata || bearer["resource_metadata"] != metadata || dpop["algs"] == "" {
			t.Errorf("got %+v", got)
		}
	}
}

func TestTheMCPSDKReadsTheMetadata(t *testing.T) {
	var got oauthex.ProtectedResourceMetadata
	err := json.Unmarshal(oauth.Metadata(target, []string{issuerURL, issuerURL}), &got)
	if err != nil || got.Resource != target || !slices.Equal(got.AuthorizationServers, []string{issuerURL}) || !got.TLSClientCertificateBoundAccessTokens ||
		!slices.Contains(got.DPOPSigningAlgValuesSupported, "ES256") || !slices.Equal(got.BearerMethodsSupported, []string{"header"}) {
		t.Errorf("got %+v, %v", got, err)
	}
}
