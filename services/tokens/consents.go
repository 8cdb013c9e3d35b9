package tokens

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/state/ledgerops"
	"github.com/qifeng-gateway/qifeng/services/internal/database"
)

// ErrNoConsent says that there is none with an ID.
var ErrNoConsent = errors.New("there is no such consent")

// maxGrants is for each user and day. Any may cause a withdrawal, and the gateways' list of those has only so much room.
const maxGrants = 20

// ErrTooOften refuses a consent, and never a withdrawal.
var ErrTooOften = errors.New("a user may give at most 20 consents a day")

var consentID = regexp.MustCompile(`^consent-[A-Z2-7]{26}$`)

// Records are what the service remembers. They need no keys, so a command can use them alone.
type Records struct {
	DB *database.DB
	// Ledger lends the gateways' ledger.
	Ledger func(use func(*ledgerops.Ledger) error) error
}

// A User is as the identity provider names one.
type User struct {
	Tenant  string `json:"tenant,omitempty"`
	Subject string `json:"subject"`
}

// Terms are what a user lets a client do, and until when.
type Terms struct {
	Client   string    `json:"client"`
	Scopes   []string  `json:"scopes"`
	Accounts []string  `json:"accounts"`
	Ends     time.Time `json:"ends"`
}

// A Grant is terms, with when and by whom they were given.
type Grant struct {
	Terms
	Given   time.Time `json:"given"`
	GivenBy string    `json:"given_by"`
}

// A Consent is one row, sealed. A user has at most one in force for each client.
type Consent struct {
	ID string `json:"id"`
	User
	Grant
	// Amended are the grants that it had before, the oldest first.
	Amended     []Grant   `json:"amended,omitempty"`
	Withdrawn   time.Time `json:"withdrawn,omitzero"`
	WithdrawnBy string    `json:"withdrawn_by,omitempty"`

	version int64
}

func (c *Consent) grants() []Grant { return append(slices.Clip(c.Amended), c.Grant) }

func (c *Consent) inForce() bool { return c.Withdrawn.IsZero() && time.Now().Before(c.Ends) }

// Check says what is wrong with the terms under a config.
func (t Terms) Check(s *config.Tokens) error {
	switch client, left := s.Clients[t.Client], time.Until(t.Ends); {
	case client == nil || client.SignIns == nil:
		return errors.New("the client is not one that acts for users")
	case len(t.Scopes) == 0:
		return fmt.Errorf("a consent needs at least one of the client's scopes, %v", client.Scopes)
	case !within(t.Scopes, client.Scopes):
		return fmt.Errorf("a scope is not among the client's, %v", client.Scopes)
	case slices.Contains(t.Accounts, "*") || slices.Contains(t.Accounts, ""):
		return errors.New("the accounts must be named one by one")
	case left <= 0 || left > s.LongestConsent:
		return fmt.Errorf("a consent must end in the future, and within %.0f days", s.LongestConsent.Hours()/24)
	}
	return nil
}

func (t Terms) covers(other Terms) bool {
	return within(other.Scopes, t.Scopes) && within(other.Accounts, t.Accounts) && !t.Ends.Before(other.Ends)
}

func (u User) digest(more ...string) string {
	return database.Digest(append([]string{u.Tenant, u.Subject}, more...)...)
}

// Give records a consent. One that only adds to the consent in force amends it. Any other withdraws it, and with it the tokens that it allowed.
func (r Records) Give(ctx context.Context, user User, terms Terms, by string) (*Consent, error) {
	terms.Scopes, terms.Accounts, terms.Ends = tidy(terms.Scopes), tidy(terms.Accounts), terms.Ends.UTC().Truncate(time.Second)
	for {
		all, err := r.Consents(ctx, user)
		if err != nil {
			return nil, err
		}
		var earlier *Consent
		var recent int
		for _, c := range all {
			recent += len(slices.DeleteFunc(slices.Clone(c.grants()), func(g Grant) bool { return time.Since(g.Given) > 24*time.Hour }))
			if c.Client == terms.Client && c.Withdrawn.IsZero() {
				earlier = c
			}
		}
		if recent >= maxGrants {
			return nil, ErrTooOften
		}
		c := &Consent{ID: "consent-" + rand.Text(), User: user, Grant: Grant{terms, time.Now().UTC().Truncate(time.Second), by}}
		if earlier != nil && !terms.covers(earlier.Terms) {
			if _, err := r.Withdraw(ctx, earlier.ID, by+", by a narrower consent"); err != nil {
				return nil, err
			}
			continue
		} else if earlier != nil {
			c.ID, c.Amended, c.version = earlier.ID, earlier.grants(), earlier.version
		}
		if made, err := r.store(ctx, c, consentGiven); err != nil || made {
			return c, err
		}
	}
}

