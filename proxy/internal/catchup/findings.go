package catchup

import (
	"context"
	"encoding/hex"
	"net/http"
	"strconv"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/state/audit"
	"github.com/qifeng-gateway/qifeng/internal/state/totals"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
)

type nonce struct {
	app       string
	value     [16]byte
	timestamp int64
	// intent is the entry, if that was synced side by side with the nonce. A keyed call's is not, nor is a refusal.
	intent uint64
}

type key struct {
	app, record string
	used        time.Time
	freed       bool // the upstream said to try again
}

// findings are what some entries say that a ledger should have.
type findings struct {
	vault             *vault.Vault
	now               time.Time
	window, retention time.Duration

	nonces  []nonce
	newest  []nonce  // go back after the others, as the next start asks only for these
	digests []uint64 // of the requests whose nonces cannot be read
	keys    []*key
	open    map[uint64]*key // by intent
	settled *key            // the latest that the upstream is known to have answered
	changes []audit.Change
	totals  totals.Replay
	// These count the intents and charges, and the changes, that do not open under the ledger's keys.
	unreadable, unbelieved int

	certain uint64 // the entry up to which no nonce is in doubt
}

func (m *Mender) newFindings() *findings {
	return &findings{vault: m.Vault, now: time.Now(), window: m.Window, retention: m.Keys.Retention, open: map[uint64]*key{}, totals: totals.Replay{}}
}

// replayable is how long after its entry a request may pass again: it can be dated one window ahead.
func replayable(window time.Duration) time.Duration { return 2 * window }

func (f *findings) callsFrom() time.Time {
	return f.now.Add(-max(replayable(f.window), f.retention, day))
}

func (f *findings) visitor(ctx context.Context) func(*audit.Entry) error {
	return func(e *audit.Entry) error {
		f.add(e)
		return ctx.Err()
	}
}

// inDoubt is true of a nonce that a crash may have lost, before its call was forwarded. Its lack shows no loss of the ledger.
func (f *findings) inDoubt(n nonce) bool { return n.intent > f.certain }

func (f *findings) add(e *audit.Entry) {
	switch e.Kind {
	case audit.KindOutcome:
		f.certain = max(f.certain, e.Intent)
	case audit.KindCharge: // it may be any earlier intent's, and its loss must not go unseen
		f.certain = e.Seq
	}
	switch k := f.open[e.Intent]; {
	case e.Voucher != nil:
		if change, err := e.Vouched(f.vault); err == nil {
			f.changes = append(f.changes, change)
		} else {
			f.unbelieved++
		}
	case e.Kind == audit.KindCharge:
		if move, err := e.Move(f.vault); err != nil || f.totals.Add(move) != nil {
			f.unreadable++
		}
	case e.Request != "" && (e.Kind == audit.KindIntent || e.Kind == audit.KindRefusal):
		f.addCall(e)
	case e.Kind == audit.KindOutcome && k != nil:
		delete(f.open, e.Intent)
		// An error of the gateway's own leaves open whether the call was sent.
		answered := e.Code == "" && e.Status != 0
		if k.freed = answered && e.Status == http.StatusTooManyRequests; answered && !k.freed && f.now.Sub(k.used) < f.retention {
			f.settled = k
		}
	}
}

func (f *findings) addCall(e *audit.Entry) {
	if record, kept := e.KeyRecord(f.vault); kept {
		k := &key{app: e.App, record: record, used: e.Time}
		if k.used.After(f.now) {
			k.used = f.now
		}
		f.keys, f.open[e.Seq] = append(f.keys, k), k
	}
	recent := f.now.Sub(e.Time) <= replayable(f.window)
	if !recent && e.Signed != nil || e.Unsigned != nil { // which used no nonce
		return
	}
	n, readable := nonceOf(e, f.vault)
	if readable {
		if n.timestamp >= f.now.Add(-f.window).Unix() {
			f.nonces = append(f.nonces, n)
		}
		return
	}
	if digest, _ := hex.DecodeString(e.Request); recent && len(digest) == len(envelope.Digest{}) {
		f.digests = append(f.digests, short(digest))
	}
	if e.Kind == audit.KindIntent {
		f.unreadable++
	}
}

func nonceOf(e *audit.Entry, v *vault.Vault) (n nonce, readable bool) {
	proof, err := e.Proof(v)
	if err != nil {
		return n, false
	}
	// A gateway has parsed these lines before.
	if e.Kind == audit.KindIntent && e.Signed.KeyRecord == nil {
		n.intent = e.Seq
	}
	n.app = proof.Line("app-id")
	_, _ = hex.Decode(n.value[:], []byte(proof.Line("nonce")))
	n.timestamp, _ = strconv.ParseInt(proof.Line("timestamp"), 10, 64)
	return n, true
}
