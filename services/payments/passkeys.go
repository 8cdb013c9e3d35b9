package payments

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-webauthn/webauthn/protocol"
	"github.com/go-webauthn/webauthn/webauthn"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/state/audit"
	"github.com/qifeng-gateway/qifeng/internal/state/ledgerops"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/services/internal/database"
)

const (
	codeLifetime = 24 * time.Hour
	maxPasskeys  = 10

	errNeedsCode refusal = "adding a passkey needs a valid enrolment code from the bank"
	errPasskey   refusal = "the passkey's answer is not valid"
)

func newRelyingParty(origin *url.URL) (*webauthn.WebAuthn, error) {
	return webauthn.New(&webauthn.Config{
		RPID: origin.Hostname(), RPDisplayName: origin.Hostname(), RPOrigins: []string{origin.String()},
		AuthenticatorSelection: protocol.AuthenticatorSelection{UserVerification: protocol.VerificationRequired},
	})
}

// A keyholder is one person's passkeys. It is one row, sealed, and a webauthn.User.
type keyholder struct {
	Subject  string                `json:"subject"`
	Passkeys []webauthn.Credential `json:"passkeys"`
	// Code is the digest of an enrolment code that is yet to be used. Without one, a stolen sign-in could add a passkey and approve.
	Code     string    `json:"code,omitempty"`
	CodeEnds time.Time `json:"code_ends,omitzero"`
	// Replaced is when all its passkeys were last removed.
	Replaced time.Time `json:"replaced,omitzero"`

	version int64
}

func (k *keyholder) WebAuthnID() []byte                         { return []byte(database.Digest(k.Subject)) }
func (k *keyholder) WebAuthnName() string                       { return k.Subject }
func (k *keyholder) WebAuthnDisplayName() string                { return k.Subject }
func (k *keyholder) WebAuthnCredentials() []webauthn.Credential { return k.Passkeys }

func (k *keyholder) mayEnrol(code string, open bool) bool {
	code = strings.ToUpper(strings.Join(strings.Fields(code), ""))
	return len(k.Passkeys) < maxPasskeys && (open && len(k.Passkeys) == 0 || k.Code == database.Digest(code) && time.Now().Before(k.CodeEnds))
}

func (r Records) keyholder(ctx context.Context, subject string) (*keyholder, error) {
	k, id := &keyholder{Subject: subject}, database.Digest(subject)
	var sealed []byte
	if found, err := r.DB.One(ctx, database.SQL(`SELECT version, sealed FROM approvers WHERE id = $1`, id), &k.version, &sealed); err != nil || !found {
		return k, err
	}
	return k, r.DB.Unseal("approvers", id, sealed, k)
}

func (r Records) changeKeyholder(ctx context.Context, subject string, change func(*keyholder) error) error {
	for id := database.Digest(subject); ; {
		k, err := r.keyholder(ctx, subject)
		if err != nil {
			return err
		} else if err := change(k); err != nil {
			return err
		}
		sealed, err := r.DB.Seal("approvers", id, k)
		if err != nil {
			return err
		}
		if made, err := r.DB.Commit(ctx, database.Write{Row: id, If: database.SQL(`INSERT INTO approvers AS a (id, version, sealed) VALUES ($1, $2, $3)
			ON CONFLICT (id) DO UPDATE SET version = excluded.version, sealed = excluded.sealed WHERE a.version = $4`, id, k.version+1, sealed, k.version)}); err != nil || made {
			return err
		}
	}
}

// Enrol returns a code with which a person can add one passkey. With replace, those that they have stop working now.
func (r Records) Enrol(ctx context.Context, subject string, replace bool) (code string, _ error) {
	code, at := rand.Text(), time.Now()
	if replace { // first in the ledger, which outlasts a restore of the database
		if err := r.Ledger(func(l *ledgerops.Ledger) error {
			return replacements(l).Put(ctx, replacedPrefix+database.Digest(subject), at, at.Add(vault.Forever))
		}); err != nil {
			return "", err
		}
	}
	return code, r.changeKeyholder(ctx, subject, func(k *keyholder) error {
		if k.Code, k.CodeEnds = database.Digest(code), at.Add(codeLifetime); replace {
			k.Passkeys, k.Replaced = nil, at
		}
		return nil
	})
}

const replacedPrefix = "passkeys replaced v1 "

func replacements(l *ledgerops.Ledger) vault.Table[time.Time] {
	return vault.Table[time.Time]{Records: l.Store, Vault: l.Vault}
}

