package backends

import (
	"fmt"
	"log/slog"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/config"
)

// OpenDecrypters returns a partner's encryption keys, ready for use. Each of their devices has decrypted a test.
func OpenDecrypters(keys []config.DecryptionKey, log *slog.Logger) (opened envelope.Decrypters, closeDevices func(), _ error) {
	var pools []*hsmpool.Decrypter
	closeDevices = func() {
		for _, pool := range pools {
			pool.Close()
		}
	}
	for _, key := range keys {
		if key.Software != nil {
			opened = append(opened, key.Software)
			continue
		}
		pool, err := openDecrypter(key, nil, log)
		if err != nil {
			closeDevices()
			return nil, nil, fmt.Errorf("decryption_key: %w", err)
		}
		opened, pools = append(opened, pool), append(pools, pool)
	}
	return opened, closeDevices, nil
}

func openDecrypter(key config.DecryptionKey, drivers map[string]hsmpool.Driver, log *slog.Logger) (*hsmpool.Decrypter, error) {
	WarnIfSimulated(config.SigningKey{Devices: key.Devices}, log)
	members, err := Members(key.Public, key.Devices, drivers)
	if err != nil {
		return nil, err
	}
	return hsmpool.OpenDecrypter(key.Public, hsmpool.PoolOptions{Logger: log}, members...)
}
