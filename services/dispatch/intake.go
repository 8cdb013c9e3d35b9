package dispatch

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"regexp"
	"slices"
	"time"

	"github.com/emmansun/gmsm/sm3"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/services/dispatch/internal/wire"
	"github.com/qifeng-gateway/qifeng/services/internal/database"
)

const (
	maxDocuments    = 100
	maxDocumentSize = 4 << 30
	// maxInline is for the documents of one step together.
	maxInline = 8 << 20
	chunkSize = 192 << 10
)

var documentID = regexp.MustCompile(`^[\w.-]{1,128}$`)

// A document is a formal artifact. Unless it is inline, its content is in the rows of its Reference.
type document struct {
	wire.Document
	Version   uint64          `json:"version"`
	Size      int64           `json:"size"`
	Digest    envelope.Digest `json:"digest"`
	Deliver   config.Delivery `json:"deliver"`
	Reference string          `json:"reference,omitempty"`
	Seal      string          `json:"seal,omitempty"` // once its task has completed
}

func chunkID(reference string, offset int64) string {
	return fmt.Sprint(reference, "/", offset/chunkSize)
}

// An intake is the documents in one answer of a worker's.
type intake struct {
	*Dispatcher
	op      *config.Operation
	uploads []*upload
	inline  int
}

type upload struct {
	document
	hash hash.Hash
	held []byte // not yet stored
}

// sift stores the content in some reports, and returns the other reports. If they end the step well, deliver must be applied with that end.
func (in *intake) sift(ctx context.Context, t *task, reports []wire.Report) (rest []wire.Report, deliver func(*task), err error) {
	deliver = func(*task) {}
	for _, r := range reports {
		switch {
		case r.Document == nil && len(r.Content) == 0:
			if rest = append(rest, r); !t.Undoing && slices.Contains([]wire.End{wire.Step, wire.Input, wire.Completed}, r.End) && len(in.uploads)+len(t.Documents) > 0 {
				deliver, err = in.finish(ctx, t, rest)
			}
		case t.Undoing:
		case r.Document != nil:
			err = in.begin(ctx, t, *r.Document)
		default:
			err = in.add(ctx, t, r.Content)
		}
		if err != nil && ctx.Err() != nil {
			return nil, nil, cut(ctx)
		} else if err != nil {
			return nil, nil, err
		}
	}
	return rest, deliver, nil
}

func (in *intake) begin(ctx context.Context, t *task, given wire.Document) error {
	u := &upload{document: document{Document: given, Deliver: in.op.Documents.Deliver}, hash: sm3.New()}
	switch {
	case u.Deliver == "":
		return &miss{"the worker gives a document, and the operation's config has no documents", true}
	case !documentID.MatchString(u.ID) || len(u.Name)+len(u.MediaType) > 1024 || len(u.Summary) > wire.MaxCheckpoint:
		return &miss{"a document has a bad artifactId, or a name or a summary that is too long", true}
	case len(in.uploads) == maxDocuments || slices.ContainsFunc(in.uploads, func(other *upload) bool { return other.ID == u.ID }):
		return &miss{"a step gives over 100 documents, or one twice", true}
	}
	if in.uploads = append(in.uploads, u); u.Deliver == config.Inline {
		return nil
	}
	u.Reference = "doc-" + t.ID + rand.Text()
	return in.insert(ctx, u, database.SQL(`INSERT INTO documents (id, task, ends) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`, u.Reference, t.ID, time.Now().Add(in.op.Timeout+time.Hour).UnixMilli()))
}

func (in *intake) insert(ctx context.Context, u *upload, row database.Statement) error {
	return retry.Persist(ctx, in.op.Timeout, func() error {
		_, err := in.db.Commit(ctx, database.Write{Row: u.Reference, If: row})
		return err
	})
}

