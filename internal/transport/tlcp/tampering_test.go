package tlcp

import (
	"bytes"
	"encoding/asn1"
	"errors"
	"io"
	"math/big"
	"slices"
	"testing"

	"github.com/emmansun/gmsm/sm2"
)

// eachTake runs a test on what each side received, under both key exchanges, with and without client certificates.
func eachTake(t *testing.T, test func(*testing.T, take)) {
	t.Parallel()
	for _, m := range []meeting{{suite: ECDHEWithGCM, mutual: true}, {suite: ECCWithCBC, mutual: true}, {suite: ECCWithGCM}} {
		clientConfig, serverConfig := configs(m.suite)
		if !m.mutual {
			withoutCertificates(clientConfig, serverConfig)
		}
		client, server := takes(clientConfig, serverConfig)
		for _, good := range []take{client, server} {
			t.Run(good.name+"/"+m.suite.String(), func(t *testing.T) {
				if _, err := good.play(good.records...); err != nil {
					t.Fatal(err)
				}
				test(t, good)
			})
		}
	}
}

func alertOf(err error) Alert {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.alert
	}
	return alertCloseNotify
}

// inClear counts the records before the ChangeCipherSpec and the Finished.
func (t take) inClear() int { return len(t.records) - 2 }

func TestMessagesMayBeSplitAndJoinedInAnyWay(t *testing.T) {
	eachTake(t, func(t *testing.T, good take) {
		var messages []byte
		for _, r := range good.records[:good.inClear()] {
			messages = append(messages, r[headerSize:]...)
		}
		for _, size := range []int{1, 3, 100, len(messages)} {
			var records [][]byte
			for part := range slices.Chunk(messages, size) {
				records = append(records, record(recordHandshake, part...))
			}
			if _, err := good.play(append(records, good.records[good.inClear():]...)...); err != nil {
				t.Errorf("in records of %d bytes: %v", size, err)
			}
		}
	})
}

func TestAMessageOutOfPlaceIsRefused(t *testing.T) {
	eachTake(t, func(t *testing.T, good take) {
		for i, r := range good.records[:good.inClear()+1] {
			for how, records := range map[string][][]byte{
				"left out":                 good.with(i),
				"repeated":                 good.with(i, r, r),
				"late":                     slices.Concat(good.records[:i], [][]byte{good.records[i+1], r}, good.records[i+2:]),
				"after a ChangeCipherSpec": good.with(i, record(recordChangeCipherSpec, 1), r),
				"after data":               good.with(i, record(recordData, 'x'), r),
				"after an empty record":    good.with(i, record(recordHandshake), r),
				"after a HelloRequest":     good.with(i, message(0, raw(nil)), r),
			} {
				want := alertUnexpectedMessage
				switch optional := i == good.index(typeCertificateRequest); {
				case i == good.inClear() && (how == "repeated" || how == "after a ChangeCipherSpec"):
					want = alertBadRecordMAC // the second is no longer in clear
				case optional && how == "left out" && !good.config.CipherSuites[0].ecdhe():
					want = alertDecryptError // only the Finished shows it
				}
				if _, err := good.play(records...); alertOf(err) != want {
					t.Errorf("record %d, %s: got %v", i, how, err)
				}
			}
		}
	})
}

func TestNoMessageSpansTheChangeOfKeys(t *testing.T) {
	eachTake(t, func(t *testing.T, good take) {
		last := good.inClear() - 1
		longer := record(recordHandshake, append(good.records[last][headerSize:], byte(typeFinished))...)
		if _, err := good.play(good.with(last, longer)...); !says(err, "Finished came in place of the ChangeCipherSpec") {
			t.Errorf("got %v", err)
		}
	})
}

func TestWhatIsOversizedIsRefusedFromItsHeader(t *testing.T) {
	eachTake(t, func(t *testing.T, good take) {
		for i, r := range good.records[:good.inClear()] {
			for want, last := range map[Alert][]byte{
				alertIllegalParameter: record(recordHandshake, r[headerSize], 1, 0, 1),
				alertRecordOverflow:   appendHeader(nil, recordHandshake, maxBody+1),
				alertDecodeError:      message(messageType(r[headerSize]), raw(append(r[headerSize+messageHeaderSize:], 0))),
			} {
				if sent, err := good.play(append(good.records[:i:i], last)...); !endsWith(sent, want) {
					t.Errorf("record %d: got %v, and not alert %d", i, err, want)
				}
			}
		}
		if sent, err := good.play(record(recordHandshake, make([]byte, maxPlaintext+1)...)); !endsWith(sent, alertRecordOverflow) {
			t.Errorf("got %v", err)
		}
		i := good.index(typeCertificate)
		if many := slices.Repeat(certificateList{root.Chain[0].Raw}, maxCertificates+1); i >= 0 {
			if _, err := good.play(good.with(i, message(typeCertificate, many.write))...); !says(err, "more than 12 certificates") {
				t.Errorf("got %v", err)
			}
		}
	})
}

func TestNoChangedOrCutHandshakeSucceeds(t *testing.T) {
	eachTake(t, func(t *testing.T, good take) {
		for i, r := range good.records {
			for _, at := range []int{0, 2, 4, headerSize, len(r) / 2, len(r) - 1} {
				changed := bytes.Clone(r)
				changed[at] ^= 1
				if _, err := good.play(good.with(i, changed)...); err == nil {
					t.Errorf("byte %d of record %d does not count", at, i)
				}
			}
			if _, err := good.play(append(good.records[:i:i], r[:len(r)-1])...); !errors.Is(err, io.ErrUnexpectedEOF) {
				t.Errorf("cut in record %d: got %v", i, err)
			}
		}
	})
}

