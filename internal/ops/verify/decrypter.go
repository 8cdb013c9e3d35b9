package verify

import (
	"crypto"
	"log/slog"
	"path/filepath"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/live/backends"
)

// openDecrypter reads a key, or those of an adapter's config. Their devices stay open until the command ends.
func openDecrypter(path string) (crypto.Decrypter, error) {
	if ending := strings.ToLower(filepath.Ext(path)); ending != ".yaml" && ending != ".yml" {
		return keyfile.Private(path)
	}
	keys, err := config.LoadDecryptionKeys(path)
	if err != nil {
		return nil, err
	}
	decrypters, _, err := backends.OpenDecrypters(keys, slog.Default())
	return decrypters, err
}
