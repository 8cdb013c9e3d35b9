package assets

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/protocol/asset"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/services/assets/pack"
	"github.com/qifeng-gateway/qifeng/services/internal/vouch"
)

// pageSize keeps a page's Note within a header.
const pageSize = 50

// An exchange is one request of an agent's.
type exchange struct {
	*Registry
	caller identity.Principal
	named  string // the session in its header
	answer http.Header
	note   asset.Note
}

type exchangeKey struct{}

// StandIn lists the tools, and refuses each call, since it knows no caller.
func StandIn() http.Handler { return new(Registry).tools() }

func (r *Registry) tools() http.Handler {
	server := mcp.NewServer(&mcp.Implementation{Name: "qifeng-assets", Version: "1"}, &mcp.ServerOptions{Capabilities: &mcp.ServerCapabilities{Resources: &mcp.ResourceCapabilities{}}})
	addTool(server, (*exchange).open, "open_session", "Begin work on an application. It returns your standing instructions, and fixes the versions of all that you will load. "+
		"Send its session in the HTTP header Qifeng-Session of all your calls to the bank, if you can.")
	addTool(server, (*exchange).find, "find_assets", "Find the skills, procedures and knowledge that fit a situation. It returns names and descriptions; read one with load_asset.")
	addTool(server, (*exchange).load, "load_asset", "Read a skill, a procedure or a piece of knowledge, or one of a skill's files. No asset gives you any right.")
	server.AddReceivingMiddleware(serveResources)
	sdk := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true, JSONResponse: true, DisableLocalhostProtection: true}) // the gateway's context names the host
	mux := http.NewServeMux()
	mux.HandleFunc(config.AssetsPath, func(w http.ResponseWriter, request *http.Request) {
		ctx := request.Context()
		if r.db != nil {
			ctx = context.WithValue(ctx, exchangeKey{}, &exchange{Registry: r, caller: vouch.Caller(ctx).Principal, named: vouch.Header(ctx, request.Header, asset.SessionHeader), answer: w.Header()})
		}
		sdk.ServeHTTP(w, request.WithContext(ctx))
	})
	return mux
}

func addTool[In, Out any](server *mcp.Server, do func(*exchange, context.Context, In) (Out, error), name, description string) {
	tool := &mcp.Tool{Name: name, Description: description, Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}}
	mcp.AddTool(server, tool, func(ctx context.Context, _ *mcp.CallToolRequest, in In) (_ *mcp.CallToolResult, out any, err error) {
		err = serve(ctx, func(x *exchange) (err error) {
			out, err = do(x, ctx, in)
			return err
		})
		return nil, out, err
	})
}

// serve leaves a note for the audit log, and keeps the causes of an outage from the agent.
func serve(ctx context.Context, do func(*exchange) error) error {
	x, _ := ctx.Value(exchangeKey{}).(*exchange)
	if x == nil {
		return errors.New("this is a stand-in")
	}
	var err error
	if !x.caughtUp.Load() {
		err = x.CatchUp(ctx)
	}
	if err == nil {
		err = do(x)
	}
	if err != nil {
		refused, is := errors.AsType[refusal](err)
		if !is {
			x.log.Warn("the asset registry cannot answer", "error", err)
			refused = refusal{"unavailable", "the registry cannot be read now, so this evidence is missing; try again"}
		}
		x.note, err = asset.Note{Session: x.note.Session, Refused: refused.code}, refused
	}
	note, _ := json.Marshal(x.note) // it is plain data
	x.answer.Set(asset.NoteHeader, url.PathEscape(string(note)))
	return err
}

type openRequest struct {
	Phase       string `json:"phase,omitempty" jsonschema:"triage, rca, mitigation or generic."`
	Application string `json:"application,omitempty" jsonschema:"Which of your applications, if you work for several."`
	Environment string `json:"environment,omitempty" jsonschema:"Which of your environments, if you have several."`
	Service     string `json:"service,omitempty" jsonschema:"Which of your services, if you have several."`
}

func (x *exchange) open(ctx context.Context, in openRequest) (*Opening, error) {
	o, err := x.Open(ctx, x.caller, config.Seat{Application: in.Application, Environment: in.Environment, Service: in.Service}, in.Phase)
	if err == nil {
		x.note.Session, x.note.Loaded = o.Session, o.Given
	}
	return o, err
}

