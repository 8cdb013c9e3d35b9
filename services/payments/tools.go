package payments

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/protocol/payment"
	"github.com/qifeng-gateway/qifeng/internal/protocol/upstreamctx"
	"github.com/qifeng-gateway/qifeng/services/internal/vouch"
)

// These are all that an agent can do. None approves or submits, and no result has a link.

type object = map[string]any

var (
	orderFields = []string{"payer_account", "payee_account", "payee_name", "amount", "currency", "purpose"}
	described   = map[string]string{
		"draft_id": "The ID of one of your drafts.", "payer_account": "The company's account to pay from.", "payee_account": "The account to pay to.",
		"payee_name": "The payee's name.", "amount": `A decimal in a string, such as "1200.50".`, "currency": "A code of ISO 4217, such as CNY.",
		"purpose": "What the payment is for, as the approvers will read it.",
	}
)

// A view is a draft as its agent sees it.
type view struct {
	DraftID string         `json:"draft_id"`
	State   State          `json:"state"`
	Intent  payment.Intent `json:"intent"`
	Digest  string         `json:"intent_digest"`
}

var viewSchema = object{"type": "object", "required": []string{"draft_id", "state", "intent", "intent_digest"}, "properties": object{
	"draft_id": object{"type": "string"}, "state": object{"enum": States}, "intent": object{"type": "object"}, "intent_digest": object{"type": "string"},
}}

// A request is a tool call whose arguments are the strings that the tool takes.
type request struct {
	arguments map[string]string
	// allowed are the accounts on which the gateway's policy has allowed the call.
	allowed []string
	// token is the digest of the caller's, if it has shown one.
	token string
}

// StandIn lists the tools, and refuses each call, since it knows no caller.
func StandIn() http.Handler { return new(Service).tools() }

func (s *Service) tools() http.Handler {
	server := mcp.NewServer(&mcp.Implementation{Name: "qifeng-payments", Version: "1"}, nil)
	s.addTool(server, s.createDraft, orderFields, &mcp.Tool{Name: "create_payment_draft", Description: "Draft a payment, which moves no money. " +
		"The company's people are asked to approve it at the bank. Given a draft_id, this revises that draft, and they must approve it again."})
	s.addTool(server, s.ownDraft, []string{"draft_id"}, &mcp.Tool{Name: "get_payment_draft", Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}, Description: "Read a draft's state. " +
		"Only TX_SUCCESS means paid. In SUBMITTING or PENDING_RECONCILIATION it may have been paid, so never draft it again: ask later."})
	s.addTool(server, s.withdrawDraft, []string{"draft_id"}, &mcp.Tool{Name: "withdraw_payment_draft", Description: "Withdraw, for good, a draft that still waits for approval."})
	mux := http.NewServeMux()
	mux.Handle(config.PaymentsPath, mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server },
		&mcp.StreamableHTTPOptions{Stateless: true, JSONResponse: true, DisableLocalhostProtection: true})) // the gateway's context names the host
	return mux
}

func (s *Service) addTool(server *mcp.Server, do func(context.Context, request) (*Draft, error), required []string, tool *mcp.Tool) {
	properties := object{}
	for _, name := range append([]string{"draft_id"}, required...) {
		properties[name] = object{"type": "string", "description": described[name]}
	}
	tool.InputSchema, tool.OutputSchema = object{"type": "object", "properties": properties, "required": required, "additionalProperties": false}, viewSchema
	server.AddTool(tool, func(ctx context.Context, call *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		if s.DB == nil {
			return nil, errors.New("this is a stand-in")
		}
		var d *Draft
		told, _ := url.ParseQuery(vouch.Header(ctx, call.Extra.Header, upstreamctx.AccountsHeader)) // the gateway wrote it
		arguments, err := readArguments(call.Params.Arguments, required)
		if err == nil {
			d, err = do(ctx, request{arguments, told["account"], vouch.Header(ctx, call.Extra.Header, upstreamctx.TokenHeader)})
		}
		if err != nil {
			return &mcp.CallToolResult{IsError: true, Content: []mcp.Content{&mcp.TextContent{Text: s.explain(err)}}}, nil
		}
		text, err := json.Marshal(view{d.Intent.DraftID, d.State, d.Intent, d.Intent.Digest()})
		return &mcp.CallToolResult{StructuredContent: json.RawMessage(text), Content: []mcp.Content{&mcp.TextContent{Text: string(text)}}}, err
	})
}

