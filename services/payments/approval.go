package payments

import (
	"context"
	"embed"
	"encoding/json"
	"errors"
	"net/http"
	"slices"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/protocol/payment"
	"github.com/qifeng-gateway/qifeng/internal/state/ledgerops"
	"github.com/qifeng-gateway/qifeng/internal/state/revocation"
	"github.com/qifeng-gateway/qifeng/services/internal/database"
)

//go:embed page/index.html page/page.css page/page.js page/sm3.js
var files embed.FS

// Page is the approvers' own. It knows a person only by their sign-in, so no credential of an agent's counts here.
func (s *Service) Page() http.Handler {
	mux := http.NewServeMux()
	for _, pattern := range []string{"GET /{$}", "GET /drafts/{id}"} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if s.subject(r) == "" {
				s.beginSignIn(w, r)
				return
			}
			http.ServeFileFS(w, r, files, "page/index.html")
		})
	}
	mux.Handle("GET /page/{file}", http.FileServerFS(files))
	mux.HandleFunc("GET /callback", s.finishSignIn)
	mux.HandleFunc("POST /api/sign-out", s.signOut)
	mux.Handle("GET /api/desk", forApprover(s, s.showDesk))
	mux.Handle("GET /api/drafts/{id}", forApprover(s, s.showDraft))
	mux.Handle("POST /api/drafts/{id}/approve", forApprover(s, s.approveDraft))
	mux.Handle("POST /api/drafts/{id}/reject", forApprover(s, s.rejectDraft))
	mux.Handle("POST /api/passkeys/begin", forApprover(s, s.beginEnrolment))
	mux.Handle("POST /api/passkeys/finish", forApprover(s, s.finishEnrolment))

	sameOrigin := http.NewCrossOriginProtection().Handler(http.MaxBytesHandler(mux, 64<<10))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "same-origin")
		w.Header().Set("Cache-Control", "no-store")
		sameOrigin.ServeHTTP(w, r)
	})
}

// A visit is one request of a person who approves for some companies.
type visit struct {
	*snapshot
	subject, draft string
	companies      []string
}

func forApprover[T any](s *Service, serve func(context.Context, visit, T) (any, error)) http.Handler {
	answer := func(r *http.Request) (int, any) {
		v, body := visit{snapshot: s.current.Load(), subject: s.subject(r), draft: r.PathValue("id")}, new(T)
		for id, company := range v.Companies {
			if company.Approvers[v.subject] != nil {
				v.companies = append(v.companies, id)
			}
		}
		switch {
		case v.subject == "":
			return http.StatusUnauthorized, object{"error": "sign in first"}
		case v.companies == nil:
			return http.StatusForbidden, object{"error": "you approve for no company"}
		case r.Method == http.MethodPost && json.NewDecoder(r.Body).Decode(body) != nil:
			return http.StatusBadRequest, object{"error": "the body must be a JSON object of at most 64 KiB"}
		}
		switch result, err := serve(r.Context(), v, *body); {
		case err == nil:
			return http.StatusOK, result
		case errors.Is(err, ErrNoDraft):
			return http.StatusNotFound, object{"error": err.Error()}
		case errors.As(err, new(refusal)):
			s.log.Warn("an approver was refused", "subject", v.subject, "draft", v.draft, "why", err)
			return http.StatusConflict, object{"error": err.Error()}
		default:
			return http.StatusServiceUnavailable, object{"error": s.explain(err)}
		}
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		status, result := answer(r)
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(result) // the browser may have left
	})
}

// maxShown drafts are on a person's desk, those that expire soonest first.
const maxShown = 200

func (s *Service) showDesk(ctx context.Context, v visit, _ struct{}) (any, error) {
	k, err := s.keyholder(ctx, v.subject)
	if err != nil {
		return nil, err
	}
	drafts, err := s.find(ctx, database.In(database.SQL(`state IN ($1, $2) AND company`, AwaitingMaker, AwaitingChecker), v.companies).With(`ORDER BY due LIMIT ?`, 10*maxShown))
	passkeys, waiting := []string{}, []payment.Intent{}
	for _, passkey := range k.Passkeys {
		passkeys = append(passkeys, encode(passkey.ID))
	}
	for _, d := range drafts {
		if d.roleOf(v.Companies[d.Intent.Company], v.subject) != "" && len(waiting) < maxShown {
			waiting = append(waiting, d.Intent)
		}
	}
	return object{"subject": v.subject, "passkeys": passkeys, "needs_code": !k.mayEnrol("", v.Approval.OpenEnrolment), "waiting": waiting}, err
}

