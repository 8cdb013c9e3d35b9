package assets

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/emmansun/gmsm/sm3"

	"github.com/qifeng-gateway/qifeng/internal/protocol/asset"
	"github.com/qifeng-gateway/qifeng/services/assets/pack"
	"github.com/qifeng-gateway/qifeng/services/internal/database"
)

// A Record is one version. Only Reached ever changes.
type Record struct {
	pack.Header
	Seal       string     `json:"seal"`
	Provenance Provenance `json:"provenance"`
	Reached    Stage      `json:"reached"`
}

// Provenance says where a version came from.
type Provenance struct {
	Author string    `json:"author"`
	Commit string    `json:"commit,omitempty"`
	At     time.Time `json:"at"`
}

// ErrNotFound is for what an operator names.
var ErrNotFound = errors.New("the registry has no such")

// nouns say what a row of each table is.
var nouns = map[string]string{"asset_contents": "content", "asset_versions": "version", "asset_releases": "release", "asset_sessions": "session"}

func get[T any](ctx context.Context, r *Registry, table, id string) (*T, error) {
	var sealed []byte
	if found, err := r.db.One(ctx, database.SQL(`SELECT sealed FROM `+table+` WHERE id = $1`, id), &sealed); err != nil {
		return nil, err
	} else if !found {
		return nil, fmt.Errorf("%w %s: %s", ErrNotFound, nouns[table], id)
	}
	value := new(T)
	return value, r.db.Unseal(table, id, sealed, value)
}

// column returns the texts that a query selects.
func (r *Registry) column(ctx context.Context, query database.Statement) (texts []string, _ error) {
	var text string
	err := r.db.Each(ctx, query, []any{&text}, func() error {
		texts = append(texts, text)
		return nil
	})
	return texts, err
}

// content returns what is stored under a digest. Whatever is wrong with it but an outage counts as an alteration.
func content[T any](ctx context.Context, r *Registry, what, digest string, digestOf func(*T) string) (*T, error) {
	value, err := get[T](ctx, r, "asset_contents", digest)
	if errors.Is(err, database.ErrUnavailable) {
		return nil, err
	} else if err != nil || digestOf(value) != digest {
		r.log.Error("stored content does not match the registry's digest", "asset", what, "digest", digest, "alert", true)
		return nil, errAltered
	}
	return value, nil
}

// Files returns a version's content, which it reads and checks each time.
func (r *Registry) Files(ctx context.Context, v asset.Version) (asset.Files, error) {
	files, err := content(ctx, r, v.String(), v.Digest, func(f *asset.Files) string { return f.Digest() })
	if err != nil {
		return nil, err
	}
	return *files, nil
}

func digestOfBytes(text *[]byte) string {
	sum := sm3.Sum(*text)
	return hex.EncodeToString(sum[:])
}

// shelfAt returns an empty one for no digest.
func (r *Registry) shelfAt(ctx context.Context, pkg, digest string) (*shelf, error) {
	s, cached := r.shelves.Get(digest)
	if digest == "" {
		return &shelf{Package: pkg}, nil
	} else if !cached {
		text, err := content(ctx, r, pkg, digest, digestOfBytes)
		if s = (&shelf{digest: digest}); err == nil {
			err = json.Unmarshal(*text, s)
		}
		if err != nil {
			return nil, err
		}
		r.shelves.Add(digest, s.indexed())
	}
	if s.Package != pkg {
		return nil, errAltered
	}
	return s, nil
}

// manifest returns the digests of some packages' shelves, as they stand at one moment.
func (r *Registry) manifest(ctx context.Context, packages []string) (map[string]string, error) {
	digests := map[string]string{}
	for _, pkg := range packages {
		digests[pkg] = ""
	}
	var pkg, digest string
	return digests, r.db.Each(ctx, database.In(database.SQL(`SELECT id, shelf FROM asset_packages WHERE id`), packages), []any{&pkg, &digest}, func() error {
		digests[pkg] = digest
		return nil
	})
}

func (r *Registry) shelvesAt(ctx context.Context, manifest map[string]string) (_ map[string]*shelf, err error) {
	shelves := map[string]*shelf{}
	for pkg, digest := range manifest {
		if shelves[pkg], err = r.shelfAt(ctx, pkg, digest); err != nil {
			return nil, err
		}
	}
	return shelves, nil
}

func (r *Registry) shelvesNow(ctx context.Context, packages ...string) (map[string]*shelf, error) {
	manifest, err := r.manifest(ctx, packages)
	if err != nil {
		return nil, err
	}
	return r.shelvesAt(ctx, manifest)
}
