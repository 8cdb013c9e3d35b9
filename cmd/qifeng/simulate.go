package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/hsmpool/pkcs11"
	"github.com/qifeng-gateway/qifeng/hsmpool/sdf"
	"github.com/qifeng-gateway/qifeng/hsmpool/simulator"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/files/durable"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/files/textfile"
)

type hsmCommand struct {
	Probe    probeCommand    `cmd:"" help:"List a device's slots, keys and mechanisms, find the dialect that works, and print its config."`
	Simulate simulateCommand `cmd:"" help:"Run a simulated device, and print its config."`
	Fault    faultCommand    `cmd:"" help:"Make a running simulated device fail, or recover."`
}

// deviceSpeed is by default that which Alibaba Cloud publishes for its virtual HSM.
type deviceSpeed struct {
	Latency time.Duration `default:"8ms" help:"The simulated device's time for one signature."`
	TPS     int           `default:"3000" help:"Its most signatures a second; 0 for no limit."`
}

type simulateCommand struct {
	Dir         string `arg:"" help:"The folder for its library, PIN and key. A later run reuses them."`
	Key         string `placeholder:"KEY.pem" help:"Hold this private key, in place of one of its own."`
	Interface   string `default:"pkcs11" enum:"pkcs11,sdf" help:"Which config to print. The library offers both: ${enum}."`
	deviceSpeed `embed:""`
	MaxSessions int                   `help:"Its most sessions; by default no limit."`
	PINTries    int                   `default:"3" help:"How many wrong PINs in a row lock it."`
	Mechanism   []simulator.Mechanism `placeholder:"NUMBER:TAKES:RETURNS" help:"Its PKCS#11 mechanisms, by default Sansec's six. TAKES is digest, message, message-no-z or ecdsa. RETURNS is raw, der or padded-der."`
	KeyType     uint                  `default:"0x80000004" help:"Its PKCS#11 key type."`
	FieldWidth  int                   `default:"64" help:"Its SDF field width: 32 or 64."`
}

func (c *simulateCommand) Run(ctx context.Context) error {
	device, key, err := c.start()
	if err != nil {
		return err
	}
	defer device.Close()
	fmt.Printf("# A SIMULATED device, which does not protect its key. Under signing.keys:\n%s", key.Devices[0].KeyYAML(filepath.Join(c.Dir, simulatedPublicKey)))
	fmt.Fprintf(os.Stderr, "The simulated device is listening: %s a signature, %d a second. Ctrl-C stops it.\n", c.Latency, c.TPS)
	<-ctx.Done()
	return nil
}

const simulatedPublicKey = "device.pub.pem"

// start returns the running device, and the config of its key.
func (c *simulateCommand) start() (device *simulator.Device, key config.SigningKey, err error) {
	settings, pin, err := c.prepare()
	if err != nil {
		return nil, key, err
	}
	if device, err = simulator.Start(c.Dir, settings); err != nil {
		return nil, key, err
	}
	publicPath := filepath.Join(c.Dir, simulatedPublicKey)
	public, err := keyfile.EncodePublic(&settings.Key.PublicKey)
	if err = errors.Join(err, durable.Replace(publicPath, 0o644, durable.Bytes(public))); err == nil {
		key.Public, err = keyfile.Public(publicPath)
	}
	if err != nil {
		device.Close()
		return nil, key, err
	}

	entry := config.Device{Name: "simulated", Sessions: config.DefaultSessions, PIN: pin}
	if c.Interface == "sdf" {
		entry.SDF = &sdf.Config{Library: device.Library(), KeyIndex: simulator.KeyIndex, Password: settings.PIN}
	} else {
		entry.PKCS11 = &pkcs11.Config{Module: device.Library(), Token: simulator.TokenLabel, Key: simulator.KeyLabel, PIN: settings.PIN, Dialect: c.dialect()}
	}
	key.Devices = []config.Device{entry}
	return device, key, nil
}

// prepare makes the folder's PIN and key, unless it has them.
func (c *simulateCommand) prepare() (settings simulator.Settings, pin config.PINSource, err error) {
	settings = simulator.Settings{
		Latency: c.Latency, TPS: c.TPS, MaxSessions: c.MaxSessions, PINTries: c.PINTries,
		Mechanisms: c.Mechanism, KeyType: c.KeyType, FieldWidth: c.FieldWidth,
	}
	if c.Dir, err = filepath.Abs(c.Dir); err == nil {
		err = os.MkdirAll(c.Dir, 0o700)
	}
	if err != nil {
		return settings, pin, err
	}
	pin.File = filepath.Join(c.Dir, "pin")
	made := []error{textfile.Create(pin.File, []byte(rand.Text()+"\n"), 0o600)}
	if c.Key == "" {
		c.Key = filepath.Join(c.Dir, "own.key.pem")
		made = append(made, keyfile.Generate(filepath.Join(c.Dir, "own")))
	}
	for _, err := range made {
		if err != nil && !errors.Is(err, os.ErrExist) {
			return settings, pin, err
		}
	}
	if settings.PIN, err = pin.Read(); err == nil {
		settings.Key, err = keyfile.Private(c.Key)
	}
	return settings, pin, err
}

// dialect is the one that its first mechanism claims, rightly or not.
func (c *simulateCommand) dialect() pkcs11.Dialect {
	dialect := pkcs11.Presets()["sansec"]
	dialect.KeyType = cmp.Or(c.KeyType, dialect.KeyType)
	if len(c.Mechanism) > 0 {
		first := c.Mechanism[0]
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

type faultCommand struct {
	Dir   string `arg:"" help:"The simulated device's folder."`
	Fault string `arg:"" help:"One of drop-sessions, log-out, vanish, hang, hang-one, wrong-signatures, change-pin, fail-logins, no-memory, vague-refusals and recover."`
}

func (c *faultCommand) Run() error { return simulator.InjectAt(c.Dir, simulator.Fault(c.Fault)) }
