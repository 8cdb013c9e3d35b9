package pipeline

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/auth/access"
	"github.com/qifeng-gateway/qifeng/internal/protocol/asset"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/upstreamctx"
	"github.com/qifeng-gateway/qifeng/internal/state/owners"
	"github.com/qifeng-gateway/qifeng/internal/state/tasklog"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
)

const maxQuestion = 2 << 20

func termsPlace(route string) []byte { return []byte("task terms\n" + route) }

// tellService adds the headers that only the gateway's own services get.
func (a *attempt) tellService(header map[string]string) {
	switch c := a.call; {
	case c.Route.Service == call.Dispatcher && c.Operation.Acts, c.Route.Service == call.Documents:
		header[upstreamctx.TermsHeader] = a.sealTerms()
	case c.Route.Service == call.Payments && len(c.Operation.Accounts) > 0:
		header[upstreamctx.AccountsHeader] = url.Values{"account": c.Operation.Accounts}.Encode()
		if c.Caller.TokenDigest != "" {
			header[upstreamctx.TokenHeader] = c.Caller.TokenDigest
		}
	case c.Route.Service == call.Assets && c.Header[asset.SessionHeader] != "":
		header[asset.SessionHeader] = c.Header[asset.SessionHeader]
	}
}

// hearService puts what the asset registry says it has done in the call's audit entry.
func (a *attempt) hearService(response *upstream.Response) {
	if a.call.Route.Service != call.Assets {
		return
	}
	text, _ := url.PathUnescape(response.Header(asset.NoteHeader)) // a bad one is no JSON
	if note := new(asset.Note); json.Unmarshal([]byte(text), note) == nil {
		a.trail.outcome.Assets, a.trail.outcome.Alert = note, note.Refused == asset.Altered
	}
}

// sealTerms is the route, and what the ledger will hold of the call's task. It holds that only once the dispatcher has answered, which may be after many steps, or never.
func (a *attempt) sealTerms() string {
	c := a.call
	entry := owners.Entry{Owner: c.Caller.Principal, Caller: c.Caller, Accounts: a.accounts, Bound: access.Bound(&c.Operation)}
	return c.Route.Path + " " + base64.RawURLEncoding.EncodeToString(a.config.Vault.SealJSON(entry, termsPlace(c.Route.Path)))
}

func (s *snapshot) openTerms(text string) (entry owners.Entry, ok bool) {
	route, terms, _ := strings.Cut(text, " ")
	sealed, _ := base64.RawURLEncoding.DecodeString(terms) // what is left of bad ones does not open
	ok = s.config.Vault.OpenJSON(sealed, termsPlace(route), &entry) == nil
	return entry, ok
}

// tellAuthority lets the dispatcher ask before each step what the gateway asks of a running task only now and then.
func (g *Gateway) tellAuthority(w http.ResponseWriter, r *http.Request) {
	var question upstreamctx.Question
	if json.NewDecoder(http.MaxBytesReader(w, r.Body, maxQuestion)).Decode(&question) != nil {
		http.Error(w, "a task and its terms are needed", http.StatusBadRequest)
		return
	}
	why, err := g.authorityOf(r.Context(), question)
	if err != nil {
		http.Error(w, "the ledger or the policy does not answer", http.StatusServiceUnavailable)
		return
	}
	answer := upstreamctx.Answer{Allowed: why == nil}
	if why != nil {
		answer.Withdrawn = why.Error()
	}
	_ = json.NewEncoder(w).Encode(answer)
}

func (g *Gateway) authorityOf(ctx context.Context, q upstreamctx.Question) (why, err error) {
	s, task, known := g.current.Load(), tasklog.Task{ID: q.Task}, true
	task.Route, _, _ = strings.Cut(q.Terms, " ")
	entry, err := g.owners.Look(ctx, owners.Task(task.Route, task.ID))
	if errors.Is(err, owners.ErrNotOwner) {
		entry, known = s.openTerms(q.Terms)
	} else if err != nil {
		return nil, err
	}
	if q.Reader != "" && known {
		reader, opened := s.openTerms(q.Reader)
		entry.Caller, known = reader.Caller, opened && reader.Owner == entry.Owner
	}
	if !known {
		return errors.New("the gateway has no record of it"), nil
	}
	if err := g.reauthorizer.Check(&entry.Caller, ""); errors.As(err, new(access.Revoked)) {
		return err, nil
	} else if err != nil {
		return nil, err
	} else if entry.Standing != owners.Running {
		return errors.New("the gateway has asked to cancel it"), nil
	}
	if q.Reader == "" {
		return g.taskWithdrawn(ctx, task, entry, false)
	}
	asker, why := s.termsOf(task, entry)
	if why != nil {
		return why, nil
	}
	needs := access.ToReplay(task.ID, entry)
	denials, err := asker.Decide(ctx, s.policy, append(needs.Required, needs.Full...))
	if err == nil && denials[0] != nil {
		return denials[0], nil
	}
	return nil, err
}
