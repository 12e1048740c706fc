package server

import (
	"countersign/proxy/internal/policy/versions"
	"countersign/proxy/internal/server/telemetry"
)

func (s *Server) addReloader() {
	c := s.Config
	s.Reloader = versions.NewReloader(s.Versions, FolderOptions(c, c.Policy), s.Log)
	if candidate := c.Candidate; candidate != nil {
		s.Reloader.Candidate = FolderOptions(c, candidate.Policy)
		s.Reloader.Enforce = versions.Enforce{Tenants: candidate.Enforce.Tenants, Tools: candidate.Enforce.Tools}
	}
	s.background = append(s.background, s.Reloader.Run)
}

func (s *Server) addTelemetry() {
	metrics := telemetry.NewMetrics(&telemetry.Gauges{Ledger: s.Ledger, Reloader: s.Reloader, Sealer: s.Sealer, Verifier: s.Gate.Verifier})
	s.Ledger.OnRecord = append(s.Ledger.OnRecord, metrics.Count, telemetry.LogDecisions(s.Log))
	s.Gate.OnShadow = metrics.CountShadow
	s.Metrics.Handle("GET /metrics", metrics.Handler(s.Log))
}
