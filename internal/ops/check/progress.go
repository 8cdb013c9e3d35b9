package check

import (
	"context"
	"log/slog"
)

// progressLog tells what a slow device is waiting for. It leaves out failures, which a trial reports itself.
func progressLog(log *slog.Logger) *slog.Logger { return slog.New(infoOnly{log.Handler()}) }

type infoOnly struct{ slog.Handler }

func (infoOnly) Enabled(_ context.Context, level slog.Level) bool { return level == slog.LevelInfo }

func (h infoOnly) WithAttrs(attrs []slog.Attr) slog.Handler {
	return infoOnly{h.Handler.WithAttrs(attrs)}
}