// explain keeps the causes of an outage for the log.
func (s *Service) explain(err error) string {
	if errors.As(err, new(refusal)) || errors.As(err, new(*payment.FieldError)) {
		return err.Error()
	}
	s.log.Warn("the payment service cannot answer", "error", err)
	return "the bank cannot answer now, and may or may not have stored this; nothing is paid without approval"
}

func readArguments(text json.RawMessage, required []string) (map[string]string, error) {
	var given object
	_ = json.Unmarshal(text, &given) // if it is no object, all are missing
	arguments := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		value, isText := given[name].(string)
		if name != "draft_id" && !slices.Contains(required, name) {
			return nil, &payment.FieldError{Field: fmt.Sprintf("%+.40q", name), Problem: "is not an argument of this tool"}
		} else if !isText {
			return nil, &payment.FieldError{Field: name, Problem: "must be a string"}
		}
		arguments[name] = value
	}
	if i := slices.IndexFunc(required, func(name string) bool { return arguments[name] == "" }); i >= 0 {
		return nil, &payment.FieldError{Field: required[i], Problem: "is needed"}
	}
	return arguments, nil
}

func (s *Service) createDraft(ctx context.Context, r request) (*Draft, error) {
	a, caller, settings := r.arguments, vouch.Caller(ctx), s.current.Load()
	order := payment.Order{
		PayerAccount: a["payer_account"], PayeeAccount: a["payee_account"], PayeeName: a["payee_name"], Amount: a["amount"], Currency: a["currency"], Purpose: a["purpose"],
	}
	company := settings.Companies[caller.Tenant]
	if company == nil {
		return nil, refusal("the caller's company is not set up for payments")
	} else if err := admit(company, order); err != nil {
		return nil, err
	} else if !slices.Contains(r.allowed, order.PayerAccount) {
		s.log.Error("a draft was refused: the catalogue must give create_payment_draft bind: {accounts: [payer_account]}", "alert", true)
		return nil, &payment.FieldError{Field: "payer_account", Problem: "has not been checked against the caller's accounts"}
	}
	caller.TokenDigest = r.token
	revise := func(d *Draft) error { return d.revise(order, settings.DraftLifetime, caller) }
	if a["draft_id"] != "" {
		return s.changeOwn(ctx, r, revise)
	}
	d := &Draft{Intent: payment.Intent{DraftID: "draft-" + rand.Text(), Company: caller.Tenant}}
	if err := revise(d); err != nil {
		return nil, err
	}
	return d, s.create(ctx, d)
}

func (s *Service) ownDraft(ctx context.Context, r request) (*Draft, error) {
	d, err := s.Draft(ctx, r.arguments["draft_id"])
	if errors.Is(err, ErrNoDraft) || err == nil && d.Caller.Principal != vouch.Caller(ctx).Principal {
		return nil, &payment.FieldError{Field: "draft_id", Problem: "names no draft of this caller's"}
	}
	return d, err
}

func (s *Service) withdrawDraft(ctx context.Context, r request) (*Draft, error) {
	return s.changeOwn(ctx, r, func(d *Draft) error {
		if d.State == Withdrawn {
			return errUnchanged
		}
		return d.end(Withdrawn, d.Caller.Subject, "withdrawn")
	})
}

func (s *Service) changeOwn(ctx context.Context, r request, change func(*Draft) error) (*Draft, error) {
	d, err := s.ownDraft(ctx, r)
	if err != nil {
		return nil, err
	}
	if d, err = s.update(ctx, d, change); errors.Is(err, errClosed) {
		err = fmt.Errorf("%w: it is %s", err, d.State)
	}
	return d, err
}
