package console

import (
	"context"
	"net/http"

	"countersign/proxy/internal/admin"
	"countersign/proxy/internal/identity"
	"countersign/proxy/internal/ledger"
	"countersign/proxy/internal/policy/argument"
	"countersign/proxy/internal/value/problem"
)

func listPauses(r *http.Request, seat *admin.Seat) (any, error) {
	pauses, err := seat.Pauses(r.Context())
	return map[string][]ledger.Pause{"pauses": pauses}, err
}

func setPause(set func(*admin.Seat, context.Context, string, string, string) error) Endpoint {
	return func(r *http.Request, seat *admin.Seat) (any, error) {
		query := r.URL.Query()
		if err := set(seat, r.Context(), r.PathValue("what"), query.Get("tenant"), query.Get("tool")); err != nil {
			return nil, err
		}
		return listPauses(r, seat)
	}
}

func listRevocations(r *http.Request, seat *admin.Seat) (any, error) {
	revocations, err := seat.Revocations(r.Context())
	return map[string][]ledger.Revoked{"revocations": revocations}, err
}

func revoke(r *http.Request, seat *admin.Seat) (any, error) {
	body, err := read[struct {
		identity.Revocation
		Tenant string `json:"tenant"`
	}](r)
	if err != nil {
		return nil, err
	}
	stopped, err := seat.Revoke(r.Context(), body.Revocation, body.Tenant)
	return map[string]int{"operations_stopped": stopped}, err
}

func getPolicy(r *http.Request, seat *admin.Seat) (any, error) { return seat.Policy(r.Context()) }

func pin(r *http.Request, seat *admin.Seat) (any, error) {
	body, err := read[struct {
		Version string `json:"version"`
	}](r)
	if err == nil && body.Version == "" {
		err = argument.Invalid(problem.Field{Name: "version", Message: "is required"})
	}
	if err == nil {
		err = seat.Pin(r.Context(), body.Version)
	}
	if err != nil {
		return nil, err
	}
	return getPolicy(r, seat)
}

func unpin(r *http.Request, seat *admin.Seat) (any, error) {
	if err := seat.Pin(r.Context(), ""); err != nil {
		return nil, err
	}
	return getPolicy(r, seat)
}
