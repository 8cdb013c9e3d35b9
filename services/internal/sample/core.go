package sample

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/protocol/payment"
	"github.com/qifeng-gateway/qifeng/proxy/behind"
	"github.com/qifeng-gateway/qifeng/services/payments/core"
)

// The bookings have no key that would absorb a repeat, so a test would see one.
const coreTables = `CREATE TABLE IF NOT EXISTS core_records (key TEXT PRIMARY KEY, record TEXT NOT NULL);
	CREATE TABLE IF NOT EXISTS bookings (draft TEXT NOT NULL, submission TEXT NOT NULL);
	CREATE INDEX IF NOT EXISTS bookings_by_draft ON bookings (draft)`

const coreLimit = "1000000"

// A payment whose purpose has one of these meets that mishap.
const (
	loseRequest = "[lose the request]"
	loseReply   = "[lose the reply]"
)

// simulatedCore is the core.Books of a bank that holds the accounts of the config's companies.
type simulatedCore struct{ *Bank }

func (b *Bank) openCore(cfg *config.Gateway, log *slog.Logger) error {
	settings := cfg.Services.Sample
	key, err := keyfile.Private(settings.CoreKey)
	if err != nil {
		return fmt.Errorf("the simulated core's key: %w", err)
	}
	signer, err := hsmpool.Software(key)
	if err != nil {
		return err
	}
	handler, err := core.Handler(core.Options{
		Behind: behind.Options{Keys: []behind.Key{behind.Key(cfg.Voucher(settings.Address))}, Audience: settings.Address}, Books: simulatedCore{b}, Signer: signer, Logger: log,
	})
	if err != nil {
		return err
	}
	log.Warn("the payment core is SIMULATED, and moves no money")
	b.Handle("POST /core/", handler)
	b.HandleFunc("GET /bookings", b.showLines(`SELECT submission FROM bookings`))
	b.HandleFunc("POST /notices", func(w http.ResponseWriter, r *http.Request) {
		var notice payment.Notice
		if text, _ := io.ReadAll(io.LimitReader(r.Body, 1<<20)); payment.Read(text, &notice) != nil || !notice.Verify(b.proofKeys()) {
			http.Error(w, "this is no notice of the payment service's", http.StatusForbidden)
			return
		}
		log.Info("a draft waits for approval", "role", notice.Role, "approvers", notice.Approvers, "url", notice.URL)
	})
	_, err = b.books.Exec(coreTables)
	return err
}

func (b *Bank) proofKeys() []*envelope.PublicKey {
	return []*envelope.PublicKey{b.current.Load().Services.Payments.ProofKey.Public}
}

func (c simulatedCore) Submit(ctx context.Context, s *core.Submission) (core.Record, error) {
	record, err := c.settle(ctx, s.IdempotencyKey, func(tx *sql.Tx) (core.Record, error) {
		if strings.Contains(s.Intent.Purpose, loseRequest) {
			panic(http.ErrAbortHandler)
		}
		var earlier, number int
		if err := tx.QueryRow(`SELECT (SELECT count(*) FROM bookings WHERE draft = $1), (SELECT coalesce(max(rowid), 0) + 1 FROM bookings)`, s.Intent.DraftID).Scan(&earlier, &number); err != nil {
			return core.Record{}, err
		}
		company := c.current.Load().Services.Payments.Companies[s.Intent.Company]
		record := core.Decide(s, core.Facts{
			Keys: c.proofKeys(), Now: time.Now(), HoldsAccount: company != nil && slices.Contains(company.Accounts, s.Intent.PayerAccount), Limit: coreLimit, Unused: earlier == 0,
		})
		if record.Outcome != core.Booked {
			return record, nil
		}
		record.Reference = fmt.Sprint("SIMULATED-", number)
		text, _ := json.Marshal(s) // it is plain data
		_, err := tx.Exec(`INSERT INTO bookings (draft, submission) VALUES ($1, $2)`, s.Intent.DraftID, string(text))
		return record, err
	})
	if strings.Contains(s.Intent.Purpose, loseReply) {
		panic(http.ErrAbortHandler)
	}
	return record, err
}

func (c simulatedCore) Find(ctx context.Context, key string) (core.Record, error) {
	return recordIn(c.books.QueryRowContext(ctx, findRecord, key))
}

func (c simulatedCore) Abort(ctx context.Context, key string) (core.Record, error) {
	return c.settle(ctx, key, func(*sql.Tx) (core.Record, error) { return core.Record{Outcome: core.Aborted}, nil })
}

const findRecord = `SELECT record FROM core_records WHERE key = $1`

func recordIn(row *sql.Row) (record core.Record, err error) {
	var text []byte
	if err = row.Scan(&text); errors.Is(err, sql.ErrNoRows) {
		return record, nil
	} else if err == nil {
		err = json.Unmarshal(text, &record)
	}
	return record, err
}

// settle returns a key's record. If it has none, it stores the one that decide returns, in the same transaction.
func (c simulatedCore) settle(ctx context.Context, key string, decide func(*sql.Tx) (core.Record, error)) (record core.Record, err error) {
	err = c.transact(ctx, func(tx *sql.Tx) error {
		if record, err = recordIn(tx.QueryRow(findRecord, key)); err != nil || record.Outcome != "" {
			return err
		} else if record, err = decide(tx); err != nil {
			return err
		}
		text, _ := json.Marshal(record) // it is plain data
		_, err = tx.Exec(`INSERT INTO core_records (key, record) VALUES ($1, $2)`, key, string(text))
		return err
	})
	return record, err
}
