package tracing

import (
	"context"
	"net/http"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

// Header carries a trace from one service to the next.
const Header = "traceparent"

// A Call is the trace of one authenticated request. It is nil while tracing is off.
type Call struct {
	tracer      *Tracer
	trace       trace.TraceID
	id          trace.SpanID
	flags       trace.TraceFlags
	since       int64      // when the latest stage began, in Unix nanoseconds
	span, stage trace.Span // nil once answered, so that an open stream holds neither
}

// Facts are all that a span says of a call. None may come from a payload or a credential.
type Facts struct {
	Request, App, Route, Operation, Tool string
	Status                               int
	Code                                 string // of the gateway's own error
}

// Begin continues the caller's trace, if it names one, from when the request arrived.
// The caller's tracestate is free text, and stays out of the spans.
func (t *Tracer) Begin(traceparent string, arrived time.Time) *Call {
	caller := propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier{Header: traceparent})
	_, span := t.spans.Start(caller, "call", trace.WithSpanKind(trace.SpanKindServer), trace.WithTimestamp(arrived))
	ids := span.SpanContext()
	c := &Call{tracer: t, trace: ids.TraceID(), id: ids.SpanID(), flags: ids.TraceFlags(), since: arrived.UnixNano(), span: span}
	c.stage = c.child("verify")
	return c
}

func (c *Call) child(name string) trace.Span {
	parent := trace.NewSpanContext(trace.SpanContextConfig{TraceID: c.trace, SpanID: c.id, TraceFlags: c.flags})
	_, span := c.tracer.spans.Start(trace.ContextWithSpanContext(context.Background(), parent), name, trace.WithTimestamp(time.Unix(0, c.since)))
	return span
}

// ID is the trace's.
func (c *Call) ID() string { return c.trace.String() }

// Stage ends one stage of the pipeline, and begins the next. On a nil Call it does nothing.
func (c *Call) Stage(name string) {
	if c != nil {
		c.endStage()
		c.stage = c.child(name)
	}
}

func (c *Call) endStage() {
	c.stage.End()
	c.since = time.Now().UnixNano()
}

// Parent returns the Header that puts an upstream's spans under the current stage.
func (c *Call) Parent() string {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(trace.ContextWithSpan(context.Background(), c.stage), carrier)
	return carrier[Header]
}

// Answered ends the call's span. For a stream, that is as its head is ready.
func (c *Call) Answered(f Facts) {
	c.endStage()
	for _, fact := range [...][2]string{
		{"qifeng.request", f.Request}, {"qifeng.app", f.App}, {"http.route", f.Route},
		{"qifeng.operation", f.Operation}, {"qifeng.tool", f.Tool}, {"error.type", f.Code},
	} {
		if fact[1] != "" {
			c.span.SetAttributes(attribute.String(fact[0], fact[1]))
		}
	}
	if f.Operation != "" {
		c.span.SetName(f.Operation + " " + f.Route)
	}
	if c.span.SetAttributes(attribute.Int("http.response.status_code", f.Status)); f.Status >= http.StatusInternalServerError {
		c.span.SetStatus(codes.Error, f.Code)
	}
	c.span.End()
	c.span, c.stage = nil, nil
}

// Streamed adds a span for the stream that followed the answer. On a nil Call it does nothing.
func (c *Call) Streamed(reason string, events uint64) {
	if c != nil {
		span := c.child("stream")
		span.SetAttributes(attribute.String("qifeng.end", reason), attribute.Int64("qifeng.events", int64(events)))
		span.End()
	}
}
