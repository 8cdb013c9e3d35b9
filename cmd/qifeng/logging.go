package main

import (
	"fmt"
	"log/slog"
	"os"
)

type logFlags struct {
	Format string     `default:"text" enum:"text,json" help:"The form of log lines: text or json."`
	Level  slog.Level `default:"info" help:"The least level that is logged: debug, info, warn or error."`
}

func (f *logFlags) logger() *slog.Logger {
	if f.Format == "json" {
		return slog.New(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: f.Level, ReplaceAttr: asInText}))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: f.Level}))
}

// asInText keeps JSON from spelling out a value's fields, or a digest's bytes.
func asInText(_ []string, attr slog.Attr) slog.Attr {
	if kind := attr.Value.Kind(); kind == slog.KindAny || kind == slog.KindDuration {
		attr.Value = slog.StringValue(fmt.Sprint(attr.Value.Any()))
	}
	return attr
}
