package openapi

import (
	"maps"
	"slices"
	"strings"
)

// review guesses from the arguments' names what a document cannot say, such as which are identities
// or money. It also makes sure that an irreversible tool has an argument for unique_by.
func (t *Tool) review() {
	for i := range t.args {
		a := &t.args[i]
		a.concern = t.reviewValue(a.name, a.wire, a.schema)
		if isAmount(a.wire) && t.Risk != read {
			if !a.required {
				t.note("%s is required here, although the API makes it optional: some APIs take a missing amount to mean the full amount", a.name)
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

// reviewValue notes and returns the concern about a value. If there is none, it notes the concerns
// about the value's fields, and returns "".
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

// uniqueBy returns the names of the required arguments. A call with the same values for all of them
// counts as a repeat.
func (t *Tool) uniqueBy() []string {
	var names []string
	for _, a := range t.args {
		if a.required {
			names = append(names, a.name)
		}
	}
	return names
}

// addReply lets the agent see a few reply fields that are rarely private. The other fields are only
// listed in a comment of the draft.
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
