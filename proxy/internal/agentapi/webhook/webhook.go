// Package webhook is the door for a provider's events.
//
// An event is a hint and never evidence. Once it is verified, tied to a tenant,
// stored and known to be new, all that it does is make an operation's lookup due.
// One that matches no operation is kept for a person, unless the policy ignores it.
package webhook

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"regexp"
	"strings"

	"countersign/proxy/internal/config"
	"countersign/proxy/internal/httpio"
	"countersign/proxy/internal/ledger"
	"countersign/proxy/internal/policy/catalog"
	"countersign/proxy/internal/policy/versions"
	"countersign/proxy/internal/store"
	"countersign/proxy/internal/value/memory"
	"countersign/proxy/internal/value/problem"
)

var (
	errNoWebhook = problem.New(problem.NotFound, "There is no such route.")
	errAccount   = problem.New(problem.Denied, "The event is not from an account that this address serves.")

	// WooCommerce tests a new address with this body, unsigned, and wants a 200.
	wooPing = regexp.MustCompile(`^webhook_id=[0-9]+$`)
)

// Door receives POST /countersign/webhooks/{upstream}[/{tenant}].
type Door struct {
	Config   *config.Config
	Ledger   *ledger.Ledger
	Versions *versions.Registry
	Log      *slog.Logger
}

func (d *Door) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := d.receive(r, httpio.RequestID(w)); err != nil {
		httpio.Fail(w, d.Log, err)
		return
	}
	httpio.JSON(w, http.StatusOK, map[string]bool{"received": true})
}

func (d *Door) receive(r *http.Request, requestID string) error {
	name, tenant := r.PathValue("upstream"), r.PathValue("tenant")
	upstream := d.Config.Upstreams[name]
	hook := upstream.Webhook
	if upstream.Tenants != nil && tenant != "" {
		hook = upstream.Tenants[tenant].Webhook
	}
	if hook == nil || hook.Secret == nil {
		return errNoWebhook
	}
	body, err := httpio.Body(r, d.Config.Limits.BodyBytes)
	if err != nil || (hook.Verify == "woocommerce" && wooPing.Match(body)) {
		return err
	}
	secret, err := hook.Secret.Reveal()
	if err != nil {
		return err
	}
	got, err := verify(r.Context(), hook.Verify, secret, r.Header, body, d.Ledger.Now())
	if errors.Is(err, memory.ErrFull) {
		return err
	} else if err != nil {
		return problem.New(problem.InvalidToken, "The event is not valid: %v.", err)
	}
	if tenant, err = owner(&upstream, hook, tenant, got.account); err != nil {
		d.Log.Warn("a provider's event is from another account", "upstream", name, "request_id", requestID)
		return err
	}
	controls, err := d.Ledger.Controls(r.Context(), store.Platform)
	if err != nil {
		return err
	}
	active, err := d.Versions.Active(r.Context(), controls.Pin())
	if err != nil || active.Ignores(name, got.body) {
		return err
	}
	event := ledger.Event{Upstream: name, ProviderID: got.id, Type: got.kind, Account: got.account, Body: string(body)}
	return ledger.Retry(func() error {
		matched, err := d.match(r.Context(), active, name, tenant, got.body)
		if err != nil {
			return err
		}
		switch event.Tenant = tenant; {
		case matched != nil:
			event.Tenant = matched.Op.Caller.Tenant
		case tenant == store.AnyTenant:
			event.Tenant = d.Config.SoleTenant()
		}
		return d.Ledger.Receive(r.Context(), event, matched, d.Config.Retention.Events, requestID)
	})
}

// owner returns the tenant whose account sent an event, or store.AnyTenant if
// all tenants share the account. The path is not signed, so alone it ties an
// event to a tenant only where that tenant has a secret of its own.
func owner(u *config.Upstream, hook *config.Webhook, inPath, account string) (string, error) {
	if u.Tenants == nil {
		inPath = store.AnyTenant
	}
	if inPath != "" {
		if !isFrom(hook, account) {
			return "", errAccount
		}
		return inPath, nil
	}
	for tenant, settings := range u.Tenants {
		if own := settings.Webhook; own != nil && own.Secret == hook.Secret && isFrom(own, account) {
			return tenant, nil
		}
	}
	return "", errAccount
}

// isFrom takes any account if the file names none, except from Stripe: there an
// event that names an account is a connected account's, and not the key's own.
func isFrom(hook *config.Webhook, account string) bool {
	if hook.Account == "" {
		return hook.Verify != "stripe" || account == ""
	}
	return strings.EqualFold(strings.TrimSuffix(hook.Account, "/"), strings.TrimSuffix(account, "/"))
}

// match returns the tenant's operation, sent to this upstream, that an event names.
func (d *Door) match(ctx context.Context, active *catalog.Catalog, upstream, tenant string, event any) (*ledger.Entry, error) {
	for _, tool := range active.Sorted() {
		if tool.Send == nil || tool.Send.Upstream != upstream {
			continue
		}
		e, err := d.Ledger.Operation(ctx, tenant, tool.OperationOf(event))
		if err != nil || (e != nil && e.Op.Request.Upstream == upstream && !e.Op.SentAt.IsZero()) {
			return e, err
		}
	}
	return nil, nil
}
