package web

import (
	"time"

	"countersign/proxy/internal/audit/auditlog"
)

const (
	chartHours  = 24
	chartHeight = 1000 // in SVG units; a column is 10 units wide
)

// chart is a stacked bar chart of allowed, held and refused calls, with one column for each hour.
type chart struct {
	Total   auditlog.Hour
	Top     int64 // the count at the top edge
	Columns []column
}

type column struct {
	auditlog.Hour
	X    int
	Bars []bar
}

type bar struct {
	Class     string
	Y, Height int64
}

func (c column) End() time.Time { return c.Start.Add(time.Hour) }

func chartOf(hours []auditlog.Hour) chart {
	var c chart
	for _, h := range hours {
		c.Total.Allowed += h.Allowed
		c.Total.Held += h.Held
		c.Total.Refused += h.Refused
		c.Top = max(c.Top, h.Allowed+h.Held+h.Refused)
	}
	c.Top = roundUp(c.Top)
	for i, h := range hours {
		col, y := column{Hour: h, X: i * 10}, int64(chartHeight)
		stack := func(class string, count int64) {
			if count > 0 {
				height := max(count*chartHeight/c.Top, chartHeight/100) // one refusal among thousands still shows
				y -= height
				col.Bars = append(col.Bars, bar{class, y, height})
			}
		}
		stack("allowed", h.Allowed)
		stack("held", h.Held)
		stack("refused", h.Refused)
		c.Columns = append(c.Columns, col)
	}
	return c
}

// roundUp rounds n up to one significant digit. For example, 1701 becomes 2000.
func roundUp(n int64) int64 {
	unit := int64(1)
	for n > 10*unit {
		unit *= 10
	}
	return (n + unit - 1) / unit * unit
}
