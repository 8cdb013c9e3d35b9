package backends

import (
	"errors"
	"log/slog"
	"os"
	"reflect"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/state/keypub"
)

// A Sealing is the gateway's batcher, and the signers that it has open.
type Sealing struct {
	*hsmpool.Batcher
	drivers map[string]hsmpool.Driver
	log     *slog.Logger
	open    []openedKey
}

type openedKey struct {
	*Signer
	config.ScheduledKey
}

// AddSpareSlots is for a process that signs with a device. A call into a driver keeps its scheduler slot
// until the runtime notices that it is blocked, which may take 10 ms. Under load four calls are out at a time.
var AddSpareSlots = sync.OnceFunc(func() {
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + 4)
	}
})

// OpenSealing returns once a key is ready to sign.
func OpenSealing(signing config.Signing, drivers map[string]hsmpool.Driver, log *slog.Logger) (*Sealing, error) {
	batcher, err := hsmpool.NewBatcher(hsmpool.Options{BatchSize: signing.BatchSize, MaxRate: signing.MaxRate})
	if err != nil {
		return nil, err
	}
	s := &Sealing{Batcher: batcher, drivers: drivers, log: log}
	if err = s.Use(signing); err == nil {
		err = s.Ready()
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Use changes nothing if it fails. It also opens the keys whose time is yet to
// come, so that a mistake shows now and not at the rotation.
func (s *Sealing) Use(signing config.Signing) error {
	if !slices.ContainsFunc(signing.Keys, func(k config.ScheduledKey) bool { return k.Covers(time.Now()) }) {
		return errors.New("no signing key is valid now")
	}
	var next []openedKey
	var schedule []hsmpool.ScheduledSigner
	sessions := 0
	for _, key := range signing.Keys {
		if key.Expired() {
			continue
		}
		signer, err := s.signerOf(key.SigningKey, signing.OutageTimeout)
		if err != nil {
			closeBesides(next, s.open)
			return err
		}
		next, schedule = append(next, openedKey{signer, key}), append(schedule, hsmpool.ScheduledSigner{Signer: signer.Signer, Validity: key.Validity})
		sessions = max(sessions, signer.sessions)
	}
	if sessions > 0 {
		AddSpareSlots()
	}
	s.Reschedule(sessions, schedule...)
	closeBesides(s.open, next)
	s.open = next
	return nil
}

// Published returns a config's keys, with the signers that are open.
func (s *Sealing) Published(cfg *config.Gateway) keypub.Keys {
	keys := keypub.Keys{Authorities: cfg.Authorities, Withdrawn: cfg.Signing.Withdrawn}
	for _, k := range cfg.Signing.Keys {
		key := keypub.Key{TrustedKey: envelope.TrustedKey{Key: k.Public, Validity: k.Validity}}
		if i := slices.IndexFunc(s.open, func(open openedKey) bool { return open.Public.ID() == k.Public.ID() }); i >= 0 {
			key.Signer = hsmpool.AsCryptoSigner(s.open[i].Signer.Signer)
		}
		keys.Listed = append(keys.Listed, key)
	}
	return keys
}

// signerOf leaves the sessions of unchanged devices as they are.
func (s *Sealing) signerOf(key config.SigningKey, patience time.Duration) (*Signer, error) {
	for _, k := range s.open {
		if reflect.DeepEqual(k.SigningKey, key) {
			return k.Signer, nil
		}
	}
	WarnIfSimulated(key, s.log)
	return OpenSigner(key, s.drivers, hsmpool.PoolOptions{Patience: patience, Logger: s.log})
}

func closeBesides(keys, kept []openedKey) {
	for i, key := range keys {
		same := func(k openedKey) bool { return k.Signer == key.Signer }
		if !slices.ContainsFunc(kept, same) && !slices.ContainsFunc(keys[:i], same) {
			key.Close()
		}
	}
}

// Close ends the signers first, so that no batch waits for a lost device.
func (s *Sealing) Close() {
	closeBesides(s.open, nil)
	s.Batcher.Close()
}

// Seal waits for the seal record over a hash.
func (s *Sealing) Seal(hash envelope.Digest) (record []byte, _ error) {
	done := make(chan error, 1)
	if err := s.Submit(hash, func(seal []byte, err error) {
		record = slices.Clone(seal)
		done <- err
	}); err != nil {
		return nil, err
	}
	err := <-done
	return record, err
}
