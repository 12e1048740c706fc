package agentapi

import (
	"net/http"
	"net/url"
	"time"

	"countersign/proxy/internal/gate"
	"countersign/proxy/internal/httpio"
	"countersign/proxy/internal/operation"
	"countersign/proxy/internal/policy/argument"
	"countersign/proxy/internal/value/problem"
)

// operationPath returns an operation's URL without a host, so that it is correct whichever host
// name the agent used.
func (a *API) operationPath(id string) string {
	public, _ := url.Parse(a.gate.Config.PublicURL.Agents) // validated when the config file was loaded
	return public.Path + "/countersign/operations/" + id
}

func (a *API) getOperation(w http.ResponseWriter, r *http.Request, s *gate.Session) error {
	var wait time.Duration
	if text := r.URL.Query().Get("wait"); text != "" {
		if last := text[len(text)-1]; last >= '0' && last <= '9' {
			text += "s"
		}
		var err error
		if wait, err = time.ParseDuration(text); err != nil || wait < 0 {
			return argument.Invalid(problem.Field{Name: "wait", Message: "must be a duration, such as 30s"})
		}
	}
	view, err := s.Operation(r.Context(), r.PathValue("id"), wait)
	if err == nil {
		writeOperation(w, http.StatusOK, view)
	}
	return err
}

func (a *API) cancelOperation(w http.ResponseWriter, r *http.Request, s *gate.Session) error {
	view, err := s.Cancel(r.Context(), r.PathValue("id"))
	if err == nil {
		writeOperation(w, http.StatusOK, view)
	}
	return err
}

func writeOperation(w http.ResponseWriter, status int, view *operation.View) {
	w.Header().Set("Countersign-Operation", view.OperationID)
	if view.State == operation.Held {
		w.Header().Set("Retry-After", "10")
	} else if !view.State.Final() {
		w.Header().Set("Retry-After", "2")
	}
	httpio.JSON(w, status, view)
}
