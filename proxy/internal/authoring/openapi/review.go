package openapi

import (
	"maps"
	"slices"
	"strings"
)

// review looks over the arguments for what a document cannot say.
func (t *Tool) review() {
	for i := range t.args {
		a := &t.args[i]
		a.concern = t.reviewValue(a.name, a.wire, a.schema)
		if isAmount(a.wire) && t.Risk != read {
			if !a.required {
				t.note("%s is required here, though the API lets it be left out: to some, no amount means all of it", a.name)
			}
			a.required = true
			t.note("%s looks like money: give the tool an `amount`, so that limits and budgets can count it", a.name)
		}
	}
	identified := slices.ContainsFunc(t.args, func(a argument) bool { return a.required && !isAmount(a.wire) })
	if t.Risk == irreversible && !identified {
		t.note("no required argument tells one call from another, so the tool takes a ticket_id for unique_by")
		t.add(argument{wire: "ticket_id", required: true, schema: &schema{
			kind:        "string",
			description: "Names this call. Repeat it when you retry.",
			bounds:      []pair{{"pattern", scalar("^[A-Za-z0-9_.:-]{1,64}$")}},
		}})
	}
}

// reviewValue notes a value's concern, or else those of its fields.
func (t *Tool) reviewValue(path, name string, s *schema) string {
	if why := concern(name); why != "" {
		t.note("%s %s", path, why)
		return why
	}
	for s.items != nil {
		s = s.items
	}
	for _, f := range s.fields {
		t.reviewValue(path+"."+f.name, f.name, f.schema)
	}
	return ""
}

// uniqueBy names the required arguments: the same ones again are the same call.
func (t *Tool) uniqueBy() []string {
	var names []string
	for _, a := range t.args {
		if a.required {
			names = append(names, a.name)
		}
	}
	return names
}

// addReply shows the few fields that are rarely private, and lists the others.
func (t *Tool) addReply() {
	responses := t.Operation.spec.Responses.Map()
	for _, code := range slices.Sorted(maps.Keys(responses)) {
		response := responses[code]
		if !strings.HasPrefix(code, "2") || response == nil || response.Value == nil {
			continue
		}
		encoding, ref := chooseContent(response.Value.Content)
		if encoding != "json" || ref == nil || ref.Value == nil {
			continue
		}
		quiet := &converter{note: func(string, ...any) {}}
		flat := quiet.flatten("", ref.Value)
		if flat.Items != nil && flat.Items.Value != nil {
			flat = quiet.flatten("", flat.Items.Value)
		}
		for _, name := range slices.Sorted(maps.Keys(flat.Properties)) {
			switch {
			case slices.Contains(strings.Fields("id status state amount total currency"), name):
				t.reply = append(t.reply, name)
			case identifier.MatchString(name):
				t.unshown = append(t.unshown, name)
			}
		}
		if status := flat.Properties["status"]; status != nil && status.Value != nil {
			for _, value := range quiet.flatten("", status.Value).Enum {
				t.statuses = append(t.statuses, scalar(value))
			}
		}
		break
	}
	if t.Risk != read && slices.Contains(t.reply, "status") {
		t.note("any 2xx counts as done, though the reply has a status: give the tool an `outcome`")
	}
}
