package check

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"syscall"

	"github.com/emmansun/gmsm/smx509"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/live/backends"
	"github.com/qifeng-gateway/qifeng/internal/transport/tlcp"
)

// tlcpTrials try the certificates of one side, if it has any, and each device that has one of their keys.
func (o *deviceOpener) tlcpTrials(name string, side *tlcp.Config, all []config.TLCPKeys) (trials []trial) {
	if side == nil || side.Sign.Chain == nil {
		return nil
	}
	period := func(use string, c *smx509.Certificate) trial {
		return periodsTrial(name+use+".certificate", renewalHint, envelope.Validity{NotBefore: c.NotBefore, NotAfter: c.NotAfter})
	}
	trials = []trial{period(".signing", side.Sign.Chain[0]), period(".encryption", side.Encrypt.Chain[0])}
	keys, inDevices := keysOf(side, all)
	if !inDevices {
		return trials
	}
	trials = append(trials, o.trials(name+".signing", keys.Signing)...)
	for _, device := range keys.Encryption.Devices {
		alone := config.TLCPKeys{Section: name, Config: new(tlcp.Config), Encryption: config.DecryptionKey{Public: keys.Encryption.Public, Devices: []config.Device{device}}}
		trials = append(trials, trial{name + ".encryption in " + device.Name, func(context.Context) (string, error) {
			return o.withKeys(alone.Config, []config.TLCPKeys{alone}, func() (string, error) { // opening has it decrypt
				if backends.IsSimulated(device) {
					return "", warnf("it decrypts, but it is simulated, and does not protect its key")
				}
				return "it decrypts, which serves the ECC suites, but not ECDHE", nil
			})
		}, decryptionHint})
	}
	return trials
}

func keysOf(side *tlcp.Config, all []config.TLCPKeys) (keys config.TLCPKeys, inDevices bool) {
	i := slices.IndexFunc(all, func(k config.TLCPKeys) bool { return k.Config == side })
	if i < 0 {
		return keys, false
	}
	return all[i], true
}

// withKeys has the devices of one side, if it has any, open for some work.
func (o *deviceOpener) withKeys(side *tlcp.Config, all []config.TLCPKeys, work func() (string, error)) (string, error) {
	keys, inDevices := keysOf(side, all)
	if !inDevices {
		return work()
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	var pins []config.PINSource
	for _, device := range slices.Concat(keys.Signing.Devices, keys.Encryption.Devices) {
		if pins = append(pins, device.PIN); slices.Contains(o.refused, device.PIN) {
			return "", fmt.Errorf("not tried, since another entry has its PIN: %w", hsmpool.ErrPIN)
		}
	}
	release, err := backends.Borrow(slog.New(slog.DiscardHandler), keys)
	if errors.Is(err, hsmpool.ErrPIN) {
		o.refused = append(o.refused, pins...)
	}
	if err != nil {
		return "", err
	}
	defer release()
	return work()
}

// tlcpHint is for a handshake that failed, whose error names the cause as far as this side can know it.
func tlcpHint(err error) string {
	switch {
	case errors.Is(err, tlcp.ErrNotTLCP):
		return "That port does not speak TLCP. Correct the address, or use tls in place of tlcp."
	case errors.As(err, new(smx509.UnknownAuthorityError)):
		return "Give the CA of the server's certificates as tlcp.ca."
	case errors.As(err, new(smx509.HostnameError)):
		return "Use a name that the server's signing certificate has, or give it as tlcp.server_name."
	case errors.As(err, new(smx509.CertificateInvalidError)):
		return "The server needs new certificates, or this machine's clock is wrong."
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, syscall.ECONNRESET):
		return "The server hung up. It may not speak TLCP, or be an older device that needs no_extensions, ecdhe_length_prefix, sign_transcript or one_certificate."
	}
	return "Compare the certificates and suites under tlcp with what the server accepts. Its log says why it refused: see docs/operators/tlcp.md."
}