func (s *Service) draftOf(ctx context.Context, v visit) (*Draft, *config.Company, error) {
	d, err := s.Draft(ctx, v.draft)
	if err != nil {
		return nil, nil, err
	} else if !slices.Contains(v.companies, d.Intent.Company) {
		return nil, nil, ErrNoDraft
	}
	company := v.Companies[d.Intent.Company]
	for _, a := range d.Approvals {
		lost, err := s.isLost(ctx, a, company.Approvers[a.Subject])
		if lost {
			d, err = s.update(ctx, d, func(d *Draft) error { return d.void(a) })
		}
		if err != nil {
			return nil, nil, err
		}
	}
	return d, company, nil
}

// checkDrafter keeps people from approving what a revoked agent has left.
func (s *Service) checkDrafter(ctx context.Context, d *Draft) error {
	const revoked refusal = "the agent that drafted it has been revoked"
	if d.Caller.Consent != "" && s.Withdrawn != nil {
		if withdrawn, err := s.Withdrawn(ctx, d.Caller.Consent); err != nil {
			return err
		} else if withdrawn {
			return revoked
		}
	}
	return s.Ledger(func(l *ledgerops.Ledger) error {
		list, err := revocation.NewTable(l.Store, l.Vault).Read(ctx)
		if _, listed := list.Match(revocation.Targets(&d.Caller)); listed {
			return revoked
		}
		return err
	})
}

func (s *Service) showDraft(ctx context.Context, v visit, _ struct{}) (any, error) {
	d, company, err := s.draftOf(ctx, v)
	if err != nil {
		return nil, err
	}
	return v.show(d, company), nil
}

func (v visit) show(d *Draft, company *config.Company) object {
	tier, _ := tierOf(company, d.Intent.Order) // without one, an approval says what is wrong
	approvers := []string{}
	for _, a := range d.Approvals {
		approvers = append(approvers, a.Subject)
	}
	return object{
		"intent": d.Intent, "intent_digest": d.Intent.Digest(), "state": d.State, "drafted_by": d.Caller.App + " / " + d.Caller.Subject,
		"approved_by": approvers, "checkers": tier.Checkers, "role": d.roleOf(company, v.subject), "has_sm2_key": company.Approvers[v.subject].SM2Keys != nil,
	}
}

// A verdict is on the digest that the page has computed from what it shows.
type verdict struct {
	Digest string       `json:"intent_digest"`
	Role   payment.Role `json:"role"`
	// An approval has one of these.
	Assertion json.RawMessage `json:"assertion"`
	Signature string          `json:"sm2_signature"`
}

func (s *Service) approveDraft(ctx context.Context, v visit, given verdict) (any, error) {
	d, company, err := s.draftOf(ctx, v)
	if err != nil {
		return nil, err
	}
	a := approval{Approval: payment.Approval{Subject: v.subject, Method: "webauthn", ApprovedAt: after(0)}, Role: given.Role, Evidence: given.Assertion}
	challenge, keys := payment.Challenge(given.Role, given.Digest), company.Approvers[v.subject].SM2Keys
	if given.Assertion != nil {
		a.Credential, err = s.verifyPasskey(ctx, v, challenge, given.Assertion)
	} else if i := slices.IndexFunc(keys, func(k *envelope.PublicKey) bool { return payment.Verify(k, challenge, given.Signature) }); i >= 0 {
		a.Method, a.Credential = "sm2", keys[i].ID().String()
		a.Evidence, err = json.Marshal(given.Signature)
	} else {
		err = refusal("the signature is not by one of your SM2 keys, over this digest and role")
	}
	if err == nil {
		err = s.checkDrafter(ctx, d)
	}
	if err == nil {
		d, err = s.update(ctx, d, func(d *Draft) error { return d.approve(a, given.Digest, company, v.signer) })
	}
	return v.show(d, company), err
}

func (s *Service) rejectDraft(ctx context.Context, v visit, given verdict) (any, error) {
	d, company, err := s.draftOf(ctx, v)
	if err != nil {
		return nil, err
	}
	d, err = s.update(ctx, d, func(d *Draft) error {
		if given.Digest != d.Intent.Digest() {
			return errRevised
		}
		return d.end(Rejected, v.subject, "rejected")
	})
	return v.show(d, company), err
}
