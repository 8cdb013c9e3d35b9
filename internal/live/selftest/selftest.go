// Package selftest holds this build's SM2, SM3 and SM4, on this processor,
// against answers that OpenSSL gave.
package selftest

import (
	"bytes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/emmansun/gmsm/sm2"
	"github.com/emmansun/gmsm/sm3"
	"github.com/emmansun/gmsm/sm4"

	"github.com/qifeng-gateway/qifeng/envelope"
)

// A test's answer is in hex. One that has none is judged by its error alone.
type test struct {
	name    string
	compute func() ([]byte, error)
	answer  string
}

// The key protects nothing. The signature and the ciphertext are of "abc".
const (
	privateKey = "5e244f5e360135344a5b814100bb97641bf8174acf4d31421bdfd1d90e481ceb"
	signature  = "bb671d1d02b3bc2c19ae9a47df0a7685e5df0c95abd2ef3b0ae37492de2e7626" + "8834afbd61b4209c1997726551b88adf40ad208243ad49b810eb92909d1ee08d"
	ciphertext = "04dedaf9533faec94db01df7a0eaeec8e505e46e8c76b405e744a59b50c914f93f" + "5d6d8f49b9ee2a0c2d88e2f95ee21233faba61d5b9638433947539551c182869" +
		"338190d69e22ff976352f6fa0fec21a846880726d59352f01d8d7f53d708d1f2" + "5af520"
	blockKey = "0123456789abcdeffedcba9876543210"
)

var abc = []byte("abc")

// Each may rely on those before it. Long inputs reach the vector code that short ones do not.
var tests = []test{
	{"SM3", func() ([]byte, error) { return digest(abc), nil }, "66c7f0f462eeedd9d1f2d46bdc10e4e24167c4875cf2f7a2297da02b8f4ba8e0"},
	{"SM3 of many blocks", func() ([]byte, error) { return digest(text(1000)), nil }, "9b23184f4133e8ec1069d0f96f4a8a39de30fca751195c52794bd11d50407132"},
	{"SM3 of a tree, in lanes", treeRoot, "3611af3c6f2d1c43b43dd4b19b920208f1e5d6f4e5fdf9cfe622c5d87b3241da"},
	{"SM3 of a burst, in lanes", hashBurst, ""},
	{"SM4", encryptBlock, "681edf34d206965e86b3e94f536e4246"},
	{"SM4-GCM", sealAndOpen, "56d90d481e2ddb291918be40aa4b6dd211e2b0650508d930594f7c8b99388d1f"},
	{"SM2 verification", func() ([]byte, error) { return nil, verify(envelope.Signature(unhex(signature))) }, ""},
	{"SM2 signing", sign, ""},
	{"SM2 decryption", func() ([]byte, error) { return decrypt(unhex(ciphertext)) }, "616263"},
	{"SM2 encryption", encrypt, "616263"},
	{"SM4-GCM of an answer, in lanes", encryptAnswer, ""},
}

// Run names the first test that fails.
func Run() error { return run(tests) }

func run(tests []test) error {
	for _, t := range tests {
		got, err := t.compute()
		if err == nil && hex.EncodeToString(got) != t.answer {
			err = errors.New("the answer is wrong")
		}
		if err != nil {
			return fmt.Errorf("the self-test of %s failed: %w; this binary or this machine must not be used", t.name, err)
		}
	}
	return nil
}

func unhex(constant string) []byte {
	decoded, _ := hex.DecodeString(constant) // a damaged one fails its test
	return decoded
}

func text(size int) []byte {
	return bytes.Repeat([]byte("abcdefghijklmnopqrstuvw"), size/23+1)[:size]
}

func digest(message []byte) []byte { return new(sm3.Sum(message))[:] }

// messages fill the widest lanes twice, and leave some over.
const messages = 37

func treeRoot() ([]byte, error) {
	leaves := make([]envelope.Digest, messages)
	for i := range leaves {
		leaves[i][0] = byte(i)
	}
	statement := new(envelope.Tree).Build(leaves, envelope.KeyID{}, time.Now())
	return hex.DecodeString(regexp.MustCompile(`[0-9a-f]{64}`).FindString(string(statement)))
}

