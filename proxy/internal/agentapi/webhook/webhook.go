// Package webhook is the door for a provider's events. It reads a request and verifies
// its signature in the provider's scheme. The gate decides what the event means.
package webhook

import (
	"errors"
	"net/http"
	"regexp"

	"countersign/proxy/internal/gate"
	"countersign/proxy/internal/httpio"
	"countersign/proxy/internal/ledger"
	"countersign/proxy/internal/value/memory"
	"countersign/proxy/internal/value/problem"
)

var (
	errNoWebhook = problem.New(problem.NotFound, "There is no such route.")

	// WooCommerce tests a new webhook URL by sending this body unsigned, and expects a 200.
	wooPing = regexp.MustCompile(`^webhook_id=[0-9]+$`)
)

// Door receives POST /countersign/webhooks/{upstream}[/{tenant}].
type Door struct{ Gate *gate.Gate }

func (d *Door) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := d.receive(r, httpio.RequestID(w)); err != nil {
		httpio.Fail(w, d.Gate.Log, err)
		return
	}
	httpio.JSON(w, http.StatusOK, map[string]bool{"received": true})
}

func (d *Door) receive(r *http.Request, requestID string) error {
	name, tenant := r.PathValue("upstream"), r.PathValue("tenant")
	upstream := d.Gate.Config.Upstreams[name]
	hook := upstream.Webhook
	if upstream.Tenants != nil && tenant != "" {
		hook = upstream.Tenants[tenant].Webhook
	}
	if hook == nil || hook.Secret == nil {
		return errNoWebhook
	}
	body, err := httpio.Body(r, d.Gate.Config.Limits.BodyBytes)
	if err != nil || (hook.Verify == "woocommerce" && wooPing.Match(body)) {
		return err
	}
	secret, err := hook.Secret.Reveal()
	if err != nil {
		return err
	}
	got, err := verify(r.Context(), hook.Verify, secret, r.Header, body, d.Gate.Ledger.Now())
	if errors.Is(err, memory.ErrFull) {
		return err
	} else if err != nil {
		return problem.New(problem.InvalidToken, "The event is not valid: %v.", err)
	}
	return d.Gate.Receive(r.Context(), gate.Event{
		Event: ledger.Event{Upstream: name, ProviderID: got.id, Type: got.kind, Account: got.account, Body: string(body)},
		Value: got.body, Webhook: hook, TenantInPath: tenant,
	}, requestID)
}
