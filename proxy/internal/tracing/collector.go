package tracing

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net/http"

	"github.com/qifeng-gateway/qifeng/internal/config"
	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"
)

// A collector is an otlptrace.Client. OpenTelemetry's own for HTTP links all of
// gRPC, and takes its destination and headers from the environment too.
type collector struct {
	config.Tracing
	transport *http.Transport // used bare, so that no redirect is followed
	log       *slog.Logger
	failing   bool
}

func (*collector) Start(context.Context) error { return nil }

func (c *collector) Stop(context.Context) error {
	c.transport.CloseIdleConnections()
	return nil
}

// UploadTraces logs an outage once. The SDK would print every error, past our logger.
func (c *collector) UploadTraces(ctx context.Context, spans []*otlp.ResourceSpans) error {
	err := c.post(ctx, spans)
	if err != nil && !c.failing {
		c.log.Warn("traces are being dropped", "error", err)
	} else if err == nil && c.failing {
		c.log.Info("traces are being sent again")
	}
	c.failing = err != nil
	return nil
}

func (c *collector) post(ctx context.Context, spans []*otlp.ResourceSpans) error {
	body, err := proto.Marshal(&otlp.TracesData{ResourceSpans: spans}) // on the wire, an ExportTraceServiceRequest
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.Endpoint.String(), bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/x-protobuf")
	if c.Token != "" {
		request.Header.Set("Authorization", "Bearer "+c.Token)
	}
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return err
	}
	if _ = response.Body.Close(); response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("the collector answered with status %d", response.StatusCode)
	}
	return nil
}
