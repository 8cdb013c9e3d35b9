package status

import (
	"context"
	"log/slog"
	"sync"
)

// perSecond is how often one message is logged at one level.
const perSecond = 200

// CapLog returns a logger that drops what is over the cap. The next line with that message says how many.
func CapLog(log *slog.Logger) *slog.Logger {
	return slog.New(capHandler{log.Handler(), &tallies{of: map[kind]tally{}}})
}

type capHandler struct {
	slog.Handler
	tallies *tallies
}

// Messages are constants, so kinds are few.
type kind struct {
	level   slog.Level
	message string
}

type tally struct {
	second          int64
	logged, dropped int
}

type tallies struct {
	mu sync.Mutex
	of map[kind]tally
}

func (t *tallies) admit(k kind, second int64) (dropped int, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	n := t.of[k]
	if second != n.second {
		dropped, n = n.dropped, tally{second: second}
	}
	if ok = n.logged < perSecond; ok {
		n.logged++
	} else {
		n.dropped++
	}
	t.of[k] = n
	return dropped, ok
}

func (h capHandler) Handle(ctx context.Context, r slog.Record) error {
	dropped, ok := h.tallies.admit(kind{r.Level, r.Message}, r.Time.Unix())
	if !ok {
		return nil
	}
	if dropped > 0 {
		r = r.Clone()
		r.Add("dropped_before", dropped)
	}
	return h.Handler.Handle(ctx, r)
}

func (h capHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return capHandler{h.Handler.WithAttrs(attrs), h.tallies}
}

func (h capHandler) WithGroup(name string) slog.Handler {
	return capHandler{h.Handler.WithGroup(name), h.tallies}
}
