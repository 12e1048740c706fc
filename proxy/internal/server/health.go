package server

import (
	"context"
	"net/http"
	"time"

	"countersign/proxy/internal/httpio"
	"countersign/proxy/internal/store"
)

const readyTimeout = 2 * time.Second

func (s *Server) addHealth() {
	say := func(w http.ResponseWriter, status int, text string) {
		httpio.Write(w, status, "text/plain; charset=utf-8", []byte(text))
	}
	s.Metrics.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { say(w, http.StatusOK, "ok") })
	s.Metrics.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), readyTimeout)
		defer cancel()
		if s.Gate.Serving.Err() != nil {
			say(w, http.StatusServiceUnavailable, "stopping")
		} else if err := s.Ledger.Store.Ping(ctx); err != nil {
			say(w, http.StatusServiceUnavailable, "the store cannot commit: "+err.Error())
		} else if _, err := s.Ledger.Controls(ctx, store.Platform); err != nil {
			say(w, http.StatusServiceUnavailable, err.Error())
		} else {
			say(w, http.StatusOK, "ready")
		}
	})
}
