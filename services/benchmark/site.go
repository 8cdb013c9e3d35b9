package benchmark

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/services/internal/database"
)

var quiet = slog.New(slog.DiscardHandler)

// A site is a database for one measurement: a file, or a schema of its own on the server.
type site struct {
	config.Database
	db     *database.DB
	remove func() error
}

func openSite(ctx context.Context, o Options) (*site, error) {
	s, err := newSite(ctx, o)
	if err != nil {
		return nil, err
	}
	var key vault.Key
	_, _ = rand.Read(key[:])
	if s.db, err = database.Open(s.Database, vault.New(key), quiet); err != nil {
		return nil, errors.Join(err, s.remove())
	} else if _, err := s.db.Migrate(ctx); err != nil {
		return nil, errors.Join(err, s.close())
	}
	return s, nil
}

func newSite(ctx context.Context, o Options) (*site, error) {
	s := &site{Database: config.Database{Connections: 16}}
	if o.Database == "" {
		dir, err := os.MkdirTemp(o.Dir, "qifeng-bench-")
		s.File, s.remove = filepath.Join(dir, "bench.db"), func() error { return os.RemoveAll(dir) }
		return s, err
	}
	server, err := url.Parse(o.Database)
	if err != nil || !strings.HasPrefix(server.Scheme, "postgres") {
		return nil, errors.New("--database must be a postgres:// URL")
	}
	conn, err := pgx.Connect(ctx, o.Database)
	if err != nil {
		return nil, err
	}
	schema, query := "qifeng_bench_"+strings.ToLower(rand.Text()), server.Query()
	query.Set("search_path", schema)
	server.RawQuery = query.Encode()
	s.URL, s.remove = server.String(), func() error {
		_, err := conn.Exec(context.Background(), "DROP SCHEMA "+schema+" CASCADE")
		return errors.Join(err, conn.Close(context.Background()))
	}
	if _, err := conn.Exec(ctx, "CREATE SCHEMA "+schema); err != nil {
		return nil, errors.Join(err, conn.Close(ctx))
	}
	return s, nil
}

func (s *site) close() error { return errors.Join(s.db.Close(), s.remove()) }
