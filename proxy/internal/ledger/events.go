package ledger

import (
	"context"
	"strings"
	"time"

	"github.com/google/uuid"

	"countersign/proxy/internal/audit"
	"countersign/proxy/internal/operation"
	"countersign/proxy/internal/store"
	"countersign/proxy/internal/value/exactjson"
)

// UnmatchedList lists the providers' events that wait for a person to read them.
const UnmatchedList = "unmatched"

// EventPrefix is put before an unmatched event's ID to make its key.
const EventPrefix = "event/"

// These limits say how many bytes of an event's own text are kept.
const (
	maxEventBody  = 64 << 10
	maxEventLabel = 200
)

// Event is a provider's verified webhook.
type Event struct {
	ID         string    `json:"id"`
	Tenant     string    `json:"tenant"` // "" if all tenants share the account
	Upstream   string    `json:"upstream"`
	ProviderID string    `json:"provider_id"`
	Type       string    `json:"type"`
	Account    string    `json:"account,omitempty"`
	ReceivedAt time.Time `json:"received_at"`
	Body       string    `json:"body"`
}

// Receive stores an event, unless it has been received before. If the event matched an operation,
// that operation's lookup becomes due. Otherwise the event is listed for a person. It is also
// listed if the operation has failed, because nothing looks that one up again, and the event may
// say that money moved after all.
func (l *Ledger) Receive(ctx context.Context, event Event, matched *Entry, keep time.Duration, requestID string) error {
	seen, err := Get[time.Time](ctx, l, event.Tenant, "seen/"+exactjson.Key(event.Upstream, event.ProviderID))
	if err != nil || seen.Version != "" {
		return err
	}
	expires := time.Now().Add(keep) // by the store's clock
	event.ProviderID, event.Type = clip(event.ProviderID, maxEventLabel), clip(event.Type, maxEventLabel)
	event.Account = clip(event.Account, maxEventLabel)
	note := func(tx *Tx, record *audit.Record, action string) {
		seen.Value = tx.Now()
		seen.Put(tx, store.Put{Expires: expires})
		record.Request, record.Action, record.Target = requestID, action, map[string]string{"upstream": event.Upstream, "event": event.ProviderID}
		tx.Record(record)
	}
	if matched != nil && matched.Op.State != operation.Failed {
		_, err := l.Change(ctx, matched, func(tx *Tx, op *operation.Operation) error {
			op.Nudge(tx.Now())
			note(tx, op.Record(audit.Webhook), "matched")
			return nil
		})
		return err
	}
	tx := l.Begin(event.Tenant)
	event.ID, event.ReceivedAt, event.Body = "evt_"+uuid.Must(uuid.NewV7()).String(), tx.Now(), clip(event.Body, maxEventBody)
	tx.Put(store.Put{Key: EventPrefix + event.ID, Lists: []string{UnmatchedList}, Expires: expires}, event)
	note(tx, &audit.Record{Event: audit.Webhook}, "unmatched")
	return tx.Commit(ctx)
}

func clip(text string, limit int) string {
	return strings.ToValidUTF8(text[:min(len(text), limit)], "\ufffd")
}
