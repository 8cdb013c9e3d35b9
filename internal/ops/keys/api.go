package keys

import (
	"fmt"
	"os"

	"github.com/qifeng-gateway/qifeng/internal/ops/console"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
)

// API makes an API key, and keeps nothing. Standard output has the key alone, so that it can go straight to a file or a vault.
func API(asJSON bool) error {
	text := identity.NewAPIKey()
	kept := identity.APIKeyOf(text)
	if asJSON {
		return console.JSONLine(map[string]string{"key": text, "key_id": kept.ID().String(), "sm3": kept.Digest.String()})
	}
	if _, err := fmt.Println(text); err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "The key is shown this once. Its ID is %s. Add this to a service in gateway.yaml:\n\n  api_keys:\n    - sm3: %q\n", kept.ID(), kept.Digest)
	return nil
}
