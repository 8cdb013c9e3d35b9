package hsm

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/hsmpool/pkcs11"
	"github.com/qifeng-gateway/qifeng/hsmpool/sdf"
	"github.com/qifeng-gateway/qifeng/hsmpool/simulator"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/files/durable"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/files/textfile"
)

// A Simulation is a simulated device that keeps its library, PIN and key in Dir.
type Simulation struct {
	Dir       string
	Key       string // a private key's file, in place of one of its own
	Interface string
	Settings  simulator.Settings
}

// Run prints the device's config, and serves until ctx ends.
func (s *Simulation) Run(ctx context.Context) error {
	device, key, err := s.start()
	if err != nil {
		return err
	}
	defer device.Close()
	fmt.Printf("# A SIMULATED device, which does not protect its key. Under signing.keys:\n%s", key.Devices[0].KeyYAML(filepath.Join(s.Dir, simulatedPublicKey)))
	fmt.Fprintf(os.Stderr, "The simulated device is listening: %s a signature, %d a second. Ctrl-C stops it.\n", s.Settings.Latency, s.Settings.TPS)
	<-ctx.Done()
	return nil
}

const simulatedPublicKey = "device.pub.pem"

// start returns the running device, and the config of its key.
func (s *Simulation) start() (device *simulator.Device, key config.SigningKey, err error) {
	settings, pin, err := s.prepare()
	if err != nil {
		return nil, key, err
	}
	if device, err = simulator.Start(s.Dir, settings); err != nil {
		return nil, key, err
	}
	publicPath := filepath.Join(s.Dir, simulatedPublicKey)
	public, err := keyfile.EncodePublic(&settings.Key.PublicKey)
	if err = errors.Join(err, durable.Replace(publicPath, 0o644, durable.Bytes(public))); err == nil {
		key.Public, err = keyfile.Public(publicPath)
	}
	if err != nil {
		device.Close()
		return nil, key, err
	}

	entry := config.Device{Name: "simulated", Sessions: config.DefaultSessions, PIN: pin}
	if s.Interface == "sdf" {
		entry.SDF = &sdf.Config{Library: device.Library(), KeyIndex: simulator.KeyIndex, Password: settings.PIN}
	} else {
		entry.PKCS11 = &pkcs11.Config{Module: device.Library(), Token: simulator.TokenLabel, Key: simulator.KeyLabel, PIN: settings.PIN, Dialect: s.dialect()}
	}
	key.Devices = []config.Device{entry}
	return device, key, nil
}

// prepare makes the folder's PIN and key, unless it has them.
func (s *Simulation) prepare() (settings simulator.Settings, pin config.PINSource, err error) {
	settings = s.Settings
	if s.Dir, err = filepath.Abs(s.Dir); err == nil {
		err = os.MkdirAll(s.Dir, 0o700)
	}
	if err != nil {
		return settings, pin, err
	}
	pin.File = filepath.Join(s.Dir, "pin")
	made := []error{textfile.Create(pin.File, []byte(rand.Text()+"\n"), 0o600)}
	if s.Key == "" {
		s.Key = filepath.Join(s.Dir, "own.key.pem")
		made = append(made, keyfile.Generate(filepath.Join(s.Dir, "own")))
	}
	for _, err := range made {
		if err != nil && !errors.Is(err, os.ErrExist) {
			return settings, pin, err
		}
	}
	if settings.PIN, err = pin.Read(); err == nil {
		settings.Key, err = keyfile.Private(s.Key)
	}
	return settings, pin, err
}

// dialect is the one that its first mechanism claims, rightly or not.
func (s *Simulation) dialect() pkcs11.Dialect {
	dialect := pkcs11.Presets()["sansec"]
	dialect.KeyType = cmp.Or(s.Settings.KeyType, dialect.KeyType)
	if len(s.Settings.Mechanisms) > 0 {
		first := s.Settings.Mechanisms[0]
		dialect.Mechanism = first.ID
		if strings.HasPrefix(first.Takes, "message") {
			dialect.Input = hsmpool.Message
		}
		if first.Returns != "raw" {
			dialect.Output = hsmpool.DER
		}
	}
	return dialect
}