// session is the one that a request names, or else its caller's last. A caller that has none gets one.
func (x *exchange) session(ctx context.Context, given string) (id string, err error) {
	if id = cmp.Or(given, x.named); id == "" {
		id, err = x.latest(ctx, x.caller)
	}
	if id == "" && err == nil {
		_, err = x.open(ctx, openRequest{})
		return x.note.Session, err
	} else if !x.current.Load().SessionKey.Opened(id, x.caller).IsZero() {
		x.note.Session = id
	}
	return id, err
}

type findRequest struct {
	Query   string `json:"query,omitempty" jsonschema:"The situation, in a few words. Leave it out to list all."`
	Limit   int    `json:"limit,omitempty" jsonschema:"The most to find, up to 50."`
	After   string `json:"after,omitempty" jsonschema:"The next of the page before, when listing."`
	Session string `json:"session,omitempty" jsonschema:"From open_session. The default is your last."`
}

type summary struct {
	ID          string     `json:"id"`
	Name        string     `json:"name"`
	Kind        asset.Kind `json:"kind"`
	Description string     `json:"description"`
}

type finding struct {
	Session string    `json:"session"`
	Assets  []summary `json:"assets"`
	Next    string    `json:"next,omitempty"`
	Note    string    `json:"note"`
}

func (x *exchange) find(ctx context.Context, in findRequest) (*finding, error) {
	id, err := x.session(ctx, in.Session)
	if err != nil {
		return nil, err
	}
	v, err := x.resume(ctx, x.caller, id)
	if err != nil {
		return nil, err
	}
	out := &finding{Session: id, Assets: []summary{}, Note: "Only this session's scope was searched. What is not here is evidence that is missing, and no proof that there is none."}
	found := v.candidates()
	if strings.TrimSpace(in.Query) != "" {
		found, err = x.finder.find(ctx, found, in.Query, in.Limit)
	} else {
		slices.SortFunc(found, func(a, b *pack.Header) int { return cmp.Compare(a.ID, b.ID) })
		if found = slices.DeleteFunc(found, func(h *pack.Header) bool { return h.ID <= in.After }); len(found) > pageSize {
			found, out.Next = found[:pageSize], found[pageSize-1].ID
		}
	}
	for _, h := range found {
		out.Assets, x.note.Candidates = append(out.Assets, summary{h.ID, h.Name(), h.Kind, h.Description}), append(x.note.Candidates, h.String())
	}
	return out, err
}

type loadRequest struct {
	ID      string `json:"id" jsonschema:"As find_assets gave it."`
	File    string `json:"file,omitempty" jsonschema:"One of a skill's files, in place of its main text."`
	Sealed  bool   `json:"sealed,omitempty" jsonschema:"For a program that keeps a copy: return all its files, with the bank's seal."`
	Session string `json:"session,omitempty" jsonschema:"From open_session. The default is your last."`
}

type loaded struct {
	asset.Version
	Text    string   `json:"text"`
	Files   []string `json:"files,omitempty"`
	Expired bool     `json:"expired,omitempty"`
}

func (x *exchange) load(ctx context.Context, in loadRequest) (any, error) {
	c, err := x.copyOf(ctx, in)
	if err != nil || in.Sealed {
		return c, err
	}
	others := slices.DeleteFunc(slices.Sorted(maps.Keys(c.Files)), func(name string) bool { return name == c.Kind.Main() })
	return loaded{c.Version, textOf(c, in.File), others, c.Expired}, nil
}

func (x *exchange) copyOf(ctx context.Context, in loadRequest) (c asset.Copy, _ error) {
	session, err := x.session(ctx, in.Session)
	if err == nil {
		c, err = x.Load(ctx, x.caller, session, in.ID, in.File, in.Sealed)
	}
	x.note.Loaded = append(x.note.Loaded, c.Version)
	for _, extension := range c.Extensions {
		x.note.Extensions = append(x.note.Extensions, extension.Version)
	}
	return c, err
}

func textOf(c asset.Copy, file string) string {
	if file == "" || file == c.Kind.Main() {
		return c.Text()
	}
	return c.Files[file]
}
