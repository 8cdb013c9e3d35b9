package database

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"fmt"

	"github.com/emmansun/gmsm/sm3"

	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
)

// sealedTables have the columns id and sealed.
var sealedTables = []string{"tasks", "task_pages", "consents", "drafts", "approvers", "document_chunks", "asset_contents", "asset_versions", "asset_releases", "asset_sessions"}

// Digest stands for some texts in a column.
func Digest(texts ...string) string {
	hash := sm3.New()
	for _, text := range texts {
		_, _ = fmt.Fprintf(hash, "%d:%s", len(text), text) // a hash takes all
	}
	return hex.EncodeToString(hash.Sum(nil)[:16])
}

// Owner stands for a caller in a column.
func Owner(p identity.Principal) string {
	return Digest(p.App, p.Tenant, p.Subject, fmt.Sprint(p.Unsigned))
}

func place(table, id string) []byte { return []byte("sql\n" + table + "\n" + id) }

// Seal encrypts a value under the ledger's key, for one row. Bytes are taken as they are, and anything else as JSON.
func (db *DB) Seal(table, id string, value any) (_ []byte, err error) {
	plain, isBytes := value.([]byte)
	if !isBytes {
		plain, err = json.Marshal(value)
	}
	return db.vault.Seal(nil, plain, place(table, id)), err
}

// Unseal reads what Seal made for that row.
func (db *DB) Unseal(table, id string, sealed []byte, value any) error {
	plain, err := db.vault.Open(sealed, place(table, id))
	if err != nil {
		return fmt.Errorf("%s %s: %w", table, id, err)
	} else if bytes, isBytes := value.(*[]byte); isBytes {
		*bytes = plain
		return nil
	}
	return json.Unmarshal(plain, value)
}

// Find unseals the rows that meet a condition, in a table that has versions. Each goes into what blank makes for its version.
func Find[T any](ctx context.Context, db *DB, table string, where Statement, blank func(version int64) *T) (values []*T, _ error) {
	var id string
	var version int64
	var sealed []byte
	if err := db.Each(ctx, where.After(`SELECT id, version, sealed FROM `+table+` WHERE`), []any{&id, &version, &sealed}, func() error {
		value := blank(version)
		values = append(values, value)
		return db.Unseal(table, id, sealed, value)
	}); err != nil {
		return nil, err
	}
	return values, nil
}

// Get unseals a row that must be there.
func (db *DB) Get(ctx context.Context, table, id string, value any) error {
	var sealed []byte // if there is none, it does not open
	if _, err := db.One(ctx, SQL(`SELECT sealed FROM `+table+` WHERE id = $1`, id), &sealed); err != nil {
		return err
	}
	return db.Unseal(table, id, sealed, value)
}

// Reseal opens every value, and puts those under an older ledger key under the first.
func (db *DB) Reseal(ctx context.Context) (opened, resealed int, _ error) {
	for _, table := range sealedTables {
		for id := ""; ; {
			var sealed []byte
			if more, err := db.One(ctx, SQL(`SELECT id, sealed FROM `+table+` WHERE id > $1 ORDER BY id LIMIT 1`, id), &id, &sealed); err != nil {
				return opened, resealed, err
			} else if !more {
				break
			}
			plain, err := db.vault.Open(sealed, place(table, id))
			if err != nil {
				return opened, resealed, fmt.Errorf("%s %s: %w", table, id, err)
			}
			if opened++; vault.KeyOf(sealed) == db.vault.KeyIDs()[0] {
				continue
			}
			anew := SQL(`UPDATE `+table+` SET sealed = $1 WHERE id = $2 AND sealed = $3`, db.vault.Seal(nil, plain, place(table, id)), id, sealed)
			if _, err := db.Commit(ctx, Write{Row: id, If: anew}); err != nil { // if it has changed meanwhile, its writer has sealed it anew
				return opened, resealed, err
			}
			resealed++
		}
	}
	return opened, resealed, nil
}
