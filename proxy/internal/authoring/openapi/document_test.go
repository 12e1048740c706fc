package openapi

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"countersign/proxy/internal/value/exactjson"
)

func save(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// withBody returns a document of one operation, "pay".
func withBody(schema, components string) string {
	return `{"openapi": "3.0.3", "paths": {"/pay": {"post": {"operationId": "pay",
		"requestBody": {"content": {"application/json": {"schema": ` + schema + `}}}}}},
		"components": {"schemas": {` + components + `}}}`
}

func TestTheSameDocumentSavedOtherwiseGivesTheSameDraft(t *testing.T) {
	for path, operation := range map[string]string{"testdata/shop.yaml": "createRefund", "testdata/swagger.yaml": "refundByJSON"} {
		text, _ := os.ReadFile(path)
		asJSON, _ := yamlToJSON(text)
		want := draft(t, path, operation).Policy
		for name, variant := range map[string]string{
			"CRLF and a BOM":  "\ufeff" + strings.ReplaceAll(string(text), "\n", "\r\n"),
			"JSON with a BOM": "\ufeff" + string(asJSON),
		} {
			if got := draft(t, save(t, t.TempDir(), "api", variant), operation).Policy; !reflect.DeepEqual(got, want) {
				t.Errorf("%s with %s:\n%s", path, name, got["tools.yaml"])
			}
		}
	}
}

func TestAReferenceReachesOnlyTheDocumentsFolder(t *testing.T) {
	const body = `{"required": ["order"], "properties": {"order": {"type": "string"}}}`
	outer := t.TempDir()
	inner := filepath.Join(outer, "api")
	if err := os.Mkdir(inner, 0o700); err != nil {
		t.Fatal(err)
	}
	save(t, outer, "body.json", body)
	save(t, inner, "body.json", body)
	refer := func(ref string) string { return save(t, inner, "api.json", withBody(`{"$ref": "`+ref+`"}`, "")) }

	if got := draft(t, refer("./body.json"), "pay").send(t, "pay", `{"order": "O-1"}`); got != `POST /pay {"order":"O-1"}` {
		t.Errorf("got %s", got)
	}
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a $ref was fetched") }))
	defer server.Close()
	for ref, want := range map[string]string{"../body.json": "not in the document's folder", server.URL + "/body.json": "download it"} {
		if _, err := Open(refer(ref)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", ref, err, want)
		}
	}
}

func TestWhatIsNoDocumentIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		"":                              "not an OpenAPI document",
		`{"item": []}`:                  "not an OpenAPI document",
		"openapi: 3.0.0\npaths: [a\n":   "line",
		"swagger: '2.0'\npaths: [a\n":   "yaml: line 3",
		withBody(`{"$ref": "#/x"}`, ""): "#/x",
	} {
		_, err := Open(save(t, t.TempDir(), "api.yaml", text))
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "api.yaml") {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestASchemaThatUnfoldsWithoutEndIsCutShort(t *testing.T) {
	var schemas []string
	for level := range 20 {
		var fields []string
		for _, name := range "abcdefghij" {
			fields = append(fields, fmt.Sprintf(`"%c": {"$ref": "#/components/schemas/S%d"}`, name, (level+1)%20))
		}
		schemas = append(schemas, fmt.Sprintf(`"S%d": {"required": ["a", "x"], "properties": {"x": {"type": "string"}, %s}}`,
			level, strings.Join(fields, ",")))
	}
	d := draft(t, save(t, t.TempDir(), "api.json", withBody(`{"$ref": "#/components/schemas/S0"}`, strings.Join(schemas, ","))), "pay")
	if size := len(d.Policy["tools.yaml"]); size > 200<<10 {
		t.Errorf("the draft has %d bytes", size)
	}
}

// FuzzDraft puts untrusted text in every place where a document can have text. If a draft is made,
// it must load and grant nothing, and its request may refer only to the arguments and the
// operation.
func FuzzDraft(f *testing.F) {
	for _, text := range []string{
		"plain", "${principal.subject}", "$${a}", "a?", "a: b # c", "x\n    risk: read", "\"'\\", "null", "1e3", "in", "<<",
		"a_test", "all", "{a}", "\u2028\u0085\x00", "é", "a.b", "@type", "a:", "", "if", "*", "a[]",
	} {
		f.Add(text, "x")
		f.Add("x", text)
	}
	f.Fuzz(func(t *testing.T, text, segment string) {
		quote := func(s string) string { return string(exactjson.Encode(strings.ToValidUTF8(s, ""))) }
		spec, err := parse([]byte(strings.NewReplacer("TEXT", quote(text), "PATH", quote("/a/"+segment)).Replace(`{
			"openapi": "3.0.3", "servers": [{"url": TEXT}], "paths": {PATH: {"post": {
				"operationId": TEXT, "summary": TEXT,
				"parameters": [{"name": TEXT, "in": "query", "description": TEXT, "schema": {"type": "string", "enum": [TEXT]}},
					{"name": TEXT, "in": "header"}],
				"requestBody": {"content": {"application/json": {"schema": {"required": [TEXT], "properties": {
					TEXT: {"properties": {TEXT: {"type": "string", "pattern": TEXT}}}}}}}},
				"responses": {"200": {"content": {"application/json": {"schema": {"properties": {"status": {"enum": [TEXT]}}}}}}}}}},
			"components": {"securitySchemes": {"a": {"type": "apiKey", "in": "header", "name": TEXT},
				"b": {"type": "oauth2", "flows": {"clientCredentials": {"tokenUrl": TEXT}}}}}}`)), t.TempDir(), &url.URL{Path: "api.json"})
		if err != nil {
			return
		}
		document := &Document{spec}
		for _, op := range document.Operations() {
			d, err := document.Draft("shop", []string{op.ID})
			if err != nil {
				continue
			}
			for _, tool := range load(t, d).catalog.Tools {
				for _, ref := range tool.Send.Refs() {
					if ref[0] != "args" && ref[0] != "operation" {
						t.Errorf("the request reads %v", ref)
					}
				}
				if tool.Risk != irreversible {
					t.Errorf("the risk is %s", tool.Risk)
				}
			}
		}
	})
}
