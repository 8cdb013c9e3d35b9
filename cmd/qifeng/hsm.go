package main

import (
	"context"
	"time"

	"github.com/qifeng-gateway/qifeng/hsmpool/simulator"
	"github.com/qifeng-gateway/qifeng/internal/ops/hsm"
)

type hsmCommand struct {
	Probe    probeCommand    `cmd:"" help:"List a device's slots, keys and mechanisms, find the dialect that works, and print its config."`
	Simulate simulateCommand `cmd:"" help:"Run a simulated device, and print its config."`
	Fault    faultCommand    `cmd:"" help:"Make a running simulated device fail, or recover."`
}

type probeCommand struct {
	Module    string        `xor:"library" required:"" type:"path" placeholder:"LIB.so" help:"The vendor's PKCS#11 module."`
	SDF       string        `xor:"library" required:"" type:"path" placeholder:"LIB.so" help:"The vendor's SDF library."`
	PINFile   string        `xor:"pin" type:"path" placeholder:"FILE" help:"Holds the PIN, which is tried once. Without a PIN, only slots and mechanisms are listed."`
	PINEnv    string        `xor:"pin" placeholder:"NAME" help:"The environment variable that holds the PIN."`
	Token     string        `placeholder:"LABEL" help:"The token to log in to, if there are several."`
	Key       string        `placeholder:"LABEL" help:"Try only this key. By default every SM2 key signs a test message."`
	KeyIndex  uint32        `default:"1" help:"The SDF key to try."`
	PublicKey string        `type:"path" placeholder:"PUB.pem" help:"The public key to expect, in place of the one that the device shows."`
	Timeout   time.Duration `default:"1m" help:"How long to wait for the device."`
}

func (c *probeCommand) Run(ctx context.Context) error { return (*hsm.Probe)(c).Run(ctx) }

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
	return (&hsm.Simulation{Dir: c.Dir, Key: c.Key, Interface: c.Interface, Settings: simulator.Settings{
		Latency: c.Latency, TPS: c.TPS, MaxSessions: c.MaxSessions, PINTries: c.PINTries,
		Mechanisms: c.Mechanism, KeyType: c.KeyType, FieldWidth: c.FieldWidth,
	}}).Run(ctx)
}

type faultCommand struct {
	Dir   string `arg:"" help:"The simulated device's folder."`
	Fault string `arg:"" help:"One of drop-sessions, log-out, vanish, hang, hang-one, wrong-signatures, change-pin, fail-logins, no-memory, vague-refusals and recover."`
}

func (c *faultCommand) Run() error { return simulator.InjectAt(c.Dir, simulator.Fault(c.Fault)) }
