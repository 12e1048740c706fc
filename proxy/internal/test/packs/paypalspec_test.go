package packs_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
)

// payPalDocument is the environment variable that names a local copy of openapi/payments_payment_v2.json
// from github.com/paypal/paypal-rest-api-specifications.
const payPalDocument = "COUNTERSIGN_TEST_PAYPAL_OPENAPI"

func loadPayPalDocument(t *testing.T) *openapi3.T {
	path := os.Getenv(payPalDocument)
	if path == "" {
		t.Skipf("skipped: set %s to a copy of PayPal's OpenAPI document for Payments v2", payPalDocument)
	}
	document, err := openapi3.NewLoader().LoadFromFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return document
}

func TestPayPalsDocumentAllowsEachRequestAndEachReplyOfTheFake(t *testing.T) {
	document, a := loadPayPalDocument(t), openPayPal(t)
	a.read(9999)
	a.fake.change(func() { a.fake.ended = a.fake.tokens })
	small := a.fake.add(order{customer: alice, currency: "JPY", total: "1000"})
	a.refund(small, "600").Is(http.StatusCreated)
	a.refund(small, "600").Is(http.StatusUnprocessableEntity)
	a.fake.change(func() { a.fake.newState = "pending" })
	id := a.refund(a.mine, "10.25").Is(http.StatusAccepted).Operation()
	a.fake.change(func() { a.fake.refunds[1].state = "failed" })
	a.after(time.Minute, alice, id, "failed")

	var seen []string
	for _, e := range a.all() {
		if e.target == document.Components.SecuritySchemes["Oauth2"].Value.Flows.ClientCredentials.TokenURL {
			continue
		}
		item := document.Paths.Find(regexp.MustCompile(`/\d+`).ReplaceAllString(e.target, "/{id}"))
		if item == nil || item.GetOperation(e.method) == nil || item.GetOperation(e.method).Responses.Status(e.status) == nil {
			t.Fatalf("the document has no %s %s with status %d", e.method, e.target, e.status)
		}
		operation := item.GetOperation(e.method)
		seen = append(seen, fmt.Sprint(operation.OperationID, " ", e.status))
		conforms(t, operation.Responses.Status(e.status).Value.Content.Get("application/json"), e.reply)
		if e.isWrite() {
			conforms(t, operation.RequestBody.Value.Content.Get(e.header.Get("Content-Type")), e.body)
			for _, name := range []string{"PayPal-Request-Id", "Prefer"} {
				if e.header.Get(name) == "" || operation.Parameters.GetByInAndName("header", name) == nil {
					t.Errorf("the request or the document lacks the header %s", name)
				}
			}
		}
	}
	want := []string{
		"captures.get 200", "captures.get 401", "captures.get 404", "captures.refund 201", "captures.refund 422", "refunds.get 200",
	}
	if slices.Sort(seen); !slices.Equal(slices.Compact(seen), want) {
		t.Errorf("checked %q, want %q", seen, want)
	}
}

// conforms fails the test unless a body fits its schema. PayPal's schemas allow any other field, so
// it also checks that they declare each field.
func conforms(t *testing.T, media *openapi3.MediaType, text string) {
	t.Helper()
	var body object
	if err := json.Unmarshal([]byte(text), &body); err != nil || media == nil {
		t.Fatalf("the document has no schema for this, or it is not JSON: %s", text)
	}
	if err := media.Schema.Value.VisitJSON(body); err != nil {
		t.Errorf("%s: %v", text, err)
	}
	var walk func(*openapi3.Schema, object)
	walk = func(schema *openapi3.Schema, fields object) {
		for name, value := range fields {
			if declared := property(schema, name); declared == nil {
				t.Errorf("the document does not declare %s in %s", name, text)
			} else if nested, isObject := value.(object); isObject {
				walk(declared, nested)
			}
		}
	}
	walk(media.Schema.Value, body)
}

// property returns the schema of a field, or nil.
func property(schema *openapi3.Schema, name string) *openapi3.Schema {
	if found := schema.Properties[name]; found != nil {
		return found.Value
	}
	for _, part := range schema.AllOf {
		if found := property(part.Value, name); found != nil {
			return found
		}
	}
	return nil
}

func TestPayPalsDocumentedAnswersToARefundEachHaveAnOutcome(t *testing.T) {
	document := loadPayPalDocument(t)
	responses := document.Paths.Find("/v2/payments/captures/{id}/refund").Post.Responses
	states := map[any]string{
		"COMPLETED": "succeeded", "PENDING": "pending", "FAILED": "failed", "CANCELLED": "failed",
		"400": "failed", "401": "queued", "403": "failed", "404": "failed", "409": "unknown", "422": "failed", "500": "unknown",
	}
	expect := func(answer any, status int, body object) {
		t.Run(fmt.Sprint(answer), func(t *testing.T) {
			a := openPayPal(t)
			text, _ := json.Marshal(body) // it has only strings
			a.spoil(slices.Repeat([]fault{{status: status, body: string(text)}}, 100)...)
			a.Await(a.as(alice), a.refund(a.mine, "10.00").Operation(), states[answer])
		})
	}
	for code, response := range responses.Map() {
		switch media := response.Value.Content.Get("application/json"); {
		case code == "default":
		case strings.HasPrefix(code, "2"):
			for _, status := range property(media.Schema.Value, "status").Enum {
				expect(status, digits(code), object{"id": "1", "status": status})
			}
		case media == nil:
			expect(code, digits(code), object{})
		default:
			expect(code, digits(code), object{"name": property(media.Schema.Value, "name").Enum[0]})
		}
	}
}
