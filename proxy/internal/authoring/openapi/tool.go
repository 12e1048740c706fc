package openapi

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
)

// Tool is one drafted tool.
type Tool struct {
	Name      string
	Risk      string
	Operation Operation
	Notes     []string // what was left out and why, and what a person should check

	args      []argument
	keyHeader string // the header that carries the idempotency key
	encoding  string // the body's encoding: json or form
	reply     []string
	unshown   []string // the reply fields that the agent does not see
	statuses  []string // the values of the reply's status, if it lists them
}

// argument is one of a tool's arguments, and where it goes in the request.
type argument struct {
	name     string
	wire     string // its name at the API; "" for a whole body
	in       string // path, query, body, or "" if it is not sent
	required bool
	schema   *schema
	concern  string
}

const (
	read         = "read"
	irreversible = "irreversible"
	inBody       = "body"
)

var (
	placeholder = regexp.MustCompile(`\{([^{}/]+)\}`)
	plainPath   = regexp.MustCompile(`^/[A-Za-z0-9._~:@!,=+/-]*$`)
)

func draftTool(op Operation) (*Tool, error) {
	if !plainPath.MatchString(placeholder.ReplaceAllString(op.Path, "x")) {
		return nil, fmt.Errorf("its path %q has characters that are not allowed in a tool's request", op.Path)
	}
	t := &Tool{Name: nameTool(op.ID), Risk: irreversible, Operation: op}
	switch op.Method {
	case http.MethodGet:
		if actsOnGet(op) {
			t.note("it is a GET, but is named like an action; set risk to read if it changes nothing")
		} else {
			t.Risk = read
		}
	case http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete:
	default:
		return nil, fmt.Errorf("a tool cannot send %s", op.Method)
	}
	c := &converter{note: t.note}
	t.addParameters(c)
	if err := t.addBody(c); err != nil {
		return nil, err
	}
	t.review()
	t.addReply()
	return t, nil
}

func (t *Tool) note(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(t.Notes, text) {
		t.Notes = append(t.Notes, text)
	}
}

// add adds an argument under a unique name. Case is ignored, because the gateway treats names that
// differ only in case as the same. The name is made an identifier, which is easier to use in rules.
func (t *Tool) add(a argument) {
	if a.name = a.wire; !identifier.MatchString(a.name) {
		a.name = nameTool(a.wire)
	}
	if a.wire == "" {
		a.name = inBody
	}
	for slices.ContainsFunc(t.args, func(other argument) bool { return strings.EqualFold(other.name, a.name) }) {
		a.name = a.in + "_" + a.name
	}
	if a.name != a.wire && a.wire != "" && a.in != openapi3.ParameterInPath {
		t.note("the %s's %s is the argument %s", a.in, a.wire, a.name)
	}
	t.args = append(t.args, a)
}

func (t *Tool) addParameters(c *converter) {
	op := t.Operation
	// Take the path parameters from the path itself, because documents often fail to declare them
	// all.
	for _, match := range placeholder.FindAllStringSubmatch(op.Path, -1) {
		s := &schema{kind: "string"}
		if p := t.parameter(openapi3.ParameterInPath, match[1]); p != nil {
			if declared, _ := c.tryConvert(oneLine(p.Name), p.Schema); declared != nil && declared.isScalar() {
				s = declared
			}
			s.describe(p.Description)
		}
		t.add(argument{wire: match[1], in: openapi3.ParameterInPath, required: true, schema: s})
	}
	for _, ref := range slices.Concat(op.item.Parameters, op.spec.Parameters) {
		if ref == nil || ref.Value == nil || ref.Value != t.parameter(ref.Value.In, ref.Value.Name) {
			continue
		}
		switch p := ref.Value; {
		case p.In == openapi3.ParameterInPath:
		case !fieldName.MatchString(p.Name):
			t.note("skipped %q: its name is not valid for an argument", p.Name)
		case p.In == openapi3.ParameterInHeader && isIdempotencyKey(p.Name) && t.Risk != read:
			t.keyHeader = p.Name
		case p.In != openapi3.ParameterInQuery:
			t.note("skipped %s: an agent sets no header or cookie; if the API needs it, add it to the upstream's headers", p.Name)
		default:
			if s := c.convert(p.Name, p.Schema); s != nil {
				s.describe(p.Description)
				t.add(argument{wire: p.Name, in: p.In, required: p.Required, schema: s})
			}
		}
	}
}

// parameter finds a parameter. One declared on the operation overrides one declared on its path.
func (t *Tool) parameter(in, name string) *openapi3.Parameter {
	for _, ref := range slices.Concat(t.Operation.spec.Parameters, t.Operation.item.Parameters) {
		if ref != nil && ref.Value != nil && ref.Value.In == in && ref.Value.Name == name {
			return ref.Value
		}
	}
	return nil
}

func (t *Tool) addBody(c *converter) error {
	body := t.Operation.spec.RequestBody
	if body == nil || body.Value == nil || len(body.Value.Content) == 0 || t.Operation.Method == http.MethodGet {
		return nil
	}
	encoding, ref := chooseContent(body.Value.Content)
	if encoding == "" {
		return fmt.Errorf("its body is %q, and a tool sends only JSON or a form", slices.Sorted(maps.Keys(body.Value.Content)))
	}
	if t.encoding = encoding; ref == nil || ref.Value == nil {
		t.note("skipped the body: it has no schema")
		return nil
	}
	flat := c.flatten(inBody, ref.Value)
	if kindOf(flat) != "object" {
		s := c.convert(inBody, ref)
		if s == nil || encoding == "form" {
			return errors.New("its body is neither an object nor a JSON value with a type")
		}
		t.add(argument{in: inBody, required: true, schema: s})
		return nil
	}
	c.open = append(c.open, ref.Value)
	for name, property := range c.writable("", flat) {
		required := slices.Contains(flat.Required, name)
		notes, values := len(t.Notes), c.values
		switch s := c.convert(name, property); {
		case s != nil && !required && s.size() > maxExtra:
			t.Notes, c.values = t.Notes[:notes], values
			t.note("skipped %s: it is optional and large; add only the fields that agents need", name)
		case s != nil:
			t.add(argument{wire: name, in: inBody, required: required, schema: s})
		case required:
			t.note("the API requires %s: add it under `send` by hand", name)
		}
	}
	return nil
}

// chooseContent picks a body's encoding and schema, and prefers JSON to a form. It treats */* as
// JSON, because that is what a Swagger 2 document without `consumes` converts to.
func chooseContent(content openapi3.Content) (encoding string, ref *openapi3.SchemaRef) {
	for _, name := range slices.Sorted(maps.Keys(content)) {
		media, _, _ := strings.Cut(strings.ToLower(name), ";")
		switch {
		case content[name] == nil:
		case media == "application/json", media == "*/*", strings.HasSuffix(media, "+json"):
			return "json", content[name].Schema
		case media == "application/x-www-form-urlencoded":
			encoding, ref = "form", content[name].Schema
		}
	}
	return encoding, ref
}
