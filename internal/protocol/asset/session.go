package asset

import (
	"crypto/hmac"
	"crypto/rand"
	"encoding/base32"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/emmansun/gmsm/sm3"

	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
)

const (
	// SessionHeader names the session in which an agent makes a call, on any route.
	SessionHeader = "qifeng-session"
	// NoteHeader is on the registry's answers. It has a Note as percent-encoded JSON, which the gateway puts in the call's audit entry.
	NoteHeader = "qifeng-assets"
	// KeyName is that under which a config derives the SessionKey.
	KeyName = "the asset sessions"

	domainSession = "QIFENG-ASSET-SESSION-v1\n"
)

// A Note is what the registry did in one call.
type Note struct {
	Session string `json:"session,omitempty"`
	// Candidates are each ID@VERSION.
	Candidates []string  `json:"candidates,omitempty"`
	Loaded     []Version `json:"loaded,omitempty"`
	Extensions []Version `json:"extensions,omitempty"`
	// Refused is a code.
	Refused string `json:"refused,omitempty"`
}

// Altered is the refusal of content that does not match its digest. It raises an alert.
const Altered = "content_altered"

// A SessionKey makes IDs that a gateway can check without the registry.
type SessionKey [32]byte

// An ID is a time in milliseconds, a lifetime in seconds, some random bytes and a tag.
const idBody, idTag = 18, 12

func (k *SessionKey) tag(body []byte, p identity.Principal) []byte {
	mac := hmac.New(sm3.New, k[:])
	_, _ = fmt.Fprintf(mac, "%s%s%x %x %x", domainSession, body, p.App, p.Tenant, p.Subject) // a hash takes all
	return mac.Sum(nil)[:idTag]
}

// NewID returns one for a caller.
func (k *SessionKey) NewID(p identity.Principal, opened time.Time, lifetime time.Duration) string {
	body := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(nil, uint64(opened.UnixMilli()))[2:], uint32(lifetime.Seconds()))
	body = append(body, make([]byte, idBody-len(body))...)
	_, _ = rand.Read(body[10:])
	return base32.StdEncoding.EncodeToString(append(body, k.tag(body, p)...))
}

// Opened returns the zero time unless the ID is of this caller's, and its session has not expired.
func (k *SessionKey) Opened(id string, p identity.Principal) time.Time {
	raw, err := base32.StdEncoding.DecodeString(id)
	if err != nil || len(raw) != idBody+idTag || len(id) != base32.StdEncoding.EncodedLen(len(raw)) || !hmac.Equal(raw[idBody:], k.tag(raw[:idBody], p)) {
		return time.Time{}
	}
	opened := time.UnixMilli(int64(binary.BigEndian.Uint64(raw) >> 16))
	if time.Since(opened) > time.Duration(binary.BigEndian.Uint32(raw[6:]))*time.Second {
		return time.Time{}
	}
	return opened
}
