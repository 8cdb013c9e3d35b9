// Package hsm explores a vendor's device, and runs a simulated one.
package hsm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/hsmpool/pkcs11"
	"github.com/qifeng-gateway/qifeng/hsmpool/sdf"
	"github.com/qifeng-gateway/qifeng/hsmpool/simulator"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/retry"
)

// A Probe is the flags of "qifeng hsm probe".
type Probe struct {
	Module, SDF, PINFile, PINEnv, Token, Key string
	KeyIndex                                 uint32
	PublicKey                                string
	Timeout                                  time.Duration
}

// Run reports on standard error, and prints only the config on standard output.
func (p *Probe) Run(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, p.Timeout, fmt.Errorf("the device did not answer within %s", p.Timeout))
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- p.probe() }() // a call into the library cannot be interrupted
	err, late := retry.Receive(ctx, done)
	return cmp.Or(late, err)
}

func report(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

func (p *Probe) probe() (err error) {
	if simulator.IsLibrary(p.Module + p.SDF) {
		report("This device is SIMULATED.")
	}
	var expected *envelope.PublicKey
	if p.PublicKey != "" {
		if expected, err = keyfile.Public(p.PublicKey); err != nil {
			return err
		}
	}
	device := config.Device{Sessions: config.DefaultSessions, PIN: config.PINSource{File: p.PINFile, Env: p.PINEnv}}
	if p.SDF != "" {
		return p.probeSDF(device, expected)
	}
	token, err := p.chooseToken()
	if err != nil {
		return err
	}
	if device.PIN == (config.PINSource{}) {
		report("Give --pin-file or --pin-env to list the keys and find their dialect.")
		return nil
	}
	return p.probeKeys(device, token, expected)
}

func (p *Probe) chooseToken() (string, error) {
	tokens, err := pkcs11.Tokens(p.Module)
	if err != nil {
		return "", err
	}
	for _, t := range tokens {
		report("slot %#x: token %q (%q, %q)\n  mechanisms: %#x", t.Slot, t.Label, t.Manufacturer, t.Model, t.Mechanisms)
	}
	switch {
	case len(tokens) == 0:
		return "", errors.New("the module shows no token")
	case len(tokens) > 1 && p.Token == "" && p.PINFile+p.PINEnv != "":
		return "", errors.New("there are several tokens; name one with --token, so that the PIN is tried on no other")
	}
	return cmp.Or(p.Token, tokens[0].Label), nil
}

func (p *Probe) probeKeys(device config.Device, token string, expected *envelope.PublicKey) error {
	pin, err := device.PIN.Read()
	if err != nil {
		return err
	}
	keys, err := pkcs11.Keys(pkcs11.Config{Module: p.Module, Token: token, Key: p.Key, PIN: pin}, expected)
	if err != nil {
		return err
	}
	usable := 0
	for _, key := range keys {
		report("key %q, of type %#x", key.Label, key.Type)
		if key.Public == nil {
			report("  the token shows no SM2 public key for it; if it is one, give --key and --public-key")
		}
		if dialect, ok := bestDialect(key.Trials); ok {
			usable++
			device.PKCS11 = &pkcs11.Config{Module: p.Module, Token: token, Key: key.Label, Dialect: dialect}
			if err := p.printConfig(device, key.Public); err != nil {
				return err
			}
		}
	}
	if usable == 0 {
		return fmt.Errorf("none of %d keys made an SM2 signature", len(keys))
	}
	return nil
}

// bestDialect reports each trial. It prefers one that takes a digest, since
// then Z does not depend on the device's idea of the user ID.
func bestDialect(trials []pkcs11.Trial) (best pkcs11.Dialect, ok bool) {
	for _, trial := range trials {
		if trial.Err != nil {
			report("  %#x: %v", trial.Mechanism, trial.Err)
			continue
		}
		report("  %#x: works, with input %s and output %s", trial.Mechanism, trial.Input, trial.Output)
		if !ok || trial.Input == hsmpool.Digest {
			best, ok = trial.Dialect, true
		}
	}
	return best, ok
}

func (p *Probe) probeSDF(device config.Device, expected *envelope.PublicKey) error {
	password, err := device.PIN.Read()
	if err != nil {
		return err
	}
	device.SDF = &sdf.Config{Library: p.SDF, KeyIndex: p.KeyIndex, Password: password}
	public, width, err := sdf.Probe(*device.SDF)
	if err != nil {
		return err
	}
	if expected != nil && expected.ID() != public.ID() {
		return fmt.Errorf("key %d is %s, and not the expected %s", p.KeyIndex, public.ID(), expected.ID())
	}
	report("key %d: works, with fields of %d bytes", p.KeyIndex, width)
	return p.printConfig(device, public)
}

func (p *Probe) printConfig(device config.Device, public *envelope.PublicKey) error {
	path := p.PublicKey
	if path == "" {
		text, err := keyfile.EncodePublic(public.Point())
		if err != nil {
			return err
		}
		path = filepath.Join("bank", public.ID().String()+".pub.pem")
		report("Save this as %s, beside the config:\n%s", path, strings.TrimSpace(string(text)))
	}
	fmt.Printf("    # Key %s. Put this under signing.keys.\n%s", public.ID(), device.KeyYAML(path))
	return nil
}
