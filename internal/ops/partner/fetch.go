package partner

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"os"

	"github.com/emmansun/gmsm/sm3"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/files/durable"
	"github.com/qifeng-gateway/qifeng/internal/ops/console"
	"github.com/qifeng-gateway/qifeng/proxy/adapter"
)

// A Fetch is the flags of "qifeng artifact fetch".
type Fetch struct {
	Config, Reference, Purpose, Output string
	Header                             []string
}

// Run writes the content and its seal, and neither unless they match.
func (f *Fetch) Run(ctx context.Context, log *slog.Logger) error {
	for _, name := range []string{f.Output, f.Output + ".seal"} {
		if _, err := os.Lstat(name); err == nil {
			return console.Usagef("%s exists already", name)
		}
	}
	call := &Call{Config: f.Config, Target: f.Reference + "?" + url.Values{"purpose": {f.Purpose}}.Encode(), Header: f.Header}
	// The seal is the proof, so no second copy is kept as evidence.
	return call.exchange(ctx, log, func(c *adapter.Config) { c.Evidence = nil }, func(send sender) error { return send(call, f.save) })
}

func (f *Fetch) save(response *http.Response) error {
	if response.StatusCode != http.StatusOK {
		refusal, _ := io.ReadAll(io.LimitReader(response.Body, 4<<10)) // it is in memory
		return fmt.Errorf("the bank answers with status %d: %s", response.StatusCode, console.Printable(string(refusal)))
	}
	events := sse.NewReader(response.Body, 1<<20)
	var heading struct{ Seal string }
	if first, err := events.Next(); err != nil || string(first.Type) != "document" || json.Unmarshal(first.Data, &heading) != nil {
		return errors.Join(errors.New("the answer is no document"), err)
	}
	var artifact envelope.Artifact
	if err := durable.Create(f.Output, 0o600, func(w io.Writer) error {
		hash := sm3.New()
		if err := copyContent(io.MultiWriter(w, hash), events); err != nil {
			return fmt.Errorf("the document did not come whole, and nothing was written: %w", err)
		}
		keys, err := config.LoadBankKeys(f.Config) // now, since the call may have followed a rotation
		if err == nil {
			artifact, _, err = envelope.NewKeyring(keys...).CheckArtifact(heading.Seal, envelope.Digest(hash.Sum(nil)))
		}
		return err
	}); err != nil {
		return err
	}
	fmt.Printf("wrote %s and %[1]s.seal: version %d of the artifact %q of task %q\n", f.Output, artifact.Version, artifact.ID, artifact.TaskID)
	return durable.Create(f.Output+".seal", 0o600, durable.Bytes([]byte(heading.Seal+"\n")))
}

func copyContent(w io.Writer, events *sse.Reader) error {
	for content := []byte(nil); ; {
		event, err := events.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		} else if content, err = base64.StdEncoding.AppendDecode(content[:0], event.Data); err != nil {
			return err
		} else if _, err := w.Write(content); err != nil {
			return err
		}
	}
}
