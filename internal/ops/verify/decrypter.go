package verify

import (
	"log/slog"
	"path/filepath"
	"strings"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/live/backends"
)

func openDecrypters(paths []string) (all envelope.Decrypters, _ error) {
	for _, path := range paths {
		keys, err := decryptersIn(path)
		if err != nil {
			return nil, err
		}
		all = append(all, keys...)
	}
	return all, nil
}

// decryptersIn reads a key, or those of an adapter's config. Their devices stay open until the command ends.
func decryptersIn(path string) (envelope.Decrypters, error) {
	if ending := strings.ToLower(filepath.Ext(path)); ending != ".yaml" && ending != ".yml" {
		key, err := keyfile.Private(path)
		return envelope.Decrypters{key}, err
	}
	keys, err := config.LoadDecryptionKeys(path)
	if err != nil {
		return nil, err
	}
	decrypters, _, err := backends.OpenDecrypters(keys, slog.Default())
	return decrypters, err
}
