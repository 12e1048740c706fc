package catalog

import (
	"strings"
	"testing"
)

func TestMistakesInRouteFieldsAreNamed(t *testing.T) {
	const route = "route: GET /orders/{order_id}"
	for text, want := range map[string]string{
		route + "\n    route_fields: {query: {id: ordr_id}}":                     `"ordr_id" is not an argument of this tool; did you mean`,
		route + "\n    route_fields: {query: {id: {arg: order_id, split: '|'}}}": "the argument order_id is not a list",
		route + "\n    route_fields: {body: [order_id]}":                         "expected field names with their arguments",
		route + "\n    route_fields: {path: {id: order_id}}":                     `unknown key "path"`,
		"route_fields: {query: {id: order_id}}":                                  `this tool has no "route"`,
	} {
		if _, err := compileExample(t, tools(route, text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}
