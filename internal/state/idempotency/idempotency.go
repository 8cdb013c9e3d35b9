// Package idempotency lets a request with an Idempotency-Key take effect at most once.
package idempotency

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/emmansun/gmsm/sm3"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/ledger"
)

// What Begin may say of a key that was used before.
var (
	ErrConflict = errors.New("the key was used for another request")
	ErrUnknown  = errors.New("the first request with this key may or may not have been carried out")
	ErrPending  = errors.New("the first request with this key is still under way")
)

const clockSkew = 30 * time.Second // between gateways

var patience = 5 * time.Second // for a failing store; tests have less

// A Scope is one use of a key.
type Scope struct {
	Caller           identity.Principal
	Route, Operation string
	Key              string
	// Repeatable says that the upstream remembers the key itself. So a request whose outcome is unknown, or that it failed, is sent again.
	Repeatable bool
}

// Prefix starts the name of each key's record. The app and a space follow.
const Prefix = "key "

// RecordName is where the ledger has this use of a key.
func (s Scope) RecordName() string {
	parts := fmt.Appendf(nil, "%+q", []string{s.Caller.Tenant, s.Caller.Subject, s.Route, s.Operation, s.Key})
	if s.Caller.Unsigned {
		parts = append(parts, " unsigned"...)
	}
	return fmt.Sprintf("%s%s %x", Prefix, s.Caller.App, sm3.Sum(parts))
}

// A Result is what a retry is given.
type Result struct {
	Status  int               `json:"status"`
	Headers map[string]string `json:"headers,omitempty"`
	Body    []byte            `json:"body,omitempty"`
	// Event says that Body is a stream's only event, of that type.
	Event *string `json:"event,omitempty"`
	// Task is the task that the answer tells of. Without a Body, the answer is
	// that task's events after the cursor After, or from the first.
	Task  string `json:"task,omitempty"`
	After string `json:"after,omitempty"`
	// Accounts are those that the answer may tell of.
	Accounts []string `json:"accounts,omitempty"`
	// NotKept stands for an answer that was a plain stream, or too large.
	NotKept bool `json:"not_kept,omitempty"`
	// Position is where such a stream begins, if it was to be recorded.
	Position string `json:"position,omitempty"`
}

// An entry with neither Holder nor Result has an unknown outcome.
type entry struct {
	Content string  `json:"content"`
	Holder  string  `json:"holder,omitempty"` // the process that waits for the answer
	Beat    int64   `json:"beat,omitempty"`   // when the holder wrote this, in Unix seconds
	Result  *Result `json:"result,omitempty"`
	// Charged says that a Repeatable request's amounts have been counted.
	Charged bool `json:"charged,omitempty"`
}

// Options configure Keys.
type Options struct {
	Retention time.Duration
	MaxResult int
	// Lease is how long another process may be silent before it counts as dead.
	// It is zero for a store that only one process can open.
	Lease time.Duration
	// Wait is how long a duplicate waits for the first request.
	Wait time.Duration
}

// Keys is the table of idempotency keys.
type Keys struct {
	Options
	rows    vault.Table[entry]
	process string
	held    sync.Map // the holders of this process that have not settled
}

// New returns the table.
func New(records ledger.Records, v *vault.Vault, options Options) *Keys {
	return &Keys{Options: options, rows: vault.Table[entry]{Records: records, Vault: v}, process: rand.Text()}
}

// Begin returns either a durable Intent, which must be settled, or the first
// request's Result.
func (k *Keys) Begin(ctx context.Context, scope Scope, content envelope.Digest) (*Intent, *Result, error) {
	i := &Intent{keys: k, name: scope.RecordName(), repeatable: scope.Repeatable}
	i.mine = entry{Content: content.String(), Holder: k.process + rand.Text()}
	k.held.Store(i.mine.Holder, nil)
	result, err := k.contend(ctx, i)
	if err != nil || result != nil {
		k.held.Delete(i.mine.Holder)
		return nil, result, err
	}
	i.startBeating()
	return i, nil, nil
}

// contend waits until the key is the intent's, or has an outcome.
func (k *Keys) contend(ctx context.Context, i *Intent) (*Result, error) {
	var seen vault.Row[entry]
	backoff, began, lastBeat := retry.Backoff{First: 5 * time.Millisecond, Last: 200 * time.Millisecond}, time.Now(), time.Now()
	for {
		standing, err := i.hold()
		if !standing.Is(seen) {
			seen, lastBeat = standing, time.Now()
		}
		switch first := standing.Value; {
		case err != nil:
			return nil, err
		case first.Holder == i.mine.Holder:
			return nil, nil
		case first.Content != i.mine.Content:
			return nil, ErrConflict
		case first.Result != nil:
			return first.Result, nil
		case first.Holder == "" && i.repeatable:
			i.row, i.mine.Charged, i.prepaid = standing, first.Charged, first.Charged
		case first.Holder == "":
			return nil, ErrUnknown
		// The holder's clock counts too, or retries that each wait less than a lease would never find out.
		case k.dead(first.Holder, max(time.Since(lastBeat), time.Since(time.Unix(first.Beat, 0))-clockSkew)):
			// Marked, so that later retries need not wait.
			unknown := k.rows.Seal(i.name, entry{Content: first.Content, Charged: first.Charged}, time.Now().Add(k.Retention))
			if _, err := k.rows.Swap(ctx, i.name, standing, unknown); err != nil {
				return nil, err
			}
		case time.Since(began) > k.Wait || !backoff.Wait(ctx):
			return nil, ErrPending
		}
	}
}

func (k *Keys) dead(holder string, silence time.Duration) bool {
	if _, alive := k.held.Load(holder); alive {
		return false
	}
	return silence >= k.Lease || strings.HasPrefix(holder, k.process)
}
