package catalog

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"countersign/proxy/internal/value/exactjson"
	"countersign/proxy/internal/value/money"
)

// Amount says how much money a write moves, and optionally the balance that it may not exceed.
type Amount struct {
	Minor           *Template `yaml:"minor,required"`
	Currency        *Template `yaml:"currency,required"`
	Payee           *Template `yaml:"payee"`
	AtMost          *Template `yaml:"at_most"`
	IncludesPending bool      `yaml:"includes_pending"`

	currencies money.Currencies
}

func (c *compiler) compileAmount(t *Tool) {
	if a := t.Amount; a != nil {
		a.currencies = c.Currencies
		for _, template := range []*Template{a.Minor, a.Currency, a.Payee, a.AtMost} {
			c.compileTemplate(template, t.loadedRoots())
		}
	}
}

// Eval computes a call's amount. An amount of zero or less is an error.
func (a *Amount) Eval(roots exactjson.Object) (*money.Amount, error) {
	currency, err := a.Currency.Text(roots)
	if err != nil {
		return nil, err
	}
	amount := &money.Amount{Currency: strings.ToUpper(currency)}
	if amount.Exponent, err = a.currencies.Exponent(currency); err != nil {
		return nil, a.Currency.wrap(err)
	}
	if amount.Minor, err = a.Minor.minorUnits(roots); err != nil {
		return nil, err
	}
	if amount.Minor <= 0 {
		return nil, a.Minor.wrap(errors.New("the amount must be above zero"))
	}
	if amount.Payee, err = a.Payee.Text(roots); err == nil && a.Payee != nil && amount.Payee == "" {
		// An empty payee would look the same as a tool that has no payee.
		return nil, a.Payee.wrap(errors.New("the payee is empty"))
	}
	return amount, err
}

// Balance evaluates `at_most`, in minor units. Call it only if AtMost is set.
func (a *Amount) Balance(roots exactjson.Object) (int64, error) { return a.AtMost.minorUnits(roots) }

func (t *Template) minorUnits(roots exactjson.Object) (int64, error) {
	value, err := t.Eval(roots)
	if err != nil {
		return 0, err
	}
	// A string is refused, because "10" from a shop more likely means 10.00 than ten cents.
	number, _ := value.(json.Number)
	plain, _ := exactjson.Number(string(number))
	minor, err := plain.Int64()
	if err != nil {
		return 0, t.wrap(errors.New("expected a whole number of minor units"))
	}
	return minor, nil
}

// Arguments returns the names of the arguments from which the amount, currency and payee are
// computed.
func (a *Amount) Arguments() []string {
	var names []string
	for _, ref := range slices.Concat(a.Minor.Refs(), a.Currency.Refs(), a.Payee.Refs()) {
		if ref[0] == "args" && len(ref) > 1 {
			names = append(names, strings.Join(ref[1:], "."))
		}
	}
	return names
}

// AmountValue returns an amount as policies and expressions see it.
func AmountValue(a *money.Amount) exactjson.Object {
	value := exactjson.Object{"minor": exactjson.Int(a.Minor), "currency": a.Currency}
	if a.Payee != "" {
		value["payee"] = a.Payee
	}
	return value
}