func (in *intake) add(ctx context.Context, t *task, content []byte) error {
	if len(in.uploads) == 0 {
		return &miss{"content has come before any document", true}
	}
	u := in.uploads[len(in.uploads)-1]
	u.hash.Write(content)
	if u.held, u.Size = append(u.held, content...), u.Size+int64(len(content)); u.Size > maxDocumentSize {
		return &miss{"a document is over 4 GiB", true}
	} else if u.Deliver != config.Inline {
		return in.flush(ctx, u, chunkSize)
	} else if in.inline += len(content); in.inline > maxInline || t.Size+in.inline*4/3 > maxBytes {
		return &miss{"a step's inline documents are over 8 MiB, or take the task over 64 MiB; deliver them by reference", true}
	}
	return nil
}

// flush stores chunks while at least so many bytes are held.
func (in *intake) flush(ctx context.Context, u *upload, least int) error {
	for len(u.held) >= least {
		id, size := chunkID(u.Reference, u.Size-int64(len(u.held))), min(len(u.held), chunkSize)
		sealed, _ := in.db.Seal("document_chunks", id, u.held[:size]) // it cannot fail on bytes
		if err := in.insert(ctx, u, database.SQL(`INSERT INTO document_chunks (id, document, sealed) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`, id, u.Reference, sealed)); err != nil {
			return err
		}
		u.held = slices.Delete(u.held, 0, size)
	}
	return nil
}

// finish makes the seals before the task's end is stored, so that no task is completed without them. Only that commit lets them out.
func (in *intake) finish(ctx context.Context, t *task, reports []wire.Report) (deliver func(*task), _ error) {
	all := slices.DeleteFunc(slices.Clone(t.Documents), func(d document) bool {
		return slices.ContainsFunc(reports, func(r wire.Report) bool { return r.Artifact != nil && r.Artifact.ID == d.ID })
	})
	var artifacts []wire.Artifact
	for _, u := range in.uploads {
		if u.Deliver != config.Inline {
			if err := in.flush(ctx, u, 1); err != nil {
				return nil, err
			}
		}
		u.Digest, u.Version = envelope.Digest(u.hash.Sum(nil)), 1
		if i := slices.IndexFunc(all, func(d document) bool { return d.ID == u.ID }); i >= 0 {
			u.Version = all[i].Version + 1
			all = slices.Delete(all, i, i+1)
		}
		artifacts, u.Summary = append(artifacts, u.artifact(in.op.Documents)), ""
		all = append(all, u.document)
	}
	if len(all) > maxDocuments {
		return nil, &miss{"the task has over 100 documents", true}
	}
	for i, d := range all {
		if reports[len(reports)-1].End != wire.Completed {
			break
		} else if err := retry.Persist(ctx, in.op.Timeout, func() (err error) {
			all[i].Seal, err = in.seal(envelope.Artifact{TaskID: t.ID, ID: d.ID, Version: d.Version, ContentDigest: d.Digest})
			return err
		}); err != nil {
			return nil, &miss{"its documents cannot be sealed: " + err.Error(), true}
		}
	}
	return func(t *task) { t.deliver(artifacts, all) }, nil
}

func (d *Dispatcher) seal(a envelope.Artifact) (string, error) {
	sealing := d.current.Load().sealing
	if sealing == nil {
		return "", errors.New("no operation has documents any more")
	}
	seal, err := sealing.Seal(a.Hash())
	return a.Sealed(seal), err
}

// artifact is the document as its task's agent gets it.
func (u *upload) artifact(settings config.Documents) wire.Artifact {
	a := wire.Artifact{ID: u.ID, Name: u.Name, LastChunk: true, Parts: []wire.Part{{Raw: u.held, Filename: u.Name, MediaType: u.MediaType}}}
	if u.Deliver != config.Inline {
		reader := "caller"
		if u.Deliver == config.ToTerminal {
			reader = "terminal"
		}
		reference, _ := json.Marshal(map[string]string{"reference": settings.Route + u.Reference, "purpose": settings.Purpose, "reader": reader}) // it is plain data
		a.Parts = []wire.Part{{Data: reference}}
	}
	if u.Summary != "" {
		a.Parts = append(a.Parts, wire.Part{Text: u.Summary})
	}
	return a
}
