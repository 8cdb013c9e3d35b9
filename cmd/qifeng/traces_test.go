package main

import (
	"encoding/hex"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"

	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/qifeng-gateway/qifeng/internal/dev/samplebank"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// collectTraces returns the bodies that a collector gets. Protobuf messages join into one.
func (s *setup) collectTraces(sample, token string) *testkit.Log {
	received := new(testkit.Log)
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v1/traces" && r.Header.Get("Content-Type") == "application/x-protobuf" && r.Header.Get("Authorization") == "Bearer "+token {
			body, _ := io.ReadAll(r.Body)
			_, _ = received.Write(body)
		}
	}))
	s.t.Cleanup(collector.Close)
	s.write("collector.token", token)
	s.edit("gateway.yaml", "\nadmin:", "\ntracing: {endpoint: '"+collector.URL+"', token_file: collector.token, sample: "+sample+"}\nadmin:")
	return received
}

func TestTracesContinueTheCallers(t *testing.T) {
	t.Parallel()
	const trace, callerSpan = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
	bank, forwarded := samplebank.Handler(""), make(chan http.Header, 1)
	s := initialise(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		forwarded <- r.Header
		bank.ServeHTTP(w, r)
	}))
	received := s.collectTraces("0", "token")
	gateway := s.serve()
	send := func(request *testbed.Request, lines ...string) http.Header {
		testkit.Must(io.ReadAll(testbed.Dial(t, s.gateway).Send(request.Wire(lines...)).Body))
		return <-forwarded
	}
	request := testbed.Sign(s.partner, "GET", "/http/statement", "")
	upstream := send(request, "traceparent: 00-"+trace+"-"+callerSpan+"-01", "tracestate: vendor=1")
	for _, unsampled := range []string{"traceparent: 00-" + trace + "-" + callerSpan + "-00", "traceparent: nonsense", "accept-language: en"} {
		matches(t, send(testbed.Sign(s.partner, "GET", "/http/rates", ""), unsampled).Get("traceparent"), `^00-\w{32}-\w{16}-0[02]$`)
	}
	const other = "00-11111111111111111111111111111111-" + callerSpan + "-00"
	s.send(testbed.Sign(s.partner, "GET", "/elsewhere", "", "traceparent", other))
	gateway.stderr.Await(t, "trace="+other[3:35])
	_ = gateway.Process.Signal(syscall.SIGTERM)
	gateway.expectExit(t, 0, "")

	var data otlp.TracesData
	if err := proto.Unmarshal([]byte(received.String()), &data); err != nil {
		t.Fatal(err)
	}
	var spans []*otlp.Span
	for _, batch := range data.GetResourceSpans() {
		spans = append(spans, batch.GetScopeSpans()[0].GetSpans()...)
	}
	var names []string
	for _, span := range spans {
		names = append(names, span.GetName())
	}
	if got := strings.Join(names, ","); got != "verify,authorise,upstream,seal,GET /http/,stream" {
		t.Fatalf("the spans are %s", got)
	}
	call := spans[4]
	for _, span := range spans {
		parent := hex.EncodeToString(call.GetSpanId())
		if span == call {
			parent = callerSpan
		}
		if hex.EncodeToString(span.GetTraceId()) != trace || hex.EncodeToString(span.GetParentSpanId()) != parent || span.GetStartTimeUnixNano() < call.GetStartTimeUnixNano() {
			t.Errorf("out of place: %v", span)
		}
	}
	matches(t, call.String(), request.Digest().String()+`.*demo-partner.*int_value: *200`)
	matches(t, spans[5].String(), `"complete".*int_value: *2\b`)
	matches(t, upstream.Get("traceparent")+" "+upstream.Get("tracestate"), "^00-"+trace+"-"+hex.EncodeToString(spans[2].GetSpanId())+"-01 vendor=1$")
}

func TestCallsOutlastTheCollector(t *testing.T) {
	t.Parallel()
	collector := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(collector.Close)
	s := initialise(t, newTicker())
	s.edit("gateway.yaml", "\nadmin:", "\ntracing: {endpoint: '"+collector.URL+"', sample: 1}\nadmin:")
	gateway := s.serve()
	s.status()
	gateway.stderr.Await(t, `"traces are being dropped" error="the collector answered with status 404"`)
	if status := s.status(); status != 200 {
		t.Errorf("got %d", status)
	}
}