func tidy(names []string) []string {
	return slices.Compact(append([]string{}, slices.Sorted(slices.Values(names))...))
}

// Withdraw ends a consent. No token is issued under it from then on, and its job tells the gateways.
func (r Records) Withdraw(ctx context.Context, id, by string) (*Consent, error) {
	for {
		c, err := r.Consent(ctx, id)
		if err != nil || !c.Withdrawn.IsZero() {
			return c, err
		}
		c.Withdrawn, c.WithdrawnBy = time.Now().UTC().Truncate(time.Second), by
		if made, err := r.store(ctx, c, consentWithdrawn); err != nil || made {
			return c, err
		}
	}
}

// store writes a consent's next version, with the job that announces it, unless another write has come first.
func (r Records) store(ctx context.Context, c *Consent, news string) (made bool, _ error) {
	var standing any
	if c.Withdrawn.IsZero() {
		standing = c.digest(c.Client)
	}
	sealed, err := r.DB.Seal("consents", c.ID, c)
	if err != nil {
		return false, err
	}
	change := database.SQL(`UPDATE consents SET standing = $1, version = version + 1, sealed = $2 WHERE id = $3 AND version = $4`, standing, sealed, c.ID, c.version)
	if c.version == 0 {
		change = database.SQL(`INSERT INTO consents (id, subject, standing, version, sealed) VALUES ($1, $2, $3, 1, $4) ON CONFLICT DO NOTHING`, c.ID, c.digest(), standing, sealed)
	}
	return r.DB.Commit(ctx, database.Write{Row: c.digest(c.Client), If: change, Jobs: []database.Job{{Queue: queue, Row: fmt.Sprint(news, " ", c.ID, " ", len(c.Amended))}}})
}

func (r Records) find(ctx context.Context, where database.Statement) ([]*Consent, error) {
	return database.Find(ctx, r.DB, "consents", where, func(version int64) *Consent { return &Consent{version: version} })
}

// standing returns the consent that has not been withdrawn, though it may have ended, or nil.
func (r Records) standing(ctx context.Context, user User, client string) (*Consent, error) {
	found, err := r.find(ctx, database.SQL(`standing = $1`, user.digest(client)))
	return cmp.Or(found...), err
}

// Consent returns one by its ID.
func (r Records) Consent(ctx context.Context, id string) (*Consent, error) {
	if !consentID.MatchString(id) {
		return nil, ErrNoConsent
	}
	found, err := r.find(ctx, database.SQL(`id = $1`, id))
	if found == nil {
		return nil, cmp.Or(err, ErrNoConsent)
	}
	return found[0], nil
}

// Consents returns all that a user has ever given, the oldest first.
func (r Records) Consents(ctx context.Context, user User) ([]*Consent, error) {
	all, err := r.find(ctx, database.SQL(`subject = $1`, user.digest()))
	slices.SortStableFunc(all, func(a, b *Consent) int { return a.grants()[0].Given.Compare(b.grants()[0].Given) })
	return append([]*Consent{}, all...), err // none are [] in JSON
}

// Withdrawn counts a consent of ours that is not there as withdrawn. It knows nothing of another issuer's.
func (r Records) Withdrawn(ctx context.Context, id string) (bool, error) {
	c, err := r.Consent(ctx, id)
	if errors.Is(err, ErrNoConsent) {
		return consentID.MatchString(id), nil
	}
	return err == nil && !c.Withdrawn.IsZero(), err
}
