package tlcp

import "fmt"

// An Alert is the error with which the peer ended the connection.
type Alert uint8

const (
	alertCloseNotify            Alert = 0
	alertUnexpectedMessage      Alert = 10
	alertBadRecordMAC           Alert = 20
	alertRecordOverflow         Alert = 22
	alertHandshakeFailure       Alert = 40
	alertBadCertificate         Alert = 42
	alertUnsupportedCertificate Alert = 43
	alertCertificateRevoked     Alert = 44
	alertCertificateExpired     Alert = 45
	alertCertificateUnknown     Alert = 46
	alertIllegalParameter       Alert = 47
	alertUnknownCA              Alert = 48
	alertDecodeError            Alert = 50
	alertDecryptError           Alert = 51
	alertProtocolVersion        Alert = 70
	alertInternalError          Alert = 80
	alertNoRenegotiation        Alert = 100
	alertUnsupportedExtension   Alert = 110
	alertNoApplicationProtocol  Alert = 120
)

const (
	levelWarning = 1
	levelFatal   = 2
)

var alertMeanings = map[Alert]string{
	alertUnexpectedMessage:      "it did not expect a message",
	alertBadRecordMAC:           "it could not decrypt a record",
	alertRecordOverflow:         "a record was too long",
	alertHandshakeFailure:       "it refused the handshake",
	alertBadCertificate:         "it refused our certificates",
	alertUnsupportedCertificate: "our certificates are swapped, or of a wrong kind or key usage",
	alertCertificateRevoked:     "our certificate is revoked",
	alertCertificateExpired:     "our certificate has expired, or is not yet valid",
	alertCertificateUnknown:     "it refused our certificates",
	alertIllegalParameter:       "it refused a parameter",
	alertUnknownCA:              "it does not trust the CA of our certificates",
	alertDecodeError:            "it could not parse a message",
	alertDecryptError:           "it could not verify our signature or Finished, as happens if it uses another SM2 ID",
	alertProtocolVersion:        "it does not speak this version",
	alertInternalError:          "it had a fault of its own",
	alertUnsupportedExtension:   "it refused an extension",
	alertNoApplicationProtocol:  "it has none of our application protocols",
}

func (a Alert) Error() string {
	if meaning, ok := alertMeanings[a]; ok {
		return fmt.Sprintf("the peer sent alert %d: %s", uint8(a), meaning)
	}
	return fmt.Sprintf("the peer sent alert %d", uint8(a))
}

// A refusal is a fault that this side found. The peer is told the alert, and nothing of the reason.
type refusal struct {
	alert  Alert
	reason error
}

func refuse(alert Alert, format string, args ...any) error {
	return &refusal{alert, fmt.Errorf(format, args...)}
}

// Error is cut short, since a reason may quote a stranger's certificate, and goes to the log.
func (r *refusal) Error() string { return fmt.Sprintf("%.1000v", r.reason) }
func (r *refusal) Unwrap() error { return r.reason }
