package notify

import (
	"fmt"
	"strings"

	"countersign/proxy/internal/operation"
	"countersign/proxy/internal/value/safetext"
)

// slackMessage is the body for a Slack incoming webhook. It has a link to the console but no
// approve button, because being able to read a channel does not make someone an approver.
type slackMessage struct {
	Text        string `json:"text"`
	UnfurlLinks bool   `json:"unfurl_links"`
}

func slackOf(d details) slackMessage {
	what := code(d.Tool)
	if d.Amount != nil {
		what += " of " + escape(d.Amount.String())
	}
	lines := []string{
		"*" + headline(d) + "*: " + what,
		fmt.Sprintf("Tenant %s, agent %s, environment %s", code(d.Tenant), codes(d.Agents), code(d.Environment)),
	}
	if len(d.Reasons) > 0 {
		lines = append(lines, "Because of "+codes(d.Reasons))
	}
	if d.State == operation.Held {
		var people []string
		for _, a := range d.WaitsFor {
			if a.Self {
				people = append(people, "the requester")
			} else {
				people = append(people, fmt.Sprintf("%d × %s", a.Count, code(a.Role)))
			}
		}
		lines = append(lines, fmt.Sprintf("Needs %s by <!date^%d^{date_short_pretty} {time}|%s>",
			strings.Join(people, " and "), d.ExpiresAt.Unix(), d.ExpiresAt.UTC().Format("2006-01-02 15:04 MST")))
	}
	lines = append(lines, "<"+escape(d.URL)+"|Open "+d.OperationID+">")
	return slackMessage{Text: strings.Join(lines, "\n")}
}

func headline(d details) string {
	switch {
	case d.Alert == outcomeUnknown:
		return ":warning: Outcome unknown, it may have taken effect"
	case d.Alert == failedAfterSuccess:
		return ":rotating_light: Failed after it had succeeded"
	case d.State == operation.Held && d.Revision > 1:
		return "Changed, and waiting for approval again"
	case d.State == operation.Held:
		return "Waiting for approval"
	}
	return strings.ToUpper(string(d.State[:1])) + string(d.State[1:])
}

// escape keeps text from becoming a mention or a link. Slack gives a meaning to
// these three characters alone, and decodes no other entity.
func escape(text string) string {
	return strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(safetext.Text(text))
}

// code formats a name as inline code, so that Slack does not read its underscores as italics.
func code(name string) string { return "`" + escape(strings.ReplaceAll(name, "`", "'")) + "`" }

func codes(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = code(name)
	}
	return strings.Join(quoted, ", ")
}
