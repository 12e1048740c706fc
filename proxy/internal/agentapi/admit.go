package agentapi

import (
	"net/http"
	"time"

	"countersign/proxy/internal/agentapi/throttle"
	"countersign/proxy/internal/httpio"
)

const anonymousReadTime = 5 * time.Second

// admit runs a handler within a caller's limits. A refusal here costs no trip to
// the store and no audit record, so a flood cannot fill either.
func (a *API) admit(caller throttle.Caller, r *http.Request, handle func(*http.Request) error) error {
	pass, err := a.throttle.Admit(caller, r.Body)
	if err != nil {
		return err
	}
	defer pass.Leave()
	ctx, end := a.gate.Memory.Lease(r.Context(), caller.Tenant)
	defer end()
	admitted := r.WithContext(ctx) // a copy, because the server finishes the original's body by its type
	if r.Body != http.NoBody {
		admitted.Body = pass
	}
	return handle(admitted)
}

// Anonymous limits a door that must read its body before it knows who is
// calling. All of its callers count as one, so each has little time to send.
func (a *API) Anonymous(name string, next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(anonymousReadTime)) // else the listener's own applies
		err := a.admit(throttle.Caller{Subject: name}, r, func(r *http.Request) error {
			next.ServeHTTP(w, r)
			return nil
		})
		if err != nil {
			httpio.Fail(w, a.gate.Log, err)
		}
	}
}
