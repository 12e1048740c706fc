package demo

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"

	"countersign/proxy/internal/value/exactjson"
	"countersign/proxy/internal/value/money"
)

// Order is a purchase. PutOrder fills in an empty Store, Currency, Status or Placed.
type Order struct {
	ID       string
	Store    string // the tenant
	Customer string // empty for a guest
	Email    string
	Status   string
	Placed   string // a date
	Currency string
	Items    []Item
	Discount int64 // subtracted from the sum of the items
	Total    int64
	Refunded int64 // the amount refunded elsewhere; the shop adds its own finished refunds
	Disputed bool
	Extra    exactjson.Object // fields that add to or override the order's JSON
}

// Item is a line of an order.
type Item struct {
	SKU       string
	Quantity  int64
	UnitPrice int64
}

// Return is a parcel that came back.
type Return struct {
	ID     string
	Order  string
	Reason string
}

// PutOrder adds or replaces an order.
func (s *Shop) PutOrder(o Order) {
	o.Store, o.Currency = cmp.Or(o.Store, Acme), cmp.Or(o.Currency, "USD")
	o.Status, o.Placed = cmp.Or(o.Status, "delivered"), cmp.Or(o.Placed, "2026-03-02")
	s.mu.Lock()
	defer s.mu.Unlock()
	s.orders[o.ID] = o
}

// ChangeOrder edits an order, which must exist. The function must not call the shop.
func (s *Shop) ChangeOrder(id string, change func(*Order)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	order, found := s.orders[id]
	if !found {
		panic("demo: no order " + id)
	}
	change(&order)
	s.orders[id] = order
}

// PutReturn adds or replaces a return.
func (s *Shop) PutReturn(r Return) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.returns[r.ID] = r
}

func (s *Shop) getOrder(c call) reply {
	order, found := s.orders[c.id]
	if !found {
		return refuse(http.StatusNotFound, "no such order")
	}
	return reply{http.StatusOK, s.orderJSON(order)}
}

// listOrders lists the orders that match the query. Like real shops, it ignores unknown filters.
func (s *Shop) listOrders(c call) reply {
	matches := func(filter, value string) bool {
		return s.options.IgnoreFilters || !c.Query.Has(filter) || slices.Contains(strings.Split(c.Query.Get(filter), ","), value)
	}
	orders := []any{}
	for _, id := range slices.Sorted(maps.Keys(s.orders)) {
		if o := s.orders[id]; matches("ids", id) && matches("store", o.Store) && matches("customer_id", o.Customer) {
			orders = append(orders, s.orderJSON(o))
		}
	}
	return reply{http.StatusOK, exactjson.Object{"orders": orders}}
}

func (s *Shop) getCard(c call) reply {
	if _, found := s.orders[c.id]; !found {
		return refuse(http.StatusNotFound, "no such order")
	}
	return reply{http.StatusOK, exactjson.Object{
		"order_id": c.id, "brand": "visa", "last4": "4242", "expires": "2029-08",
		"billing_address": "12 Harbour Lane, Springfield", "vault_token": "vault_" + c.id,
	}}
}

func (s *Shop) getReturn(c call) reply {
	r, found := s.returns[c.id]
	if !found {
		return refuse(http.StatusNotFound, "no such return")
	}
	return reply{http.StatusOK, exactjson.Object{"id": r.ID, "order_id": r.Order, "reason": r.Reason}}
}

func (s *Shop) orderJSON(o Order) exactjson.Object {
	items := []any{}
	for _, item := range o.Items {
		items = append(items, exactjson.Object{
			"sku":               item.SKU,
			"quantity":          exactjson.Int(item.Quantity),
			"unit_price":        decimal(item.UnitPrice, o.Currency),
			"refunded_quantity": exactjson.Int(s.refundedQuantity(o.ID, item.SKU)),
		})
	}
	body := exactjson.Object{
		"id": o.ID, "store": o.Store, "customer_id": nil, "email": o.Email,
		"status": o.Status, "placed": o.Placed, "disputed": o.Disputed,
		"currency": o.Currency, "items": items,
		"discount":   decimal(o.Discount, o.Currency),
		"total":      decimal(o.Total, o.Currency),
		"refunded":   decimal(o.Refunded+s.refunded(o.ID, Done), o.Currency),
		"risk_notes": "staff only: fraud score 12",
	}
	if o.Customer != "" {
		body["customer_id"] = o.Customer
	}
	maps.Copy(body, o.Extra)
	return body
}

// decimal formats minor units as a decimal string. It panics on an unknown currency, because only
// Go code can put one in the shop, and no request can.
func decimal(minor int64, currency string) string {
	text, err := money.Currencies{}.Decimal(minor, currency)
	if err != nil {
		panic("demo: " + err.Error())
	}
	return text
}

// amountOf reads the amount in a request body, in minor units. A body without an amount asks for
// everything that is left.
func amountOf(body exactjson.Object, currency string, left int64) (int64, bool) {
	if body["amount"] == nil {
		return left, body != nil
	}
	minor, err := money.Currencies{}.Minor(text(body["amount"]), currency)
	return minor, err == nil && minor > 0
}

func text(value any) string {
	s, _ := exactjson.Text(value)
	return s
}
