// Package tracing reports calls to an OpenTelemetry collector.
package tracing

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
)

// A Tracer sends spans in the background, and drops them if the collector falls behind.
type Tracer struct {
	provider *sdk.TracerProvider
	spans    trace.Tracer
}

// New does not connect. The instance tells this gateway's spans from others'.
func New(options config.Tracing, instance string, log *slog.Logger) *Tracer {
	exporter := otlptrace.NewUnstarted(&collector{Tracing: options, transport: &http.Transport{TLSClientConfig: options.TLS}, log: log})
	provider := sdk.NewTracerProvider(
		sdk.WithBatcher(exporter, sdk.WithBatchTimeout(time.Second), sdk.WithMaxQueueSize(8192), sdk.WithExportTimeout(5*time.Second)),
		sdk.WithSampler(sdk.ParentBased(sdk.TraceIDRatioBased(options.Sample))),
		sdk.WithResource(resource.NewSchemaless(attribute.String("service.name", "qifeng"), attribute.String("service.instance.id", instance))))
	return &Tracer{provider, provider.Tracer("qifeng")}
}

// Close sends what is left, if the collector takes it soon.
func (t *Tracer) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	_ = t.provider.Shutdown(ctx)
}
