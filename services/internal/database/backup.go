package database

import (
	"bufio"
	"context"
	"database/sql"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/emmansun/gmsm/sm3"
)

// A backup is JSON lines: a heading, the rows, and an end that is sealed over the digest of all before it.
// It has no jobs, since what they were for has moved on by the time it is restored.
const backupFormat = 1

// backedUp are in the order that their references need.
var backedUp = []string{
	"tasks", "task_pages", "consents", "revoked_tokens", "drafts", "approvers", "documents", "document_chunks",
	"asset_contents", "asset_packages", "asset_versions", "asset_links", "asset_releases", "asset_sessions", "asset_loads",
}

var columnName = regexp.MustCompile(`^[a-z_]+$`)

type line struct {
	Format int   `json:"qifeng_database,omitempty"`
	Schema int64 `json:"schema,omitempty"`

	Table string         `json:"table,omitempty"`
	Row   map[string]any `json:"row,omitempty"`

	End []byte `json:"end,omitempty"`
}

// Backup writes the rows as they stood at one moment, while the services go on. What is sealed stays so.
func (db *DB) Backup(ctx context.Context, w io.Writer) (rows int, _ error) {
	schema, err := db.Migrate(ctx)
	if err != nil {
		return 0, err
	}
	hash := sm3.New()
	out, snapshot := json.NewEncoder(io.MultiWriter(w, hash)), &sql.TxOptions{ReadOnly: true}
	if db.dialect == postgres {
		snapshot.Isolation = sql.LevelRepeatableRead
	}
	err = db.transact(ctx, snapshot, func(tx *sql.Tx) error {
		err := out.Encode(line{Format: backupFormat, Schema: schema})
		for _, table := range backedUp {
			err = errors.Join(err, dump(ctx, tx, table, func(row map[string]any) error {
				rows++
				return out.Encode(line{Table: table, Row: row})
			}))
		}
		return err
	})
	if err != nil {
		return rows, err
	}
	return rows, out.Encode(line{End: db.vault.Seal(nil, hash.Sum(nil), place("backup", ""))})
}

func dump(ctx context.Context, tx *sql.Tx, table string, visit func(map[string]any) error) error {
	rows, err := tx.QueryContext(ctx, `SELECT * FROM `+table)
	if err != nil {
		return err
	}
	defer func() { _ = rows.Close() }() // Err reports it
	names, _ := rows.Columns()          // as it does this
	row, into := map[string]any{}, make([]any, len(names))
	for i, name := range names {
		into[i] = new(any)
		row[name] = into[i]
	}
	for rows.Next() {
		if err := rows.Scan(into...); err != nil {
			return err
		} else if err := visit(row); err != nil {
			return err
		}
	}
	return rows.Err()
}

// A Mender allows for what may have happened to a restored row since the backup. It may not use the database.
// Its Write is empty if there is nothing to do.
type Mender func(id string, version int64, sealed []byte) (Write, error)

// Restore fills an empty database from a backup, all or nothing. Its menders are by table.
func (db *DB) Restore(ctx context.Context, r io.Reader, menders map[string]Mender) (rows int, _ error) {
	schema, err := db.Migrate(ctx)
	if err != nil {
		return 0, err
	}
	err = db.transact(ctx, nil, func(tx *sql.Tx) error {
		for _, table := range backedUp {
			if err := each(ctx, tx, SQL(`SELECT 1 FROM `+table+` LIMIT 1`), []any{new(int)}, func() error {
				return fmt.Errorf("the database has %s already; restore into an empty one", table)
			}); err != nil {
				return err
			}
		}
		return db.read(r, schema, func(l line) error {
			rows++
			insert, err := l.insert()
			var mending Write
			if mend := menders[l.Table]; err == nil && mend != nil {
				id, _ := l.Row["id"].(string)
				version, _ := l.Row["version"].(int64)
				sealed, _ := l.Row["sealed"].([]byte)
				mending, err = mend(id, version, sealed)
			}
			for _, statement := range append([]Statement{insert, mending.If}, mending.Then...) {
				if err == nil && statement.text != "" {
					_, err = statement.exec(ctx, tx)
				}
			}
			if err == nil {
				err = db.enqueue(ctx, tx, mending.Jobs)
			}
			return err
		})
	})
	return rows, err
}

// read visits the rows, and fails after them unless the backup is whole.
func (db *DB) read(r io.Reader, schema int64, visit func(line) error) error {
	in, hash := bufio.NewReader(r), sm3.New()
	for number := 1; ; number++ {
		text, err := in.ReadString('\n')
		if errors.Is(err, io.EOF) && number > 1 {
			return errors.New("the backup is cut short")
		} else if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		var l line
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.UseNumber()
		switch err := decoder.Decode(&l); {
		case number == 1 && (err != nil || l.Format == 0):
			return errors.New(`this is not a file that "qifeng database backup" wrote, or an editor has changed it`)
		case number == 1 && (l.Format > backupFormat || l.Schema > schema):
			return fmt.Errorf("the backup has format %d and schema %d, which a later release wrote", l.Format, l.Schema)
		case number == 1:
		case l.End != nil:
			digest, err := db.vault.Open(l.End, place("backup", ""))
			if err == nil && !slices.Equal(digest, hash.Sum(nil)) {
				return errors.New("the backup has been changed, if only in its line ends")
			}
			return err
		case err != nil || !slices.Contains(backedUp, l.Table):
			return fmt.Errorf("line %d of the backup is damaged", number)
		default:
			if err := visit(l); err != nil {
				return fmt.Errorf("line %d: %w", number, err)
			}
		}
		hash.Write([]byte(text))
	}
}

// insert also gives the row's values their types back.
func (l line) insert() (_ Statement, err error) {
	names := slices.Sorted(maps.Keys(l.Row))
	var values []any
	for _, name := range names {
		value := l.Row[name]
		if number, isNumber := value.(json.Number); isNumber {
			value, err = number.Int64()
		} else if text, _ := value.(string); name == "sealed" {
			value, err = base64.StdEncoding.DecodeString(text)
		}
		if err != nil || !columnName.MatchString(name) {
			return Statement{}, errors.New("the row is damaged")
		}
		values, l.Row[name] = append(values, value), value
	}
	return SQL(`INSERT INTO `+l.Table+` (`+strings.Join(names, ", ")+`)`).With(`VALUES (`+strings.TrimPrefix(strings.Repeat(", ?", len(names)), ", ")+`)`, values...), nil
}