// hashBurst has no fixed answer, since a stream's head is random. So one stream is continued
// in bursts that are cut together, and also event by event, which uses no lanes.
func hashBurst() ([]byte, error) {
	singly, _, err := envelope.StartStream(nil, envelope.Head{AppID: "self-test"}, nil)
	if err != nil {
		return nil, err
	}
	bursts, want := make([]*envelope.StreamWriter, messages), make([]envelope.Digest, messages)
	for i := range bursts {
		bursts[i] = new(*singly)
	}
	for i := range messages {
		event := &envelope.Event{}
		event.Data = text(1 + 29*i)
		for _, w := range append([]*envelope.StreamWriter{singly}, bursts[i:]...) {
			if _, err := w.AppendEvent(nil, event); err != nil {
				return nil, err
			}
		}
		want[i] = singly.Cut()
	}
	got := make([]envelope.Digest, messages)
	if envelope.CutAll(bursts, got); !slices.Equal(got, want) {
		return nil, errors.New("a chain differs from that of lone events")
	}
	return nil, nil
}

// encryptAnswer has gmsm open what the profile's own SM4-GCM has made under a random key.
func encryptAnswer() ([]byte, error) {
	recipient, err := envelope.NewPublicKey(key().Public())
	if err != nil {
		return nil, err
	}
	response, _, err := envelope.NewResponse(envelope.Head{AppID: "self-test", Status: 200}, text(1000), recipient)
	if err != nil {
		return nil, err
	}
	var head struct {
		Encryption struct {
			WrappedKey []byte `json:"wrapped_key"`
		} `json:"encryption"`
	}
	record, _ := base64.StdEncoding.DecodeString(response.Head) // a damaged one fails next
	if err := json.Unmarshal(record, &head); err != nil {
		return nil, err
	}
	contentKey, err := decrypt(head.Encryption.WrappedKey)
	if err != nil {
		return nil, err
	}
	aead, err := newGCM(contentKey)
	if err != nil {
		return nil, err
	}
	opened, err := aead.Open(nil, make([]byte, aead.NonceSize()), response.Body, digest(append([]byte("BANK-RESPONSE-v1\n"), record...)))
	if err != nil || !bytes.Equal(opened, text(1000)) {
		return nil, errors.New("a ciphertext does not open")
	}
	return nil, nil
}

func encryptBlock() ([]byte, error) {
	block, err := sm4.NewCipher(unhex(blockKey))
	if err != nil {
		return nil, err
	}
	encrypted := make([]byte, sm4.BlockSize)
	block.Encrypt(encrypted, unhex(blockKey))
	return encrypted, nil
}

func newGCM(key []byte) (cipher.AEAD, error) {
	block, err := sm4.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCM(block)
}

func sealAndOpen() ([]byte, error) {
	aead, err := newGCM(unhex(blockKey))
	if err != nil {
		return nil, err
	}
	sealed := aead.Seal(nil, text(12), text(1000), text(50))
	if opened, err := aead.Open(nil, text(12), sealed, text(50)); err != nil || !bytes.Equal(opened, text(1000)) {
		return nil, errors.New("a ciphertext does not open")
	}
	if _, err := aead.Open(nil, text(12), sealed, text(49)); err == nil {
		return nil, errors.New("a ciphertext opens with other associated data")
	}
	return digest(sealed), nil
}

func key() *sm2.PrivateKey {
	private, _ := sm2.NewPrivateKey(unhex(privateKey)) // fails only for a number out of range
	return private
}

func verify(signature envelope.Signature) error {
	public, err := envelope.NewPublicKey(key().Public())
	switch {
	case err != nil:
		return err
	case !public.Verify(abc, signature):
		return errors.New("a good signature is refused")
	case public.Verify([]byte("abd"), signature):
		return errors.New("a bad signature is accepted")
	}
	return nil
}

// sign and encrypt are random, so their results go through what has known answers.
func sign() ([]byte, error) {
	signature, err := envelope.Sign(key(), abc)
	if err != nil {
		return nil, err
	}
	return nil, verify(signature)
}

func encrypt() ([]byte, error) {
	encrypted, err := sm2.Encrypt(rand.Reader, &key().PublicKey, abc, sm2.NewPlainEncrypterOpts(sm2.MarshalUncompressed, sm2.C1C3C2))
	if err != nil {
		return nil, err
	}
	return decrypt(encrypted)
}

func decrypt(encrypted []byte) ([]byte, error) {
	return key().Decrypt(rand.Reader, encrypted, sm2.NewPlainDecrypterOpts(sm2.C1C3C2))
}
