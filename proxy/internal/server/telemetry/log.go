package telemetry

import (
	"context"
	"log/slog"
	"strings"

	"countersign/proxy/internal/audit"
)

// LogDecisions returns a hook for ledger.Options.OnRecord. It logs one line for each decision,
// always with the same keys.
func LogDecisions(log *slog.Logger) func(*audit.Record) {
	handler, ctx := log.Handler(), context.Background()
	return func(r *audit.Record) {
		if r.Event != audit.Decision || !handler.Enabled(ctx, slog.LevelInfo) {
			return
		}
		agent := ""
		if n := len(r.Agents); n > 0 {
			agent = r.Agents[n-1]
		}
		line := slog.NewRecord(r.Time, slog.LevelInfo, "decision", 0) // faster than Logger.Info, which walks the stack
		line.AddAttrs(
			slog.String("request_id", r.Request), slog.String("tenant", r.Tenant), slog.String("subject", r.Subject), slog.String("agent", agent),
			slog.String("tool", r.Tool), slog.String("decision", r.Verdict), slog.String("code", r.Code), slog.String("reasons", names(r.Reasons)),
			slog.String("operation_id", r.Operation), slog.Bool("recheck", r.Action == audit.Recheck), slog.String("policy_version", r.Policy),
			slog.Int64("policy_us", r.Timings.Policy.Microseconds()), slog.Int64("upstream_us", r.Timings.Upstream.Microseconds()),
		)
		_ = handler.Handle(ctx, line) // if the line is lost, the audit log still has the decision
	}
}

func names(reasons []string) string {
	var text strings.Builder
	for i, reason := range reasons {
		if i > 0 {
			text.WriteByte(',')
		}
		if !isName(reason) {
			reason = otherReason
		}
		text.WriteString(reason)
	}
	return text.String()
}
