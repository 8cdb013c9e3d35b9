package dispatch

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"regexp"
	"slices"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/config"
	protocol "github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/upstreamctx"
	"github.com/qifeng-gateway/qifeng/services/internal/database"
	"github.com/qifeng-gateway/qifeng/services/internal/vouch"
)

// A reference has its task's ID. Holding one gives nothing: each use is decided here.
var referenceForm = regexp.MustCompile(`^doc-([A-Z2-7]{26})[A-Z2-7]{26}$`)

var errNoDocument = call.Faultf(http.StatusNotFound, "no_such_document", "there is no such document for this caller on this route")

// mayRead returns the document that a request asks for, or why it may not have it.
func (d *Dispatcher) mayRead(r *http.Request, way config.Delivery) (*document, error) {
	ctx, s, caller := r.Context(), d.current.Load(), vouch.Caller(r.Context())
	t, doc, err := d.findDocument(ctx, r.PathValue("reference"))
	if err != nil {
		return nil, err
	}
	op, reader := s.Operations[t.Operation], vouch.Header(ctx, r.Header, upstreamctx.TermsHeader)
	entitled := caller.Principal == t.Caller.Principal
	if way == config.ToTerminal { // which reads on the authority of the task's own caller
		entitled, reader = slices.Contains(s.Terminals, config.Terminal{App: caller.App, ReadsFor: t.Caller.App, Tenant: t.Caller.Tenant}), cmp.Or(t.Latest.Terms, t.Terms)
	}
	switch {
	case !entitled || reader == "" || op == nil || doc.Deliver != way || op.Documents.Deliver != way:
		return nil, errNoDocument
	case t.State != a2a.TaskStateCompleted || doc.Seal == "":
		return nil, call.Faultf(http.StatusConflict, "not_formal", "the document's task has not completed")
	case time.Since(t.At) > op.Documents.Lifetime:
		return nil, call.Faultf(http.StatusGone, "reference_expired", "the reference has expired")
	case r.URL.Query().Get("purpose") != op.Documents.Purpose:
		return nil, call.Faultf(http.StatusForbidden, "wrong_purpose", "the query must have the purpose for which the reference was given")
	}
	why, err := d.objection(ctx, s.authority, t, reader)
	if why != "" && err == nil {
		err = call.Faultf(http.StatusForbidden, "authority_withdrawn", "the task's caller may no longer have its results")
	}
	return doc, err
}

func (d *Dispatcher) findDocument(ctx context.Context, reference string) (*task, *document, error) {
	match := referenceForm.FindStringSubmatch(reference)
	if match == nil {
		return nil, nil, errNoDocument
	}
	t, err := d.get(ctx, match[1])
	if errors.Is(err, a2a.ErrTaskNotFound) {
		return nil, nil, errNoDocument
	} else if err != nil {
		return nil, nil, err
	}
	i := slices.IndexFunc(t.Documents, func(doc document) bool { return doc.Reference == reference })
	if i < 0 {
		return nil, nil, errNoDocument
	}
	return t, &t.Documents[i], nil
}

// serveDocument streams, so that the gateway holds little of it, and can cut it at a revocation.
func (d *Dispatcher) serveDocument(way config.Delivery) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		doc, err := d.mayRead(r, way)
		if err != nil {
			fault, isFault := errors.AsType[*call.Fault](err)
			if !isFault {
				d.log.Warn("a document cannot be served", "error", err)
				fault = call.Faultf(http.StatusServiceUnavailable, "unavailable", "the bank's documents cannot be reached now")
			}
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(fault.Status)
			_ = json.NewEncoder(w).Encode(map[string]string{"error": fault.Code, "message": fault.Message}) // the caller may have left
			return
		}
		w.Header().Set("Content-Type", sse.MediaType)
		heading, _ := json.Marshal(map[string]any{"name": doc.Name, "media_type": doc.MediaType, "size": doc.Size, "seal": doc.Seal}) // it is plain data
		_, err = w.Write(sse.Event{Type: []byte("document"), Data: heading}.Append(nil))
		var event []byte
		for offset := int64(0); err == nil && offset < doc.Size; offset += chunkSize {
			var content []byte
			if err = d.db.Get(r.Context(), "document_chunks", chunkID(doc.Reference, offset), &content); err == nil {
				event = append(base64.StdEncoding.AppendEncode(append(event[:0], "event: content\ndata: "...), content), "\n\n"...)
				_, err = w.Write(event)
			}
		}
		if err != nil {
			panic(http.ErrAbortHandler) // or the gateway would seal it as complete
		}
	}
}

// purgeDocuments deletes the content that nobody can fetch any more, and looks at the rest again in an hour.
func (d *Dispatcher) purgeDocuments(ctx context.Context) error {
	for {
		var reference string
		if due, err := d.db.One(ctx, database.SQL(`SELECT id FROM documents WHERE ends < $1 LIMIT 1`, time.Now().UnixMilli()), &reference); err != nil || !due {
			return err
		}
		next := database.SQL(`UPDATE documents SET ends = $1 WHERE id = $2`, time.Now().Add(time.Hour).UnixMilli(), reference)
		t, _, err := d.findDocument(ctx, reference)
		if errors.Is(err, errNoDocument) || err == nil && d.hasOutlivedDocuments(t) {
			err = d.db.Purge(ctx, "document_chunks", database.SQL(`document = $1`, reference))
			next = database.SQL(`DELETE FROM documents WHERE id = $1`, reference)
		}
		if err == nil {
			_, err = d.db.Commit(ctx, database.Write{Row: reference, If: next})
		}
		if err != nil {
			return err
		}
	}
}

// hasOutlivedDocuments leaves an hour for a fetch that began just in time.
func (d *Dispatcher) hasOutlivedDocuments(t *task) bool {
	op := d.current.Load().Operations[t.Operation]
	return t.Phase == Ended && (t.State != a2a.TaskStateCompleted || op != nil && time.Since(t.At) > op.Documents.Lifetime+time.Hour)
}

// seals are for the metadata of a completed task. A terminal's stay with their content, since a digest lets one test a guess.
func (t *task) seals(state a2a.TaskState) map[string]any {
	var seals []any
	for _, doc := range t.Documents {
		if state == a2a.TaskStateCompleted && doc.Seal != "" && doc.Deliver != config.ToTerminal {
			seals = append(seals, doc.Seal)
		}
	}
	if seals == nil {
		return nil
	}
	return map[string]any{protocol.SealsMember: seals}
}
