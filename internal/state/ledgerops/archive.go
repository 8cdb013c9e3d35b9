package ledgerops

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"strings"

	"github.com/emmansun/gmsm/sm3"
	"github.com/klauspost/compress/zstd"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/state/idempotency"
	"github.com/qifeng-gateway/qifeng/internal/state/tasklog"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/ledger"
)

var errCut = errors.New("it is cut short")

// An Archive is an export that has been read to its end and found whole.
type Archive struct {
	file  io.ReadSeeker
	vault *vault.Vault
}

// Validate reads a whole export, and opens every value in it.
func Validate(ctx context.Context, file io.ReadSeeker, v *vault.Vault) (*Archive, error) {
	a := &Archive{file, v}
	if err := a.read(ctx, func(record) error { return nil }, func(*archivedLog) error { return nil }); err != nil {
		return nil, err
	}
	return a, nil
}

// read visits the records and logs in order. It reads the events that onLog leaves.
func (a *Archive) read(ctx context.Context, onRecord func(record) error, onLog func(*archivedLog) error) error {
	if _, err := a.file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	text, err := zstd.NewReader(a.file, zstd.WithDecoderConcurrency(1))
	if err != nil {
		return err
	}
	defer text.Close()
	r := &reader{vault: a.vault, lines: bufio.NewScanner(text), digest: sm3.New()}
	r.lines.Buffer(nil, maxLine)
	if err := r.header(ctx); err != nil {
		return err
	}
	for previous := (record{}); err == nil; {
		var next line
		switch err = r.decode(ctx, &next); {
		case err != nil:
		case next.Footer != nil:
			return r.footer(next.Footer)
		case next.Record != nil:
			if previous, err = r.record(next.Record); err == nil {
				err = onRecord(previous)
			}
		case next.Log != nil && previous.name == ownerName(next.Log.Name):
			err, previous = r.log(ctx, next.Log, previous, onLog), record{}
		default:
			err = fmt.Errorf("line %d is out of place", r.number)
		}
	}
	return err
}

type reader struct {
	vault  *vault.Vault
	lines  *bufio.Scanner
	number int
	digest hash.Hash // of the lines before the current one
}

func (r *reader) decode(ctx context.Context, into any) error {
	if r.number++; r.number > 1 {
		r.digest.Write(r.lines.Bytes())
		r.digest.Write([]byte{'\n'})
	}
	if more := r.lines.Scan(); !more || r.lines.Err() != nil {
		return r.broken()
	}
	if json.Unmarshal(r.lines.Bytes(), into) != nil {
		return fmt.Errorf("line %d is malformed", r.number)
	}
	return ctx.Err()
}

func (r *reader) broken() error {
	err := r.lines.Err()
	if err == nil || errors.Is(err, io.ErrUnexpectedEOF) {
		return errCut
	}
	return fmt.Errorf("it is damaged, or not a ledger export: %w", err)
}

func (r *reader) header(ctx context.Context) error {
	var h header
	switch err := r.decode(ctx, &h); {
	case err != nil:
		return err
	case h.Format != formatName:
		return errors.New("it is not a ledger export")
	case h.Version != formatVersion:
		return fmt.Errorf("it has format %d, and this version reads only %d", h.Version, formatVersion)
	}
	return nil
}

func (r *reader) footer(sealed []byte) error {
	digest, err := r.vault.Open(sealed, footerPlace)
	switch {
	case err != nil:
		return fmt.Errorf("its footer: %w", err)
	case !bytes.Equal(digest, r.digest.Sum(nil)):
		return errors.New("it does not match its footer, so it was altered")
	case r.lines.Scan():
		return errors.New("it goes on after its footer")
	case r.lines.Err() != nil:
		return r.broken()
	}
	return nil
}

// record returns the record with the content that it is to be restored with.
func (r *reader) record(l *recordLine) (record, error) {
	if l.Value == nil {
		return record{}, fmt.Errorf("line %d is malformed", r.number)
	}
	opened, err := openRecord(r.vault, l.Name, ledger.Record{Value: l.Value, Expires: l.Expires})
	if err == nil && strings.HasPrefix(l.Name, idempotency.Prefix) {
		opened.plain, err = idempotency.Restored(opened.plain)
	}
	return opened, err
}

func (r *reader) log(ctx context.Context, l *logLine, owner record, visit func(*archivedLog) error) error {
	head, err := l.head()
	log := &archivedLog{reader: r, name: l.Name, head: head, owner: owner}
	if err == nil {
		err = visit(log)
	}
	if err == nil {
		err = log.skipTo(ctx, head.Last.Seq)
	}
	if err == nil && log.at != head.Last {
		return fmt.Errorf("task %q ends at %s, but its head says %s", l.Name, log.at, head.Last)
	}
	return err
}

// An archivedLog is the log whose events come next.
type archivedLog struct {
	reader *reader
	name   string
	head   ledger.Log
	owner  record
	at     envelope.Cursor // of the event last read
}

// next returns the next event's opened value, and the place to which it is bound.
func (l *archivedLog) next(ctx context.Context) (value, place []byte, err error) {
	var next line
	if err := l.reader.decode(ctx, &next); err != nil {
		return nil, nil, err
	}
	if next.Event == nil || next.Event.Cursor.Seq != l.at.Seq+1 {
		return nil, nil, fmt.Errorf("task %q lacks event %d", l.name, l.at.Seq+1)
	}
	l.at = envelope.Cursor(next.Event.Cursor)
	place = tasklog.AppendPlace(nil, l.name, l.at)
	if value, err = l.reader.vault.Open(next.Event.Value, place); err != nil {
		return nil, nil, fmt.Errorf("event %s of task %q: %w", l.at, l.name, err)
	}
	return value, place, nil
}

func (l *archivedLog) skipTo(ctx context.Context, seq uint64) (err error) {
	for err == nil && l.at.Seq < min(seq, l.head.Last.Seq) {
		_, _, err = l.next(ctx)
	}
	return err
}
