package demo

import (
	"fmt"
	"net/http"
	"slices"

	"countersign/proxy/internal/value/exactjson"
)

// Invoice is what a store owes a supplier.
type Invoice struct {
	ID       string
	Store    string
	Supplier string
	Currency string
	Total    int64
}

// Payment is money sent to a supplier.
type Payment struct {
	ID       string
	Invoice  string
	Supplier string
	Amount   int64
	Currency string
	Status   string
	Note     string
}

// PutInvoice adds or replaces an invoice.
func (s *Shop) PutInvoice(i Invoice) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.invoices[i.ID] = i
}

// Payments returns every payment to a supplier, oldest first.
func (s *Shop) Payments() []Payment {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.payments)
}

func (s *Shop) getInvoice(c call) reply {
	i, found := s.invoices[c.id]
	if !found {
		return refuse(http.StatusNotFound, "no such invoice")
	}
	return reply{http.StatusOK, exactjson.Object{
		"id": i.ID, "store": i.Store, "supplier": i.Supplier,
		"currency": i.Currency, "total": decimal(i.Total, i.Currency),
	}}
}

// createPayment pays an invoice. On purpose, it does not check whether the invoice was already
// paid.
func (s *Shop) createPayment(c call) reply {
	invoice, found := s.invoices[c.id]
	if !found {
		return refuse(http.StatusNotFound, "no such invoice")
	}
	body := c.JSON()
	amount, ok := amountOf(body, invoice.Currency, invoice.Total)
	if !ok {
		return refuse(http.StatusUnprocessableEntity, "that is not an amount")
	}
	payment := Payment{
		ID: fmt.Sprintf("P-%d", len(s.payments)+1), Invoice: invoice.ID, Supplier: invoice.Supplier,
		Amount: amount, Currency: invoice.Currency, Status: c.status, Note: text(body["note"]),
	}
	s.payments = append(s.payments, payment)
	return reply{http.StatusCreated, payment.json()}
}

func (s *Shop) listPayments(c call) reply {
	list := []any{}
	for _, payment := range s.payments {
		if payment.Invoice == c.id {
			list = append(list, payment.json())
		}
	}
	return reply{http.StatusOK, list}
}

func (p Payment) json() exactjson.Object {
	return exactjson.Object{
		"id": p.ID, "invoice_id": p.Invoice, "supplier": p.Supplier, "status": p.Status,
		"amount": decimal(p.Amount, p.Currency), "currency": p.Currency, "note": p.Note,
	}
}
