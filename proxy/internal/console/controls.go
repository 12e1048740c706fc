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

func listTroubles(r *http.Request, actor *admin.Actor) (any, error) {
	troubles, err := actor.Troubles(r.Context())
	return map[string][]ledger.Trouble{"troubles": troubles}, err
}

func listPauses(r *http.Request, actor *admin.Actor) (any, error) {
	pauses, err := actor.Pauses(r.Context())
	return map[string][]ledger.Pause{"pauses": pauses}, err
}

func setPause(set func(*admin.Actor, context.Context, string, string, string) error) Endpoint {
	return func(r *http.Request, actor *admin.Actor) (any, error) {
		query := r.URL.Query()
		if err := set(actor, r.Context(), r.PathValue("what"), query.Get("tenant"), query.Get("tool")); err != nil {
			return nil, err
		}
		return listPauses(r, actor)
	}
}

func listRevocations(r *http.Request, actor *admin.Actor) (any, error) {
	revocations, err := actor.Revocations(r.Context())
	return map[string][]ledger.Revoked{"revocations": revocations}, err
}

func revoke(r *http.Request, actor *admin.Actor) (any, error) {
	body, err := read[struct {
		identity.Revocation
		Tenant string `json:"tenant"`
	}](r)
	if err != nil {
		return nil, err
	}
	stopped, err := actor.Revoke(r.Context(), body.Revocation, body.Tenant)
	return map[string]int{"operations_stopped": stopped}, err
}

func getPolicy(r *http.Request, actor *admin.Actor) (any, error) { return actor.Policy(r.Context()) }

func pin(r *http.Request, actor *admin.Actor) (any, error) {
	body, err := read[struct {
		Version string `json:"version"`
	}](r)
	if err == nil && body.Version == "" {
		err = argument.Invalid(problem.Field{Name: "version", Message: "is required"})
	}
	if err == nil {
		err = actor.Pin(r.Context(), body.Version)
	}
	if err != nil {
		return nil, err
	}
	return getPolicy(r, actor)
}

func unpin(r *http.Request, actor *admin.Actor) (any, error) {
	if err := actor.Pin(r.Context(), ""); err != nil {
		return nil, err
	}
	return getPolicy(r, actor)
}
