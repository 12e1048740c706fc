package web

import (
	"countersign/proxy/internal/admin"
	"countersign/proxy/internal/ledger"
	"countersign/proxy/internal/operation"
)

const shownUnknown = 10

type overviewView struct {
	Chart         chart
	Unknown       []row
	MoreUnknown   bool
	Events        []ledger.Event
	Newest, Older string // pages of Events
}

func overviewPage(v *visit) (*view, error) {
	events, next, err := v.actor.Events(v.Context(), v.query("next"))
	if err != nil {
		return nil, err
	}
	unknown, err := v.actor.Operations(v.Context(), admin.Filter{State: operation.Unknown, Limit: shownUnknown})
	if err != nil {
		return nil, err
	}
	hours, err := v.actor.Activity(v.Context(), chartHours)
	if err != nil {
		return nil, err
	}
	shown := &overviewView{Chart: chartOf(hours), Unknown: rowsOf(v, unknown.Operations), MoreUnknown: unknown.Next != "", Events: events}
	shown.Newest, shown.Older = v.pager(next)
	return &view{template: "overview", Title: "Overview", Tab: "overview", Data: shown}, nil
}

func dismiss(v *visit) (string, error) {
	return "The webhook is dismissed.", v.actor.Dismiss(v.Context(), v.field("id"), v.field("comment"))
}
