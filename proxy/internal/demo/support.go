package demo

import (
	"fmt"
	"net/http"
	"slices"

	"countersign/proxy/internal/value/exactjson"
)

// Ticket is a customer's message to the help desk.
type Ticket struct {
	ID       string
	Store    string
	Assignee string // a clerk's subject
	Order    string
	Message  string
}

// Email is a message that the shop has sent.
type Email struct {
	ID      string
	To      string
	Subject string
	Text    string
}

// PutTicket adds or replaces a ticket.
func (s *Shop) PutTicket(t Ticket) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tickets[t.ID] = t
}

// Emails returns what the shop has sent, oldest first.
func (s *Shop) Emails() []Email {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.emails)
}

func (s *Shop) getTicket(c call) reply {
	t, found := s.tickets[c.id]
	if !found {
		return refuse(http.StatusNotFound, "no such ticket")
	}
	return reply{http.StatusOK, exactjson.Object{
		"id": t.ID, "store": t.Store, "assignee": t.Assignee, "order_id": t.Order, "message": t.Message,
	}}
}

func (s *Shop) sendEmail(c call) reply {
	body := c.JSON()
	email := Email{fmt.Sprintf("M-%d", len(s.emails)+1), text(body["to"]), text(body["subject"]), text(body["text"])}
	if email.To == "" {
		return refuse(http.StatusUnprocessableEntity, "no recipient")
	}
	s.emails = append(s.emails, email)
	return reply{http.StatusCreated, exactjson.Object{"id": email.ID, "to": email.To}}
}
