package worker_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"

	"github.com/qifeng-gateway/qifeng/proxy/behind"
	"github.com/qifeng-gateway/qifeng/services/dispatch/worker"
)

// This worker opens a case in the bank's own database, once for each task.
func Example() {
	var cases *sql.DB // which has worker.FenceTable

	// once runs a statement in one transaction with the fence, unless that has been done before.
	once := func(ctx context.Context, job *worker.Job, statement string, args ...any) error {
		tx, err := cases.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }()
		repeated, err := job.Fence(ctx, tx)
		if err == nil && !repeated {
			_, err = tx.ExecContext(ctx, statement, args...)
		}
		if err != nil {
			return err
		}
		return tx.Commit()
	}

	key := behind.Key{1} // from behind.ReadKey
	handler, err := worker.Handler(worker.Options{
		Behind: behind.Options{Keys: []behind.Key{key}, Audience: "cases.bank.internal:9443"},
		Step: func(ctx context.Context, job *worker.Job) (worker.Outcome, error) {
			if job.Text() == "" {
				return worker.NeedInput("What is the case about?", nil).WithoutEffect(), nil
			}
			err := once(ctx, job, `INSERT INTO cases (id, owner, text) VALUES ($1, $2, $3)`, job.IdempotencyKey, job.Caller.Subject, job.Text())
			return worker.Completed(worker.Artifact{ID: "case", Parts: []worker.Part{{Text: job.IdempotencyKey}}}), err
		},
		Undo: func(ctx context.Context, job *worker.Job) error {
			return once(ctx, job, `DELETE FROM cases WHERE id = $1`, job.IdempotencyKey)
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("serve this %T over TLS\n", handler)
	// Output: serve this http.HandlerFunc over TLS
}
