package catalog

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"countersign/proxy/internal/value/exactjson"
	"countersign/proxy/internal/value/money"
)

// Amount says what a call moves, and what it may not pass.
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

// Eval returns the amount, which is positive.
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
		return nil, a.Payee.wrap(errors.New("the payee is empty")) // or it would pass for a tool without one
	}
	return amount, err
}

// Balance returns `at_most`, which the amount must have.
func (a *Amount) Balance(roots exactjson.Object) (int64, error) { return a.AtMost.minorUnits(roots) }

func (t *Template) minorUnits(roots exactjson.Object) (int64, error) {
	value, err := t.Eval(roots)
	if err != nil {
		return 0, err
	}
	// Text is refused: "10" is more likely a shop's decimal than ten cents.
	number, _ := value.(json.Number)
	plain, _ := exactjson.Number(string(number))
	minor, err := plain.Int64()
	if err != nil {
		return 0, t.wrap(errors.New("expected a whole number of minor units"))
	}
	return minor, nil
}

// Arguments names the arguments that the amount is worked out from.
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
