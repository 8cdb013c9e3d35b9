package oauth

import (
	"encoding/binary"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/config/settings"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
)

func TestDiscoveryBelievesOnlyTheIssuerItself(t *testing.T) {
	const openID, rfc8414 = "/realm/.well-known/openid-configuration", "/.well-known/oauth-authorization-server/realm"
	for _, c := range []struct{ path, metadata, want string }{
		{openID, `{"issuer":"SELF/realm","jwks_uri":"SELF/keys"}`, "/keys <nil>"},
		{rfc8414, `{"issuer":"SELF/realm","jwks_uri":"SELF/keys"}`, "/keys <nil>"},
		{openID, `{"issuer":"SELF/other","jwks_uri":"SELF/keys"}`, "whose issuer is exactly"},
		{openID, `{"issuer":"SELF/realm","jwks_uri":"http://127.0.0.1/keys"}`, "as secure as"},
		{openID, `{"issuer":"SELF/realm"}`, "no jwks_uri"},
		{"/elsewhere", "", "status 404"},
	} {
		mux := http.NewServeMux()
		issuer := httptest.NewTLSServer(mux)
		mux.HandleFunc(c.path, func(w http.ResponseWriter, _ *http.Request) {
			_, _ = fmt.Fprint(w, strings.ReplaceAll(c.metadata, "SELF", issuer.URL))
		})
		options := settings.DefaultIssuer
		options.Issuer, options.KeysRefresh, options.TLS = issuer.URL+"/realm", 0, issuer.Client().Transport.(*http.Transport).TLSClientConfig
		keys := &endpoint{member: "jwks_uri", options: options}
		found, err := keys.locate(t.Context(), newServer(options))
		if got := fmt.Sprint(found, " ", err); !strings.Contains(got, c.want) {
			t.Errorf("%+v: %s", c, got)
		}
		issuer.Close()
		if again, _ := keys.locate(t.Context(), newServer(options)); again != found {
			t.Errorf("with the issuer down, %q became %q", found, again)
		}
	}
}

func TestANonceIsTheGatewaysOwnAndFresh(t *testing.T) {
	mint, peer, stranger := Mint{vault.New(vault.Key{1})}, Mint{vault.New(vault.Key{1})}, Mint{vault.New(vault.Key{2})}
	stale := encode(mint.Vault.Seal(nil, binary.AppendVarint(nil, time.Now().Add(-nonceLifetime).Unix()), noncePlace))
	for nonce, want := range map[string]bool{peer.issue(): true, stranger.issue(): false, stale: false, "": false, "?": false} {
		if mint.accepts(nonce) != want {
			t.Errorf("%q: want %t", nonce, want)
		}
	}
}
