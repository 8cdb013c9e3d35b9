package backends

import (
	"errors"
	"fmt"
	"log/slog"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/hsmpool/pkcs11"
	"github.com/qifeng-gateway/qifeng/hsmpool/sdf"
	"github.com/qifeng-gateway/qifeng/hsmpool/simulator"
	"github.com/qifeng-gateway/qifeng/internal/config"
)

// A Signer is a configured key, ready to sign.
type Signer struct {
	hsmpool.Signer
	Close    func()
	sessions int // 0 in software
}

// ErrNoDriver is for a device that names a driver which the program was not given.
var ErrNoDriver = errors.New("this program has no such HSM driver; a Go program gives its own to proxy.Serve, in Options.Drivers")

// OpenSigner loads the drivers of a key's devices, and self-tests each.
func OpenSigner(key config.SigningKey, drivers map[string]hsmpool.Driver, options hsmpool.PoolOptions) (*Signer, error) {
	if key.Software != nil {
		signer, err := hsmpool.Software(key.Software)
		return &Signer{Signer: signer, Close: func() {}}, err
	}
	members, err := Members(key.Public, key.Devices, drivers)
	if err != nil {
		return nil, err
	}
	sessions := 0
	for _, member := range members {
		sessions += member.Sessions
	}
	options.SkipVerify = key.SkipVerify
	pool, err := hsmpool.OpenPool(key.Public, options, members...)
	if err != nil {
		return nil, err
	}
	return &Signer{pool, pool.Close, sessions}, nil
}

// Members loads the drivers of a key's devices.
func Members(key *envelope.PublicKey, devices []config.Device, drivers map[string]hsmpool.Driver) (members []hsmpool.Member, _ error) {
	for _, device := range devices {
		member, err := loadDriver(key, device, drivers)
		if err != nil {
			return nil, fmt.Errorf("device %s: %w", device.Name, err)
		}
		members = append(members, member)
	}
	return members, nil
}

func loadDriver(key *envelope.PublicKey, device config.Device, drivers map[string]hsmpool.Driver) (member hsmpool.Member, err error) {
	member = hsmpool.Member{Name: device.Name, Sessions: device.Sessions, Timeout: device.Timeout, Simulated: IsSimulated(device)}
	switch own := device.Own; {
	case own != nil && drivers[own.Name] == nil:
		err = fmt.Errorf("driver %q: %w", own.Name, ErrNoDriver)
	case own != nil:
		member.Device, member.Form, err = drivers[own.Name](hsmpool.DeviceConfig{Name: device.Name, PIN: own.PIN, Key: key})
	case device.PKCS11 != nil:
		member.Form = device.PKCS11.Dialect.Form
		member.Device, err = pkcs11.Load(*device.PKCS11)
	default:
		if member.Form = sdf.Form(); device.SDF.Decrypts {
			member.Form = hsmpool.Form{Input: hsmpool.C1C3C2}
		}
		member.Device, err = sdf.Load(*device.SDF)
	}
	return member, err
}

// IsSimulated reports whether a device is the simulator.
func IsSimulated(device config.Device) bool {
	return device.PKCS11 != nil && simulator.IsLibrary(device.PKCS11.Module) || device.SDF != nil && simulator.IsLibrary(device.SDF.Library)
}

// WarnIfSimulated logs each of a key's devices that is the simulator.
func WarnIfSimulated(key config.SigningKey, log *slog.Logger) {
	for _, device := range key.Devices {
		if IsSimulated(device) {
			log.Warn("this device is simulated, and does not protect its key", "device", device.Name)
		}
	}
}
