package engine

import (
	"errors"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"
	"github.com/open-policy-agent/opa/v1/types"

	"countersign/proxy/internal/value/exactjson"
	"countersign/proxy/internal/value/money"
)

// moneyError is an error from a money function. Its text never quotes an input, so it is safe to
// log.
type moneyError struct{ error }

// conversion is a money function. It takes an amount's exact text and a currency, and returns a
// JSON number or string.
type conversion func(text, currency string) (any, error)

func conversions(currencies money.Currencies) map[string]conversion {
	toMinor := func(convert func(text, currency string) (int64, error)) conversion {
		return func(text, currency string) (any, error) {
			minor, err := convert(text, currency)
			return exactjson.Int(minor), err
		}
	}
	decimal := func(text, currency string) (string, error) {
		plain, _ := exactjson.Number(text)
		minor, err := plain.Int64()
		if err != nil {
			return "", errors.New("minor units must be a whole number")
		}
		return currencies.Decimal(minor, currency)
	}
	return map[string]conversion{
		"money.minor":   toMinor(currencies.Minor),
		"money.floor":   toMinor(currencies.Floor),
		"money.decimal": func(text, currency string) (any, error) { return decimal(text, currency) },
		"money.number": func(text, currency string) (any, error) {
			text, err := decimal(text, currency)
			plain, _ := exactjson.Number(text)
			return plain, err
		},
	}
}

// moneyBuiltins returns each conversion as a Rego builtin that takes (amount, currency).
func moneyBuiltins(currencies money.Currencies) map[string]*topdown.Builtin {
	builtins := map[string]*topdown.Builtin{}
	for name, convert := range conversions(currencies) {
		result := types.N
		if name == "money.decimal" {
			result = types.S
		}
		builtins[name] = &topdown.Builtin{
			Decl: &ast.Builtin{Name: name, Decl: types.NewFunction(types.Args(types.NewAny(types.N, types.S), types.S), result)},
			Func: func(_ topdown.BuiltinContext, operands []*ast.Term, yield func(*ast.Term) error) error {
				amount, _ := ast.JSON(operands[0].Value)
				text, _ := exactjson.Text(amount)
				currency, _ := operands[1].Value.(ast.String)
				value, err := convert(text, string(currency))
				if err != nil {
					return topdown.Halt{Err: (&topdown.Error{Code: topdown.BuiltinErr, Message: name + ": " + err.Error()}).Wrap(moneyError{err})}
				}
				return yield(ast.NewTerm(ast.MustInterfaceToValue(value)))
			},
		}
	}
	return builtins
}
