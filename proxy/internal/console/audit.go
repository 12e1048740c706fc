package console

import (
	"net/http"

	"countersign/proxy/internal/admin"
	"countersign/proxy/internal/httpio"
)

func (c *Console) exportAudit(r *http.Request, actor *admin.Actor) (any, error) {
	query := r.URL.Query()
	export, err := actor.Audit(r.Context(), query.Get("tenant"), query["after"])
	if err != nil {
		return nil, err
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/x-ndjson")
		if err := export.Run(r.Context(), w); err != nil {
			_ = httpio.Told(c.log, err, actor.RequestID)
			panic(http.ErrAbortHandler) // abort the reply, so that a partial export cannot look complete
		}
	}), nil
}