// PasskeyMender keeps a backup from bringing back a code, or passkeys that have been removed since.
func (r Records) PasskeyMender(ctx context.Context, l *ledgerops.Ledger) database.Mender {
	return func(id string, _ int64, sealed []byte) (database.Write, error) {
		k := new(keyholder)
		replaced, err := replacements(l).Get(ctx, replacedPrefix+id)
		if err = errors.Join(err, r.DB.Unseal("approvers", id, sealed, k)); err != nil {
			return database.Write{}, err
		}
		if k.Code = ""; replaced.Value.After(k.Replaced) {
			k.Passkeys, k.Replaced = nil, replaced.Value
		}
		sealed, err = r.DB.Seal("approvers", id, k)
		return database.Write{If: database.SQL(`UPDATE approvers SET sealed = $1 WHERE id = $2`, sealed, id)}, err
	}
}

// isLost reports whether the credential of an approval has been removed since.
func (r Records) isLost(ctx context.Context, a approval, person *config.Approver) (bool, error) {
	if a.Method == "sm2" {
		return person == nil || !slices.ContainsFunc(person.SM2Keys, func(k *envelope.PublicKey) bool { return k.ID().String() == a.Credential }), nil
	}
	k, err := r.keyholder(ctx, a.Subject)
	return err == nil && !slices.ContainsFunc(k.Passkeys, func(c webauthn.Credential) bool { return encode(c.ID) == a.Credential }), err
}

type enrolment struct {
	Code string `json:"code"`
	// These come with the second of the two requests.
	Slip       string          `json:"slip"`
	Credential json.RawMessage `json:"credential"`
}

func (s *Service) beginEnrolment(ctx context.Context, v visit, e enrolment) (any, error) {
	k, err := s.keyholder(ctx, v.subject)
	if err != nil {
		return nil, err
	} else if !k.mayEnrol(e.Code, v.Approval.OpenEnrolment) {
		return nil, errNeedsCode
	}
	options, begun, err := v.passkeys.BeginRegistration(k, webauthn.WithExclusions(webauthn.Credentials(k.Passkeys).CredentialDescriptors()))
	if err != nil {
		return nil, err
	}
	return object{"options": options.Response, "slip": sealSlip(s, "enrolment", begun, signInLifetime)}, nil
}

func (s *Service) finishEnrolment(ctx context.Context, v visit, e enrolment) (any, error) {
	begun, ok := openSlip[webauthn.SessionData](s, "enrolment", e.Slip)
	answer, err := protocol.ParseCredentialCreationResponseBytes(e.Credential)
	if !ok || err != nil {
		return nil, errPasskey
	}
	passkey, err := v.passkeys.CreateCredential(&keyholder{Subject: v.subject}, begun, answer)
	if err != nil {
		return nil, errPasskey
	}
	add := func(k *keyholder) error {
		if !k.mayEnrol(e.Code, v.Approval.OpenEnrolment) {
			return errNeedsCode
		} else if k.mayEnrol(e.Code, false) {
			k.Code = ""
		}
		k.Passkeys = append(k.Passkeys, *passkey)
		return nil
	}
	return object{}, s.Ledger(func(l *ledgerops.Ledger) error {
		change := audit.Change{Action: audit.Enrol, Target: "approver:" + v.subject, Reason: "they add the passkey " + encode(passkey.ID)}
		return l.Audit().Do(ctx, change, func() error { return s.changeKeyholder(ctx, v.subject, add) })
	})
}

func encode(b []byte) string { return base64.RawURLEncoding.EncodeToString(b) }

// verifyPasskey returns the ID of the one that has signed a challenge, with its user verified.
func (s *Service) verifyPasskey(ctx context.Context, v visit, challenge []byte, assertion json.RawMessage) (id string, _ error) {
	answer, err := protocol.ParseCredentialRequestResponseBytes(assertion)
	if err != nil {
		return "", errPasskey
	}
	return encode(answer.RawID), s.changeKeyholder(ctx, v.subject, func(k *keyholder) error {
		passkey, err := v.passkeys.ValidateLogin(k, webauthn.SessionData{Challenge: encode(challenge), UserID: k.WebAuthnID(), UserVerification: protocol.VerificationRequired}, answer)
		if err != nil || passkey.Authenticator.CloneWarning {
			return errPasskey
		}
		k.Passkeys[slices.IndexFunc(k.Passkeys, func(c webauthn.Credential) bool { return slices.Equal(c.ID, passkey.ID) })] = *passkey // for its counter
		return nil
	})
}