func TestAHelloWithWhatWeDoNotDoIsRefused(t *testing.T) {
	t.Parallel()
	client, server := takes(configs())
	const random = "0123456789abcdef0123456789abcdef"
	for _, c := range []struct {
		to   take
		kind messageType
		rest string // after the random and an empty session ID
		want Alert
	}{
		{server, typeClientHello, "\x00\x02\xe0\x53\x01\x01", alertIllegalParameter},                                    // compression
		{server, typeClientHello, "\x00\x04\xe0\x59\xe0\x55\x01\x00", alertHandshakeFailure},                            // RSA and IBC
		{server, typeClientHello, "\x00\x03\xe0\x53\x00\x01\x00", alertDecodeError},                                     // half a suite
		{server, typeClientHello, "\x00\x02\xe0\x53\x01\x00\x00\x08\x00\x17\x00\x00\x00\x17\x00\x00", alertDecodeError}, // an extension twice
		{server, typeClientHello, "\x00\x02\xe0\x53\x01\x00\x00\x06\xff\x01\x00\x02\x01x", alertDecodeError},            // a renegotiation
		{client, typeServerHello, "\xe0\x13\x00", alertIllegalParameter},                                                // CBC
		{client, typeServerHello, "\xe0\x53\x01", alertIllegalParameter},                                                // compression
		{client, typeServerHello, "\xe0\x53\x00\x00\x04\x00\x17\x00\x00", alertUnsupportedExtension},                    // not offered
		{client, typeServerHello, "\xe0\x53\x00\x00\x09\x00\x10\x00\x05\x00\x03\x02h2", alertIllegalParameter},          // nor this
	} {
		if sent, err := c.to.play(message(c.kind, raw([]byte("\x01\x01"+random+"\x00"+c.rest)))); !endsWith(sent, c.want) {
			t.Errorf("%q: got %v", c.rest, err)
		}
	}
}

func TestAPointOffTheCurveIsRefused(t *testing.T) {
	if _, err := append(ecdheParams{namedCurve, 0, curveSM2, pointSize, 4}, make([]byte, 64)...).point(); alertOf(err) != alertIllegalParameter {
		t.Errorf("got %v", err)
	}
}

// A client that has a good premaster secret but encrypts its Finished wrongly is the measure for all that have a bad one.
func TestABadPremasterSecretIsNotToldApart(t *testing.T) {
	t.Parallel()
	for _, suite := range []Suite{ECCWithGCM, ECCWithCBC} {
		clientConfig, serverConfig := configs(suite)
		withoutCertificates(clientConfig, serverConfig)
		device := moveToDevice(serverConfig)
		_, server := takes(clientConfig, serverConfig)
		i := server.index(typeClientKeyExchange)
		good := server.records[i][headerSize+messageHeaderSize+2:]
		premaster := must(sm2.Decrypt(serverEncrypt.Key.(*sm2.PrivateKey), good))
		encrypt := func(secret []byte) []byte {
			return must(sm2.EncryptASN1(seeded(""), keyOf(serverEncrypt.Chain[0]), secret))
		}
		changed := func(data []byte, at int) []byte { data = bytes.Clone(data); data[at] ^= 1; return data }

		want, _ := server.play(server.with(i+2, changed(server.records[i+2], 20))...)
		if !endsWith(want, alertBadRecordMAC) {
			t.Fatal("a wrong Finished got another alert")
		}
		at := func(x *big.Int) []byte {
			return must(asn1.Marshal(struct {
				X, Y       *big.Int
				Hash, Data []byte
			}{x, x, make([]byte, 32), premaster}))
		}
		for name, ciphertext := range map[string][]byte{
			"empty": nil, "not ASN.1": randomBytes(150), "cut": good[:len(good)-1], "off the curve": changed(good, 10),
			"at infinity": at(new(big.Int)), "at a negative point": at(big.NewInt(-1)), "at a huge point": at(new(big.Int).Lsh(big.NewInt(1), 300)),
			"short": encrypt(premaster[:47]), "long": encrypt(append(premaster, 0)),
			"with a wrong hash": changed(good, 90), "with wrong data": changed(good, len(good)-1),
			"of another version": encrypt(changed(premaster, 1)), "of another secret": encrypt(changed(premaster, 2)),
		} {
			records := server.with(i, message(typeClientKeyExchange, opaque(ciphertext).write))
			if sent, _ := server.play(records[:i+2]...); !bytes.Equal(sent, want[:len(want)-headerSize-2]) {
				t.Errorf("%v, %s: the server did not wait for the Finished in silence", suite, name)
			}
			device.calls = 0
			if sent, err := server.play(records...); !bytes.Equal(sent, want) || device.calls != 1 { // which is most of the time that it takes
				t.Errorf("%v, %s: another answer, or %d calls to the device, with %v", suite, name, device.calls, err)
			}
		}
	}
}

func TestAPremasterSecretOfAnotherVersionIsNotUsed(t *testing.T) {
	_, config := configs()
	theirs := append([]byte{3, 3}, randomBytes(secretSize-2)...)
	ours := must(config.newPremaster())
	if _ = config.decryptPremaster(ours, must(sm2.EncryptASN1(seeded(""), keyOf(serverEncrypt.Chain[0]), theirs))); bytes.Equal(ours[2:], theirs[2:]) {
		t.Error("it was used")
	}
}
