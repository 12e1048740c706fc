package telemetry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"countersign/proxy/internal/httpio"
)

const (
	traceparent  = "traceparent"
	flushTimeout = 5 * time.Second
)

// Tracing creates a span for each request from an agent and each request to an upstream. A nil
// *Tracing means that tracing is off, and costs nothing.
//
// It does not use OpenTelemetry's HTTP instrumentation. That records URLs, which can contain
// arguments, and forwards tracestate and baggage, which are text that the agent wrote.
type Tracing struct {
	provider *sdk.TracerProvider
	tracer   trace.Tracer
}

// NewTracing sets up tracing from the OTEL_ environment variables. It returns nil if they do not
// ask for traces.
func NewTracing(ctx context.Context, log *slog.Logger) (*Tracing, error) {
	setting := func(name string) string { return strings.ToLower(strings.TrimSpace(os.Getenv("OTEL_" + name))) }
	exporter := setting("TRACES_EXPORTER")
	if setting("SDK_DISABLED") == "true" || exporter == "none" ||
		exporter+setting("EXPORTER_OTLP_ENDPOINT")+setting("EXPORTER_OTLP_TRACES_ENDPOINT") == "" {
		return nil, nil
	}
	protocol := cmp.Or(setting("EXPORTER_OTLP_TRACES_PROTOCOL"), setting("EXPORTER_OTLP_PROTOCOL"), "http/protobuf")
	if exporter = cmp.Or(exporter, "otlp"); exporter != "otlp" || protocol != "http/protobuf" {
		return nil, fmt.Errorf("the OTEL_ variables ask for traces by %s over %s; "+
			"only otlp over http/protobuf is supported, and OTEL_TRACES_EXPORTER=none turns traces off", exporter, protocol)
	}
	otlp, err := otlptracehttp.New(ctx)
	if err != nil {
		return nil, fmt.Errorf("traces: %w", err)
	}
	service, err := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", "countersign")), resource.WithFromEnv())
	if errors.Is(err, resource.ErrPartialResource) {
		log.Warn("a part of OTEL_RESOURCE_ATTRIBUTES is not NAME=VALUE, and is left out", "error", err)
	} else if err != nil {
		return nil, fmt.Errorf("traces: %w", err)
	}
	provider := sdk.NewTracerProvider(sdk.WithBatcher(otlp), sdk.WithResource(service))
	return &Tracing{provider, provider.Tracer("countersign")}, nil
}

// Close sends the spans that are left, even though ctx has ended.
func (t *Tracing) Close(ctx context.Context, log *slog.Logger) {
	if t == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
	defer cancel()
	if err := t.provider.Shutdown(ctx); err != nil {
		log.Warn("the last traces could not be sent", "error", err)
	}
}

// Handler continues the trace that a request's traceparent names.
func (t *Tracing) Handler(next http.Handler) http.Handler {
	if t == nil {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx := propagation.TraceContext{}.Extract(r.Context(), propagation.MapCarrier{traceparent: r.Header.Get(traceparent)})
		ctx, span := t.tracer.Start(ctx, "call", trace.WithSpanKind(trace.SpanKindServer),
			trace.WithAttributes(attribute.String("countersign.request_id", httpio.RequestID(w))))
		defer span.End()
		reply := &statusWriter{w, http.StatusOK}
		next.ServeHTTP(reply, r.WithContext(ctx))
		if id := w.Header().Get("Countersign-Operation"); id != "" {
			span.SetAttributes(attribute.String("countersign.operation_id", id))
		}
		setStatus(span, reply.status)
	})
}

func setStatus(span trace.Span, status int) {
	if span.SetAttributes(attribute.Int("http.response.status_code", status)); status >= http.StatusInternalServerError {
		span.SetStatus(codes.Error, "")
	}
}

type statusWriter struct {
	http.ResponseWriter
	status int
}

func (w *statusWriter) WriteHeader(status int) {
	w.status = status
	w.ResponseWriter.WriteHeader(status)
}

func (w *statusWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// Transport wraps next so that each request to the upstream gets a span. It is the hook for
// upstream.Options.Wrap.
func (t *Tracing) Transport(upstream string, next http.RoundTripper) http.RoundTripper {
	if t == nil {
		return next
	}
	return &transport{t.tracer, upstream, next}
}

type transport struct {
	tracer   trace.Tracer
	upstream string
	next     http.RoundTripper
}

// RoundTrip sends a copy of the request with a traceparent header. The copy has the same body and
// gains no GetBody, so tracing does not make it possible for net/http to retry a write.
func (t *transport) RoundTrip(r *http.Request) (*http.Response, error) {
	ctx, span := t.tracer.Start(r.Context(), r.Method+" "+t.upstream, trace.WithSpanKind(trace.SpanKindClient),
		trace.WithAttributes(attribute.String("http.request.method", r.Method), attribute.String("server.address", r.URL.Hostname())))
	defer span.End()
	r = r.Clone(ctx)
	propagation.TraceContext{}.Inject(ctx, propagation.HeaderCarrier(r.Header))
	reply, err := t.next.RoundTrip(r)
	if err != nil {
		span.SetStatus(codes.Error, "no reply")
		return nil, err
	}
	setStatus(span, reply.StatusCode)
	return reply, nil
}
