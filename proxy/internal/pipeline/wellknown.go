package pipeline

import (
	"net/http"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/keyset"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
)

// wellKnown answers what an app may ask of the gateway itself, by its signature alone. It returns nothing for any other call.
func (s *session) wellKnown(c *call.Call) (*relay.Answer, *call.Fault) {
	switch {
	case c.Caller.Unsigned:
		return nil, nil
	case c.Method != http.MethodGet:
	case c.Target == keyset.Path && s.keySet != nil:
		return ownAnswer(s.keySet(c.Authority)), nil
	case c.Target == keyset.CheckPath:
		return s.encryptedCheck(c)
	}
	return s.metadata(c.Method, c.Authority, c.Target), nil
}

// encryptedCheck lets a partner try its decryption key without calling an upstream.
func (s *session) encryptedCheck(c *call.Call) (*relay.Answer, *call.Fault) {
	now := time.Now()
	if s.ownRecipient = c.App.EncryptionKey(now); s.ownRecipient == nil {
		return nil, call.Faultf(http.StatusForbidden, "no_encryption_key", "the app has no valid encryption key")
	}
	var check keyset.Check
	for _, k := range c.App.EncryptionKeys {
		if k.Key == s.ownRecipient || k.NotBefore.After(now) {
			check.EncryptionKeys = append(check.EncryptionKeys, k.Key.ID().String())
		}
	}
	body, _ := json.Marshal(check) // a list of hex digits
	return ownAnswer(body), nil
}

func ownAnswer(body []byte) *relay.Answer {
	return &relay.Answer{Status: http.StatusOK, Headers: map[string]string{"content-type": "application/json", keyset.Header: keyset.Marker}, Body: body}
}
