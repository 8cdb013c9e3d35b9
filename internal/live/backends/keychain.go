package backends

import (
	"crypto"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"sync"

	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/config"
)

// A Keychain keeps TLCP's keys open in their devices. All who name the same key share its
// sessions, so a reload needs no second set, for which a token may have no room.
type Keychain struct {
	Drivers map[string]hsmpool.Driver
	Log     *slog.Logger

	mu   sync.Mutex
	held []*heldKey
}

type heldKey struct {
	config any // a SigningKey or a DecryptionKey
	key    crypto.PrivateKey
	close  func()
	users  int
	// refusal is kept for a wrong PIN, since each try counts towards the token's lock.
	refusal error
}

// Open puts the keys into their configs, once each device has passed a test. They stay open until release.
func (k *Keychain) Open(sections ...config.TLCPKeys) (release func(), _ error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	var taken []*heldKey
	take := func(name string, key any, devices []config.Device, into *crypto.PrivateKey) error {
		if devices == nil {
			return nil
		}
		held, err := k.find(key)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		held.users++
		taken, *into = append(taken, held), held.key
		return nil
	}
	for _, s := range sections {
		err := take(s.Section+".signing", s.Signing, s.Signing.Devices, &s.Config.Sign.Key)
		if err == nil {
			err = take(s.Section+".encryption", s.Encryption, s.Encryption.Devices, &s.Config.Encrypt.Key)
		}
		if err != nil {
			k.drop(taken)
			return nil, err
		}
	}
	return sync.OnceFunc(func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.drop(taken)
	}), nil
}

// Borrow is Open for a command. It takes one session of each device, since a running gateway or adapter may hold the others.
func Borrow(log *slog.Logger, sections ...config.TLCPKeys) (release func(), _ error) {
	for _, s := range sections {
		for _, devices := range [][]config.Device{s.Signing.Devices, s.Encryption.Devices} {
			for i := range devices {
				devices[i].Sessions = 1
			}
		}
	}
	return (&Keychain{Log: log}).Open(sections...)
}

func (k *Keychain) find(key any) (*heldKey, error) {
	if i := slices.IndexFunc(k.held, func(h *heldKey) bool { return reflect.DeepEqual(h.config, key) }); i >= 0 {
		if k.held[i].refusal != nil {
			return nil, fmt.Errorf("not tried again with that PIN until a restart: %w", k.held[i].refusal)
		}
		return k.held[i], nil
	}
	held := &heldKey{config: key}
	if held.refusal = k.open(held); held.refusal == nil || errors.Is(held.refusal, hsmpool.ErrPIN) {
		k.held = append(k.held, held)
	}
	return held, held.refusal
}

func (k *Keychain) open(held *heldKey) error {
	AddSpareSlots()
	if key, signs := held.config.(config.SigningKey); signs {
		WarnIfSimulated(key, k.Log)
		signer, err := OpenSigner(key, k.Drivers, hsmpool.PoolOptions{Logger: k.Log})
		if err == nil {
			held.key, held.close = hsmpool.AsCryptoSigner(signer), signer.Close
		}
		return err
	}
	decrypter, err := openDecrypter(held.config.(config.DecryptionKey), k.Drivers, k.Log)
	if err == nil {
		held.key, held.close = decrypter, decrypter.Close
	}
	return err
}

func (k *Keychain) drop(taken []*heldKey) {
	for _, held := range taken {
		if held.users--; held.users == 0 {
			held.close()
			k.held = slices.DeleteFunc(k.held, func(h *heldKey) bool { return h == held })
		}
	}
}

// Close lets go of every device, whoever has yet to release it. Nothing may be released afterwards.
func (k *Keychain) Close() {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, held := range k.held {
		if held.refusal == nil {
			held.close()
		}
	}
	k.held = nil
}
