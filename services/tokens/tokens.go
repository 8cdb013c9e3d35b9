// Package tokens is the bank's own OAuth issuer. It exchanges its users' tokens for narrower ones, and gives unattended agents theirs.
// What a token may allow is in rules.go. docs/operators/token-service.md is the guide.
package tokens

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"net/http"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/auth/oauth"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/services/internal/database"
)

// A Service is one process of any number on a database.
type Service struct {
	Records
	log     *slog.Logger
	current atomic.Pointer[snapshot]
	handler http.Handler
}

// A snapshot is the service under one config.
type snapshot struct {
	*config.Tokens
	keys     *keyring
	provider *oauth.Issuer // nil without users
}

// New returns a Service that needs Configure before it serves.
func New(records Records, log *slog.Logger) *Service {
	s := &Service{Records: records, log: log}
	s.handler = s.routes()
	return s
}

// Configure opens a config's keys. It returns what puts the config in force, and what to call if that is not to be.
func (s *Service) Configure(settings *config.Tokens) (apply, abandon func(), err error) {
	before, next := s.current.Load(), &snapshot{Tokens: settings}
	if before != nil && reflect.DeepEqual(before.Keys, settings.Keys) {
		next.keys, abandon = before.keys, func() {}
	} else if next.keys, err = openKeys(settings.Keys, s.log); err == nil {
		abandon = next.keys.close
	} else {
		return nil, nil, err
	}
	if settings.Provider != nil {
		if next.provider = oauth.NewIssuer(*settings.Provider); before != nil && before.provider != nil {
			next.provider.Succeed(before.provider)
		}
	}
	return func() {
		if s.current.Store(next); before != nil && before.keys != next.keys {
			time.AfterFunc(requestTimeout, before.keys.close)
		}
	}, abandon, nil
}

func (s *Service) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.handler.ServeHTTP(w, r) }

// Close must follow the last request.
func (s *Service) Close() {
	if current := s.current.Load(); current != nil {
		current.keys.close()
	}
}

// claims are a token's, in the profile of RFC 9068.
type claims struct {
	rights
	ID       string `json:"jti"`
	Issuer   string `json:"iss"`
	Audience string `json:"aud"`
	Issued   int64  `json:"iat"`
	Client   string `json:"client_id"`
	Holder   holder `json:"cnf"`
}

type holder struct {
	Key         string `json:"jkt,omitempty"`
	Certificate string `json:"x5t#S256,omitempty"`
}

func (c *claims) kind() string {
	if c.Holder.Key != "" {
		return "DPoP"
	}
	return "Bearer"
}

// issue binds a token to the caller's DPoP key if it has shown one, and otherwise to its certificate.
func (s *Service) issue(current *snapshot, r rights, client string, shown oauth.Holder) (*claims, string, error) {
	c := &claims{rights: r, ID: rand.Text(), Issuer: current.Issuer, Audience: current.Audience, Issued: time.Now().Unix(), Client: client, Holder: holder{Key: shown.Key}}
	if shown.Key == "" {
		c.Holder.Certificate = shown.Certificate
	}
	text, err := current.keys.sign(c)
	if err == nil {
		s.log.Info("token issued", "client", client, "id", c.ID, "consent", c.Consent)
	}
	return c, text, err
}

// active returns the claims of a token of ours that still stands, and otherwise nil.
func (s *Service) active(ctx context.Context, current *snapshot, text string) (*claims, error) {
	c := current.keys.open(text)
	if c == nil || c.Issuer != current.Issuer || c.Expires <= time.Now().Unix() || current.Clients[c.Client] == nil {
		return nil, nil
	}
	revoked, err := s.DB.One(ctx, database.SQL(`SELECT 1 FROM revoked_tokens WHERE id = $1`, c.ID), new(int))
	if err == nil && !revoked && c.Consent != "" {
		revoked, err = s.Withdrawn(ctx, c.Consent)
	}
	if err != nil || revoked {
		return nil, err
	}
	return c, nil
}

// maxRevoked is for each client, so that none can fill the gateways' list.
const maxRevoked = 500

var errTooMany = errors.New("this client has revoked 500 tokens within the hour")

func (s *Service) revoke(ctx context.Context, c *claims) error {
	made, err := s.DB.Commit(ctx, database.Write{Row: c.ID, Jobs: []database.Job{{Queue: queue, Row: tokenRevoked + " " + c.ID}}, If: database.SQL(`
		INSERT INTO revoked_tokens (id, client, ends) SELECT $1, $2, CAST($3 AS BIGINT)
		WHERE (SELECT count(*) FROM revoked_tokens WHERE client = $2) < $4
		ON CONFLICT (id) DO UPDATE SET ends = excluded.ends`, c.ID, c.Client, time.Now().Add(longestLife).UnixMilli(), maxRevoked)})
	if err == nil && !made {
		return errTooMany
	}
	return err
}
