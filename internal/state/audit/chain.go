package audit

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
)

// A Chain is what was found of one gateway's entries.
type Chain struct {
	Name    string `json:"chain"`
	Gateway string `json:"gateway,omitempty"` // that started last
	First   uint64 `json:"first"`
	Last    uint64 `json:"last"`
	// Sealed is the last entry that a seal covers.
	Sealed   uint64    `json:"sealed"`
	SealedAt time.Time `json:"sealed_at,omitzero"`
	// Unsealed counts the later entries, seals aside. They prove nothing yet.
	Unsealed      int       `json:"unsealed"`
	UnsealedSince time.Time `json:"unsealed_since,omitzero"`
	// Noted is the entry at which the ledger confirms the chain.
	Noted uint64 `json:"noted,omitempty"`
	// Torn is the size of an unfinished last line.
	Torn int `json:"torn,omitempty"`
	// Notes say what a reader should know, and is no proof of tampering.
	Notes []string `json:"notes,omitempty"`

	files       []string
	start, head position
	firstTime   time.Time
	open        []link // the entries after Sealed
	checkpoint  mark
	running     bool
	expired     uint64 // the last entry whose absence a seal excuses
}

// A link is what is kept of an entry until it is sealed.
type link struct {
	position
	time    time.Time
	isSeal  bool
	expires uint64
}

// Overdue reports whether entries lack a seal that they should have had by the
// time the log was read. Only a gateway's own segments can still be waiting for one.
func (c *Chain) Overdue(readAt time.Time, grace time.Duration) bool {
	waiting := segmentName.MatchString(filepath.Base(c.files[len(c.files)-1])) &&
		readAt.Sub(c.UnsealedSince) <= grace && time.Until(c.UnsealedSince) <= grace
	return c.Unsealed > 0 && !waiting
}

func (v *verifier) checkHeader(after position) {
	c, known := v.chains[after.chain]
	switch {
	case !known:
		c = &Chain{Name: after.chain, First: after.seq + 1, Last: after.seq, start: after}
		v.chains[c.Name], v.Chains = c, append(v.Chains, c)
		if after.seq == 0 && after != origin(c.Name) {
			v.problem("the header is not that of chain %s", c.Name)
		}
		v.meet(after)
	case after.seq > c.head.seq:
		v.problem("entries %d to %d of chain %s are missing", c.head.seq+1, after.seq, c.Name)
	case after.seq < c.head.seq:
		v.problem("chain %s starts again at entry %d, after %d", c.Name, after.seq+1, c.head.seq)
	case after != c.head:
		v.problem("the segment does not continue the one before it")
	case c.Torn > 0:
		v.problem("the segment before it has %d stray bytes at its end", c.Torn)
	}
	v.chain, c.head, c.files = c, after, append(c.files, v.file)
}

// checkEntry goes on from what the line states, so that one edit is one problem.
func (v *verifier) checkEntry(e *Entry, stated envelope.Digest, hashed []byte) {
	c := v.chain
	switch want := c.head.next(hashed); {
	case e.Seq != want.seq:
		v.problem("entry %d stands where %d should: entries were removed, added or reordered", e.Seq, want.seq)
	case stated != want.hash:
		v.problem("entry %d was altered, or the one before it", e.Seq)
	}
	c.head, c.Last = position{c.Name, e.Seq, stated}, e.Seq
	v.meet(c.head)
	if e.Seq == c.First {
		c.firstTime = e.Time
	}

	l := link{position: c.head, time: e.Time, isSeal: e.Kind == KindSeal}
	switch e.Kind {
	case KindStart:
		c.restart(e)
	case KindExpiry:
		if c.firstTime.Before(e.Before) {
			l.expires = e.Through
		}
	case KindSeal:
		v.checkSeal(e.Through, e.Seal)
	}
	if c.open = append(c.open, l); !l.isSeal {
		if c.Unsealed++; c.Unsealed == 1 {
			c.UnsealedSince = e.Time
		}
		c.running = e.Kind != KindStop
	}
}

// restart notes what a starting gateway had to take on trust. It will seal
// that too, so an expiry among it excuses nothing.
func (c *Chain) restart(start *Entry) {
	note := func(format string, args ...any) {
		c.Notes = append(c.Notes, fmt.Sprintf("entry %d, %s: ", start.Seq, start.Time.Format(time.RFC3339))+fmt.Sprintf(format, args...))
	}
	if c.Gateway = start.Gateway; c.running {
		note("the gateway had not stopped cleanly, so its last outcomes and refusals may be missing")
	}
	if c.Unsealed > 0 {
		note("%d entries lay unsealed while no gateway held the chain", c.Unsealed)
	}
	if start.Torn > 0 {
		note("%d bytes of an unfinished line were dropped", start.Torn)
	}
	for _, name := range start.Damaged {
		note("chain %q was found damaged, and was not continued", name)
	}
	for i := range c.open {
		c.open[i].expires = 0
	}
}

func (v *verifier) checkSeal(through uint64, record json.RawMessage) {
	c := v.chain
	i := slices.IndexFunc(c.open, func(l link) bool { return l.seq == through })
	if i < 0 {
		if through >= c.First { // or else it covers only what is gone
			v.problem("the seal is over entry %d, which is missing or was sealed before", through)
		}
		return
	}
	at := c.open[i].position
	signedAt, err := v.keys.CheckSeal(record, at.leaf())
	if err != nil {
		v.problem("the seal over entries %d to %d fails: %v", c.open[0].seq, through, err)
	} else {
		c.Sealed, c.SealedAt, c.checkpoint = through, signedAt.UTC(), mark{at, record}
		for _, l := range c.open[:i+1] {
			c.expired = max(c.expired, l.expires)
		}
	}
	c.open, c.Unsealed, c.UnsealedSince = slices.Delete(c.open, 0, i+1), 0, time.Time{}
	for _, l := range slices.Backward(c.open) {
		if !l.isSeal {
			c.Unsealed, c.UnsealedSince = c.Unsealed+1, l.time
		}
	}
}

func (v *verifier) checkBeginning(c *Chain) {
	if c.start.seq > c.expired {
		v.problem("entries %d to %d of chain %s are missing, and no sealed expiry accounts for them", c.expired+1, c.start.seq, c.Name)
	}
}
