package hsm

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/hsmpool/simulator"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/live"
	"github.com/qifeng-gateway/qifeng/internal/live/backends"
)

// MostSimulated is how many simulated devices a benchmark may have.
const MostSimulated = 16

// A Subject is a key to measure, and the devices that hold it.
type Subject struct {
	Description string
	Simulated   bool // any of them is
	Key         config.SigningKey
	// Count is how many devices were asked for, and Most how many Members can give.
	Count, Most int

	another func() (config.Device, error)
}

// Configured picks a device of a gateway.yaml by its name, or with none, all those of the first key.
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
			return Subject{Description: "A software key, and no device", Key: key}, nil
		}
		key.Devices = slices.DeleteFunc(key.Devices, func(d config.Device) bool { return name != "" && d.Name != name })
		var names []string
		for _, device := range key.Devices {
			if backends.IsSimulated(device) {
				device.Name += " (simulated)"
			}
			names = append(names, device.Name)
		}
		if n := len(names); n > 0 {
			return Subject{
				Description: "Device " + strings.Join(names, ", device "), Simulated: slices.ContainsFunc(key.Devices, backends.IsSimulated),
				Key: key, Count: n, Most: n,
			}, nil
		}
	}
	return Subject{}, fmt.Errorf("%s has no device named %q", configPath, name)
}

// WithSimulated calls measure with so many simulated devices, in a temporary folder. For 0 there is one, and more on demand.
func WithSimulated(through string, count int, settings simulator.Settings, measure func(Subject) error) error {
	dir, err := os.MkdirTemp("", "qifeng-hsm-")
	if err != nil {
		return err
	}
	var running []*simulator.Device
	defer func() {
		for _, device := range running {
			device.Close()
		}
		_ = os.RemoveAll(dir)
	}()
	var keyFile string // the first makes it
	start := func() (config.SigningKey, error) {
		name := fmt.Sprint("simulated-", len(running)+1)
		simulation := &Simulation{Dir: filepath.Join(dir, name), Key: keyFile, Interface: through, Settings: settings}
		device, key, err := simulation.start()
		if err == nil {
			running, keyFile, key.Devices[0].Name = append(running, device), simulation.Key, name
		}
		return key, err
	}
	key, err := start()
	if err != nil {
		return err
	}
	rate := "with no limit on their rate"
	if settings.TPS > 0 {
		rate = fmt.Sprintf("at most %d a second", settings.TPS)
	}
	return measure(Subject{
		Description: fmt.Sprintf("A device behind %s, set to make signatures in %s each, %s", through, settings.Latency, rate),
		Simulated:   true, Key: key, Count: max(count, 1), Most: cmp.Or(count, MostSimulated),
		another: func() (config.Device, error) {
			key, err := start()
			if err != nil {
				return config.Device{}, err
			}
			return key.Devices[0], nil
		},
	})
}

// Members loads the drivers of the first n devices, as a gateway would.
func (s *Subject) Members(n int) ([]hsmpool.Member, error) {
	for len(s.Key.Devices) < n {
		device, err := s.another()
		if err != nil {
			return nil, err
		}
		s.Key.Devices = append(s.Key.Devices, device)
	}
	backends.AddSpareSlots()
	return backends.Members(s.Key.Public, s.Key.Devices[:n], nil)
}
