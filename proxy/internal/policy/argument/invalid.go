package argument

import (
	"cmp"
	"errors"
	"math/big"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"countersign/proxy/internal/value/exactjson"
	"countersign/proxy/internal/value/problem"
)

const maxFieldErrors = 20

// Invalid returns the refusal for invalid arguments, which says what is wrong with each field.
func Invalid(fields ...problem.Field) *problem.Problem {
	slices.SortFunc(fields, func(a, b problem.Field) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Message, b.Message))
	})
	fields = slices.Compact(fields)
	fields = fields[:min(len(fields), maxFieldErrors)]
	sentences := make([]string, len(fields))
	for i, field := range fields {
		sentences[i] = cmp.Or(field.Name, "the call") + " " + field.Message
	}
	p := problem.New(problem.InvalidArguments, "The arguments are not valid: %s.", strings.Join(sentences, "; "))
	p.Fields = fields
	return p
}

func fieldErrors(err error) []problem.Field {
	failure, ok := errors.AsType[*jsonschema.ValidationError](err)
	if !ok {
		return nil
	}
	var fields []problem.Field
	for _, cause := range failure.Causes {
		fields = append(fields, fieldErrors(cause)...)
	}
	if len(fields) > 0 {
		return fields
	}
	at := failure.InstanceLocation
	if required, ok := failure.ErrorKind.(*kind.Required); ok {
		for _, name := range required.Missing {
			fields = append(fields, problem.Field{Name: printable(strings.Join(append(slices.Clip(at), name), ".")), Message: "is required"})
		}
		return fields
	}
	return []problem.Field{{Name: printable(strings.Join(at, ".")), Message: explain(failure.ErrorKind)}}
}

// explain returns the message for a validation failure. Common failures get their own wording,
// because the validator's text would quote the agent's value and print bounds as floats.
func explain(failure jsonschema.ErrorKind) string {
	bound := func(limit *big.Rat) string {
		digits, _ := limit.FloatPrec()
		return limit.FloatString(digits)
	}
	switch k := failure.(type) {
	case *kind.Type:
		return "must be of type " + strings.Join(k.Want, " or ") + ", not " + k.Got
	case *kind.Pattern:
		return "must match " + k.Want
	case *kind.Format:
		return "must have the format " + k.Want
	case *kind.Enum:
		return "must be one of " + string(exactjson.Encode(k.Want))
	case *kind.Minimum:
		return "must be at least " + bound(k.Want)
	case *kind.Maximum:
		return "must be at most " + bound(k.Want)
	case *kind.ExclusiveMinimum:
		return "must be above " + bound(k.Want)
	case *kind.ExclusiveMaximum:
		return "must be below " + bound(k.Want)
	case *kind.MultipleOf:
		return "must be a multiple of " + bound(k.Want)
	}
	return "fails " + failure.LocalizedString(message.NewPrinter(language.English))
}
