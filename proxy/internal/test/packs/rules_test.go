package packs_test

import (
	"net/http"
	"strconv"
	"strings"
	"testing"

	"countersign/proxy/internal/demo"
)

func TestACustomerSeesOnlyTheirOwn(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		theirs := s.add(order{customer: bob, currency: "USD", total: "5.00"})
		guests := s.add(order{customer: guest, currency: "USD", total: "5.00"})
		list := s.tool(s.as(s.alice()), s.list, object{}).Is(http.StatusOK)
		for _, body := range []string{s.read(s.mine).Is(http.StatusOK).Body, list.Body} {
			if !strings.Contains(body, strconv.Itoa(s.mine)) || strings.Contains(body, strconv.Itoa(theirs)) || strings.Contains(body, private) {
				t.Errorf("Alice sees %s", body)
			}
		}
		sameRefusal(t, s.read(theirs), s.read(guests), s.read(9999), s.refund(theirs, "1.00"), s.refund(guests, "1.00"), s.refund(9999, "1.00"))
		for _, nobody := range []any{nil, "", 0, "0"} {
			token := s.as(nobody)
			sameRefusal(t, s.tool(token, s.get, object{s.orderArg: s.orderID(guests)}), s.tool(token, s.list, object{}))
		}
		s.sent(0)
	})
}

func TestAListWhoseFilterWasIgnoredIsNotShown(t *testing.T) {
	eachShop(t, func(_ *testing.T, s *shop) {
		s.add(order{customer: bob, currency: "USD", total: "5.00"})
		s.books.change(func() { s.books.ignoreFilter = true })
		s.tool(s.as(s.alice()), s.list, object{}).Refused(http.StatusBadGateway, "upstream_unavailable")
	}, "stripe", "woocommerce")
}

func TestSmallRefundsGoAtOnceAndLargerOnesWait(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		small := s.refund(s.mine, "10.25").Is(s.done)
		large := s.refund(s.mine, "60.00").Is(http.StatusAccepted).Has("state", "held").Because("not_auto_approved")
		s.refunded("10.25")
		s.Approve(demo.Supervisor, large.Operation()).Is(http.StatusOK)
		s.Await(s.as(s.alice()), large.Operation(), "succeeded")
		s.refund(s.mine, "30.26").Refused(http.StatusForbidden, "denied", "over_balance")
		s.refunded("10.25", "60.00")
		body := s.writes()[0].body
		if !strings.Contains(body, small.Operation()) || strings.Contains(body, "broken") || strings.Contains(body, "T-1") {
			t.Errorf("the write should have the marker and no text of the agent's: %s", body)
		}
	})
}

func TestInventedTicketsRunIntoTheBudget(t *testing.T) {
	eachShop(t, func(_ *testing.T, s *shop) {
		big := s.add(order{customer: alice, currency: "USD", total: "900.00"})
		for range 4 {
			s.refund(big, "25.00").Is(s.done)
		}
		s.refund(big, "0.01").Is(http.StatusAccepted).Has("state", "held").Because("budget:customer_daily")
		s.sent(4)
	})
}

func TestADisputedOrderIsNotRefunded(t *testing.T) {
	reasons := map[string]string{"stripe": "charge_disputed", "shopify": "order_disputed", "woocommerce": "order_status"}
	eachShop(t, func(_ *testing.T, s *shop) {
		disputed := s.add(order{customer: alice, currency: "USD", total: "5.00", disputed: true})
		s.refund(disputed, "1.00").Refused(http.StatusForbidden, "denied", reasons[s.pack])
		s.sent(0)
	})
}

func TestAmountsInEachCurrencyAndLetterCase(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		var made []string
		for _, c := range []struct{ currency, total, refund, over string }{
			{"USD", "20.10", "19.99", "0.12"},
			{"JPY", "3000", "1025", "1976"},
			{"KWD", "7.120", "1.010", "6.120"},
		} {
			for _, currency := range []string{c.currency, strings.ToLower(c.currency)} {
				o := s.add(order{customer: alice, currency: currency, total: c.total})
				r := s.refund(o, c.refund).Is(s.done)
				got := s.Console(demo.Supervisor, "GET /operations/"+r.Operation(), "").Text("amount.minor")
				if got != strings.ReplaceAll(c.refund, ".", "") {
					t.Errorf("%s %s is counted as %s minor units", c.refund, currency, got)
				}
				s.refund(o, c.over).Refused(http.StatusForbidden, "denied", "over_balance")
				made = append(made, c.refund)
			}
		}
		s.refunded(made...)
	})
}

func TestAnOrderInAWithdrawnCurrencyHasABalance(t *testing.T) {
	eachShop(t, func(_ *testing.T, s *shop) {
		for _, currency := range []string{"BGN", "ANG", "HRK"} {
			o := s.add(order{customer: alice, currency: currency, total: "20.10"})
			s.read(o).Is(http.StatusOK)
			s.refund(o, "20.11").Refused(http.StatusForbidden, "denied", "over_balance")
			held := s.refund(o, "10.25").Is(http.StatusAccepted).Has("state", "held") // the pack has no limits for it
			s.Console(demo.Supervisor, "GET /operations/"+held.Operation(), "").Has("amount.minor", "1025").Has("amount.exponent", "2")
		}
		s.sent(0)
	}, "stripe", "shopify", "woocommerce")
}

func TestAnAmountFinerThanItsCurrencyIsNotRounded(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		for currency, amount := range map[string]string{"USD": "1.005", "JPY": "1.5", "KWD": "1.0005"} {
			if r := s.refund(s.add(order{customer: alice, currency: currency, total: "100"}), amount); r.Status/100 != 4 {
				t.Errorf("%s %s: %s", amount, currency, r)
			}
		}
		s.sent(0)
	}, "shopify", "woocommerce")
}

func TestStripesOwnExponents(t *testing.T) {
	eachShop(t, func(_ *testing.T, s *shop) {
		for currency, places := range map[string]string{"ISK": "2", "UGX": "2", "MGA": "0", "HUF": "2"} {
			held := s.refund(s.add(order{customer: alice, currency: currency, total: "90000"}), "500").Is(http.StatusAccepted)
			s.Console(demo.Supervisor, "GET /operations/"+held.Operation(), "").Has("amount.minor", "500").Has("amount.exponent", places)
		}
		for _, currency := range []string{"ISK", "UGX", "KWD"} {
			s.refund(s.add(order{customer: alice, currency: currency, total: "90000"}), "505").
				Refused(http.StatusForbidden, "denied", "amount_too_fine")
		}
		s.sent(0)
	}, "stripe")
}
