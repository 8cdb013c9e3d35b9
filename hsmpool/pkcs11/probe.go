//go:build cgo

package pkcs11

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/emmansun/gmsm/sm2"
	p11 "github.com/miekg/pkcs11"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/hsmpool"
)

// Tokens lists a module's tokens. It needs no PIN.
func Tokens(modulePath string) ([]Token, error) {
	d, err := load(Config{Module: modulePath})
	if err != nil {
		return nil, err
	}
	if err := d.module.attach(d); err != nil {
		return nil, err
	}
	defer d.Disconnect()
	tokens, err := d.module.tokens()
	for i := 0; i < len(tokens) && err == nil; i++ {
		tokens[i].Mechanisms, err = d.module.mechanisms(tokens[i].Slot)
	}
	return tokens, err
}

func (m *module) mechanisms(slot uint) (ids []uint, err error) {
	mechanisms, err := m.GetMechanismList(slot)
	for _, mechanism := range mechanisms {
		ids = append(ids, mechanism.Mechanism)
	}
	slices.Sort(ids)
	return ids, classify("listing mechanisms", err)
}

// Keys logs in to config's token, once, and lists its private keys, or only
// config.Key if that is set. Each SM2 key signs a self-test under every
// mechanism that might be SM2. public, if not nil, replaces the token's own
// word for the public key.
func Keys(config Config, public *envelope.PublicKey) ([]Key, error) {
	d, err := load(config)
	if err != nil {
		return nil, err
	}
	defer d.Disconnect()
	if err := d.Connect(); err != nil {
		return nil, err
	}
	s, err := d.openSession()
	if err != nil {
		return nil, err
	}
	defer s.Close()
	if err := s.login(); err != nil {
		return nil, err
	}
	mechanisms, mechanismsErr := d.module.mechanisms(uint(d.slot.Load()))
	objects, objectsErr := d.module.findObjects(s.handle, p11.CKO_PRIVATE_KEY)
	if err := errors.Join(mechanismsErr, objectsErr); err != nil {
		return nil, err
	}
	mechanisms = slices.DeleteFunc(mechanisms, func(id uint) bool { return !s.mightBeSM2(id) })

	var keys []Key
	for _, object := range objects {
		key := Key{Label: string(s.attribute(object, p11.CKA_LABEL))}
		if config.Key != "" && key.Label != config.Key {
			continue
		}
		key.Type = uint(binary.NativeEndian.Uint64(append(s.attribute(object, p11.CKA_KEY_TYPE), make([]byte, 8)...)))
		if key.Public = cmp.Or(public, s.publicKey(object)); key.Public != nil {
			for _, mechanism := range mechanisms {
				key.Trials = append(key.Trials, trialSession{s, object, mechanism}.try(key))
			}
		}
		keys = append(keys, key)
	}
	return keys, nil
}

func (s *session) mightBeSM2(mechanism uint) bool {
	if mechanism < p11.CKM_VENDOR_DEFINED && mechanism != p11.CKM_ECDSA {
		return false
	}
	info, err := s.module.GetMechanismInfo(uint(s.slot.Load()), []*p11.Mechanism{p11.NewMechanism(mechanism, nil)})
	return err != nil || info.Flags&p11.CKF_SIGN != 0
}

// attribute returns nil for one that the object lacks or keeps to itself.
func (s *session) attribute(object p11.ObjectHandle, kind uint) []byte {
	values, err := s.module.GetAttributeValue(s.handle, object, []*p11.Attribute{p11.NewAttribute(kind, nil)})
	if err != nil {
		return nil
	}
	return values[0].Value
}

// publicKey looks for the point on the private key, and on public keys of the same ID or label.
func (s *session) publicKey(private p11.ObjectHandle) *envelope.PublicKey {
	holders := []p11.ObjectHandle{private}
	for _, link := range []uint{p11.CKA_ID, p11.CKA_LABEL} {
		if value := s.attribute(private, link); len(value) > 0 {
			found, _ := s.module.findObjects(s.handle, p11.CKO_PUBLIC_KEY, p11.NewAttribute(link, value))
			holders = append(holders, found...)
		}
	}
	for _, holder := range holders {
		if key := parsePoint(s.attribute(holder, p11.CKA_EC_POINT)); key != nil {
			return key
		}
	}
	return nil
}

// parsePoint takes X || Y bare, after 0x04, or that again in an octet string.
func parsePoint(value []byte) *envelope.PublicKey {
	prefix := len(value) - 64
	if prefix < 0 || !bytes.HasSuffix([]byte{0x04, 0x41, 0x04}, value[:prefix]) {
		return nil
	}
	point, err := sm2.NewPublicKey(append([]byte{0x04}, value[prefix:]...))
	if err != nil {
		return nil
	}
	key, _ := envelope.NewPublicKey(point)
	return key
}

// A trialSession signs with one key and mechanism.
type trialSession struct {
	*session
	object    p11.ObjectHandle
	mechanism uint
}

func (t trialSession) Sign(input []byte) ([]byte, error) { return t.sign(t.mechanism, t.object, input) }

func (t trialSession) try(key Key) Trial {
	trial := Trial{Dialect: Dialect{Mechanism: t.mechanism, KeyType: key.Type}}
	for _, input := range []hsmpool.Input{hsmpool.Digest, hsmpool.Message} {
		for _, output := range []hsmpool.Output{hsmpool.Raw, hsmpool.DER} {
			form := hsmpool.Form{Input: input, Output: output}
			if trial.Err = form.SelfTest(t, key.Public); trial.Err == nil {
				trial.Form = form
				return trial
			}
		}
	}
	return trial
}
