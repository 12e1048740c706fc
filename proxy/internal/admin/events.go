package admin

import (
	"context"

	"countersign/proxy/internal/audit"
	"countersign/proxy/internal/ledger"
	"countersign/proxy/internal/store"
	"countersign/proxy/internal/value/problem"
)

// Events returns a page of the providers' webhook events that matched no operation, newest first,
// starting at the id in from. It also returns the id that starts the next page, or "" at the end.
func (s *Actor) Events(ctx context.Context, from string) (events []ledger.Event, next string, err error) {
	if _, err := s.Within("", Operator, Auditor); err != nil {
		return nil, "", err
	}
	docs, err := s.unmatched(ctx, from, PageSize+1)
	if err != nil {
		return nil, "", err
	}
	if len(docs) > PageSize {
		docs, next = docs[:PageSize], docs[PageSize].Value.ID
	}
	events = make([]ledger.Event, len(docs))
	for i, doc := range docs {
		events[i] = doc.Value
	}
	return events, next, nil
}

func (s *Actor) unmatched(ctx context.Context, from string, limit int) ([]*ledger.Doc[ledger.Event], error) {
	q := store.Query{Tenant: s.Reach(), List: ledger.UnmatchedList, Limit: limit}
	if from != "" {
		q.From = ledger.EventPrefix + from
	}
	return ledger.List[ledger.Event](ctx, s.service.Ledger, q)
}

// Dismiss removes an unmatched event from the list, after an operator has dealt with it.
func (s *Actor) Dismiss(ctx context.Context, id, comment string) error {
	if _, _, err := s.operate(ctx, "", "dismiss", nil); err != nil {
		return err
	}
	if err := checkComment(comment); err != nil {
		return err
	}
	return ledger.Retry(func() error {
		docs, err := s.unmatched(ctx, id, 1)
		if err != nil {
			return err
		}
		if len(docs) == 0 || docs[0].Value.ID != id {
			return problem.New(problem.NotFound, "There is no such event.")
		}
		event := docs[0].Value
		tx := s.service.Ledger.Begin(event.Tenant)
		docs[0].Delete(tx)
		target := map[string]string{"upstream": event.Upstream, "event": event.ProviderID}
		tx.Record(s.Sign(&audit.Record{Event: audit.Operator, Target: target}, "dismiss", comment))
		return tx.Commit(ctx)
	})
}
