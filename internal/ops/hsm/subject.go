package hsm

import (
	"fmt"
	"log/slog"
	"os"

	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/hsmpool/simulator"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/live"
	"github.com/qifeng-gateway/qifeng/internal/live/backends"
)

// A Subject is a key to measure, in at most one device.
type Subject struct {
	Description string
	Simulated   bool
	key         config.SigningKey
}

// Configured picks a device of a gateway.yaml by its name, or with none, the first.
func Configured(configPath, name string) (Subject, error) {
	cfg, err := live.Load(configPath)
	if err != nil {
		return Subject{}, err
	}
	for _, scheduled := range cfg.Signing.Keys {
		key := scheduled.SigningKey
		if scheduled.Expired() {
			continue
		} else if key.Software != nil && name == "" {
			return Subject{"A software key, and no device", false, key}, nil
		}
		for _, device := range key.Devices {
			if name == "" || name == device.Name {
				key.Devices = []config.Device{device}
				return Subject{"Device " + device.Name, backends.IsSimulated(device), key}, nil
			}
		}
	}
	return Subject{}, fmt.Errorf("%s has no device named %q", configPath, name)
}

// WithSimulated calls measure with a simulated device in a temporary folder.
func WithSimulated(through string, settings simulator.Settings, measure func(Subject) error) error {
	dir, err := os.MkdirTemp("", "qifeng-hsm-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	device, key, err := (&Simulation{Dir: dir, Interface: through, Settings: settings}).start()
	if err != nil {
		return err
	}
	defer device.Close()
	return measure(Subject{fmt.Sprintf("Device behind %s, set to %s a signature and at most %d a second", through, settings.Latency, settings.TPS), true, key})
}

// Open returns the key's signer, and what closes it.
func (s Subject) Open(sessions int, log *slog.Logger) (hsmpool.Signer, func(), error) {
	for i := range s.key.Devices {
		s.key.Devices[i].Sessions = sessions
	}
	signer, err := backends.OpenSigner(s.key, nil, hsmpool.PoolOptions{Logger: log})
	if err != nil {
		return nil, nil, err
	}
	return signer, signer.Close, nil
}
