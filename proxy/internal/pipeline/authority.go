package pipeline

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/auth/access"
	"github.com/qifeng-gateway/qifeng/internal/protocol/upstreamctx"
	"github.com/qifeng-gateway/qifeng/internal/state/owners"
	"github.com/qifeng-gateway/qifeng/internal/state/tasklog"
)

const maxQuestion = 2 << 20

func termsPlace(route string) []byte { return []byte("task terms\n" + route) }

// sealTerms is the route, and what the ledger will hold of the call's task. It holds that only once the dispatcher has answered, which may be after many steps, or never.
func (a *attempt) sealTerms() string {
	c := a.call
	entry, _ := json.Marshal(owners.Entry{Owner: c.Caller.Principal, Caller: c.Caller, Accounts: a.accounts, Bound: access.Bound(&c.Operation)}) // it is plain data
	return c.Route.Path + " " + base64.RawURLEncoding.EncodeToString(a.config.Vault.Seal(nil, entry, termsPlace(c.Route.Path)))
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
	route, terms, _ := strings.Cut(q.Terms, " ")
	entry, err := g.owners.Look(ctx, owners.Task(route, q.Task))
	if errors.Is(err, owners.ErrNotOwner) {
		sealed, _ := base64.RawURLEncoding.DecodeString(terms) // what is left of bad ones does not open
		if plain, err := g.current.Load().config.Vault.Open(sealed, termsPlace(route)); err != nil || json.Unmarshal(plain, &entry) != nil {
			return errors.New("the gateway has no record of it"), nil
		}
	} else if err != nil {
		return nil, err
	}
	if err := g.reauthorizer.Check(&entry.Caller, ""); errors.As(err, new(access.Revoked)) {
		return err, nil
	} else if err != nil {
		return nil, err
	} else if entry.Standing != owners.Running {
		return errors.New("the gateway has asked to cancel it"), nil
	}
	return g.taskWithdrawn(ctx, tasklog.Task{Route: route, ID: q.Task}, entry, false)
}
