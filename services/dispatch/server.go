package dispatch

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2asrv"
	sdklog "github.com/a2aproject/a2a-go/v2/log"

	"github.com/qifeng-gateway/qifeng/internal/config"
	protocol "github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/upstreamctx"
	"github.com/qifeng-gateway/qifeng/proxy/behind"
	"github.com/qifeng-gateway/qifeng/services/dispatch/internal/wire"
	"github.com/qifeng-gateway/qifeng/services/internal/database"
	"github.com/qifeng-gateway/qifeng/services/internal/vouch"
)

// StandIn serves the agents' cards, and knows no task. It needs no database.
func StandIn(settings *config.Dispatch) http.Handler {
	mux := cards(settings)
	mux.HandleFunc("GET /{operation}/tasks/{id}", func(w http.ResponseWriter, _ *http.Request) {
		writeFault(w, call.Faultf(http.StatusNotFound, "task_not_found", "task not found"))
	})
	return mux
}

func cards(settings *config.Dispatch) *http.ServeMux {
	mux := http.NewServeMux()
	for name, op := range settings.Operations {
		modes := []string{"text/plain", "application/json"}
		card := a2asrv.NewStaticAgentCardHandler(&a2a.AgentCard{
			Name: name, Description: op.Description, Version: "1", Capabilities: a2a.AgentCapabilities{Streaming: true},
			SupportedInterfaces: []*a2a.AgentInterface{a2a.NewAgentInterface(settings.Base.JoinPath(name).String(), a2a.TransportProtocolHTTPJSON)},
			DefaultInputModes:   modes, DefaultOutputModes: modes,
			Skills: []a2a.AgentSkill{{ID: name, Name: name, Description: op.Description, Tags: []string{name}}},
		})
		mux.Handle("GET /"+name+a2asrv.WellKnownAgentCardPath, card)
	}
	return mux
}

// agents serves each operation under its name, to the gateway alone.
func (d *Dispatcher) agents(settings *config.Dispatch, cfg *config.Gateway) (http.Handler, error) {
	mux := cards(settings)
	for name, op := range settings.Operations {
		mux.Handle("/"+name+"/", http.StripPrefix("/"+name, d.aroundSDK(a2asrv.NewRESTHandler(agent{d, op}))))
	}
	mux.Handle("GET "+config.DocumentsPath+"{reference}", d.serveDocument(config.ByReference))
	mux.Handle("GET "+config.TerminalsPath+"{reference}", d.serveDocument(config.ToTerminal))
	guard, err := behind.Require(behind.Options{
		Keys: []behind.Key{behind.Key(cfg.Voucher(settings.Base.Host))}, Audience: settings.Base.Host, MaxBody: wire.MaxInput, FirstUse: d.db.FirstUse,
	})
	if err != nil {
		return nil, err
	}
	return guard(mux), nil
}

// An exchange is what the SDK neither tells an agent nor lets it say: the request's own bytes, and a status for which A2A has no error.
type exchange struct {
	http.ResponseWriter
	body       []byte
	key, terms string

	fault    *call.Fault
	replaced bool
}

type exchangeKey struct{}

func exchangeOf(ctx context.Context) *exchange { return ctx.Value(exchangeKey{}).(*exchange) }

func (d *Dispatcher) aroundSDK(sdk http.Handler) http.Handler {
	quiet := slog.New(slog.DiscardHandler) // it would log each caller that leaves
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		x := &exchange{ResponseWriter: w, key: vouch.Header(r.Context(), r.Header, "idempotency-key"), terms: vouch.Header(r.Context(), r.Header, upstreamctx.TermsHeader)}
		x.body, _ = io.ReadAll(r.Body) // the guard has it in memory
		r = r.WithContext(sdklog.AttachLogger(context.WithValue(r.Context(), exchangeKey{}, x), quiet))
		r.Body = io.NopCloser(bytes.NewReader(x.body))
		r.Header.Add("Accept", "application/json") // or a stream's refusal would come under status 200
		sdk.ServeHTTP(x, r)
	})
}

// refuse readies an error for the caller, who is told nothing of the database.
func (d *Dispatcher) refuse(ctx context.Context, err error) error {
	fault, isFault := errors.AsType[*call.Fault](err)
	switch _, isA2A := errors.AsType[*a2a.Error](err); {
	case err == nil, isA2A, errors.Is(err, a2a.ErrTaskNotFound):
		return err
	case isFault:
	case errors.Is(err, database.ErrUnavailable), ctx.Err() != nil:
		fault = call.Faultf(http.StatusServiceUnavailable, "unavailable", "the bank's tasks cannot be reached now; send the same request again")
	default:
		d.log.Error("a task cannot be read", "error", err, "alert", true)
		fault = call.Faultf(http.StatusInternalServerError, "internal", "the task cannot be read")
	}
	exchangeOf(ctx).fault = fault
	return a2a.ErrInternalError
}

// WriteHeader puts the fault in place of the SDK's internal error.
func (x *exchange) WriteHeader(status int) {
	if x.replaced = status == http.StatusInternalServerError && x.fault != nil; !x.replaced {
		x.ResponseWriter.WriteHeader(status)
		return
	}
	writeFault(x.ResponseWriter, x.fault)
}

func writeFault(w http.ResponseWriter, fault *call.Fault) {
	if w.Header().Set("Content-Type", "application/json"); fault.Status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "1")
	}
	w.WriteHeader(fault.Status)
	_, _ = w.Write(protocol.Protocol{}.ErrorBody(call.Operation{}, fault)) // the caller may have left
}

func (x *exchange) Write(p []byte) (int, error) {
	if x.replaced {
		return len(p), nil
	}
	return x.ResponseWriter.Write(p)
}

func (x *exchange) Flush() { _ = http.NewResponseController(x.ResponseWriter).Flush() } // the next write reports it
