package main

import (
	"fmt"
	"log/slog"

	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/hsmpool/pkcs11"
	"github.com/qifeng-gateway/qifeng/hsmpool/sdf"
	"github.com/qifeng-gateway/qifeng/hsmpool/simulator"
	"github.com/qifeng-gateway/qifeng/internal/config"
)

// An openedSigner is a configured key, ready to sign.
type openedSigner struct {
	hsmpool.Signer
	sessions int // 0 in software
	close    func()
}

func openSigner(key config.SigningKey, options hsmpool.PoolOptions) (*openedSigner, error) {
	if key.Software != nil {
		signer, err := hsmpool.Software(key.Software)
		return &openedSigner{Signer: signer, close: func() {}}, err
	}
	var members []hsmpool.Member
	sessions := 0
	for _, device := range key.Devices {
		member, err := loadDriver(device)
		if err != nil {
			return nil, fmt.Errorf("device %s: %w", device.Name, err)
		}
		members, sessions = append(members, member), sessions+device.Sessions
	}
	options.SkipVerify = key.SkipVerify
	pool, err := hsmpool.OpenPool(key.Public, options, members...)
	if err != nil {
		return nil, err
	}
	return &openedSigner{pool, sessions, pool.Close}, nil
}

func loadDriver(device config.Device) (member hsmpool.Member, err error) {
	member = hsmpool.Member{Name: device.Name, Sessions: device.Sessions, Timeout: device.Timeout, Simulated: isSimulated(device)}
	if device.PKCS11 != nil {
		member.Form = device.PKCS11.Dialect.Form
		member.Device, err = pkcs11.Load(*device.PKCS11)
	} else {
		member.Form = sdf.Form()
		member.Device, err = sdf.Load(*device.SDF)
	}
	return member, err
}

func isSimulated(device config.Device) bool {
	if device.PKCS11 != nil {
		return simulator.IsLibrary(device.PKCS11.Module)
	}
	return simulator.IsLibrary(device.SDF.Library)
}

func warnIfSimulated(key config.SigningKey, log *slog.Logger) {
	for _, device := range key.Devices {
		if isSimulated(device) {
			log.Warn("this device is simulated, and does not protect its key", "device", device.Name)
		}
	}
}
