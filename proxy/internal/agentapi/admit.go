package agentapi

import (
	"net/http"
	"time"

	"countersign/proxy/internal/agentapi/throttle"
	"countersign/proxy/internal/httpio"
)

const anonymousReadTime = 5 * time.Second

// admit runs a handler if the caller is within its throttle limits. A refusal here does not touch
// the store and is not audited, so a flood of calls cannot overload the store or fill the audit
// log.
func (a *API) admit(caller throttle.Caller, r *http.Request, handle func(*http.Request) error) error {
	ticket, err := a.throttle.Admit(caller, r.Body)
	if err != nil {
		return err
	}
	defer ticket.Leave()
	ctx, end := a.gate.Memory.Lease(r.Context(), caller.Tenant)
	defer end()
	// Replace the body only in a copy. After the handler, net/http looks at the type of the original
	// request's body to decide how to finish reading it.
	admitted := r.WithContext(ctx)
	if r.Body != http.NoBody {
		admitted.Body = ticket
	}
	return handle(admitted)
}

// Anonymous throttles a door that must read the body before it knows who is calling, such as the
// webhook door. All of its callers share one caller's limits, so each gets only a short time to
// send its body.
func (a *API) Anonymous(name string, next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		// If the deadline cannot be set, the listener's own read timeout applies.
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(anonymousReadTime))
		err := a.admit(throttle.Caller{Subject: name}, r, func(r *http.Request) error {
			next.ServeHTTP(w, r)
			return nil
		})
		if err != nil {
			httpio.Fail(w, a.gate.Log, err)
		}
	}
}
