package dashboard

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/otelsearch/otelsearch/quality"
	"github.com/otelsearch/otelsearch/stats"
)

// A page is the data of the templates. It has an Overview, an Engine or a Message.
type page struct {
	status       int
	Title, Label string
	Home         link
	Updated      time.Time
	Notice       string // why the page is out of date; it stays in view
	WrongZone    string
	Skipped      []stats.Problem

	Overview *overview
	Engine   *enginePage
	Message  string
}

type link struct{ Text, URL string }

func (d *Dashboard) page(ctx context.Context, query url.Values) (p page) {
	if d.reader == nil {
		return page{status: http.StatusServiceUnavailable, Title: "The dashboard needs Valkey", Message: needsValkey}
	}
	v, err := d.view(ctx)
	switch {
	case v.Time.IsZero():
	case query.Has("engine"):
		p, err = d.enginePage(ctx, v, query, err)
	default:
		o := newOverview(v, query)
		p = page{status: http.StatusOK, Title: o.Headline, Overview: o}
	}
	p.Updated = v.Time
	for _, problem := range v.Problems {
		if problem.WrongZone {
			p.WrongZone = problem.Reason
		} else {
			p.Skipped = append(p.Skipped, problem)
		}
	}
	if err != nil {
		p.markUnreadable(err, v.FailingSince)
	} else if v.Stopped != nil && p.WrongZone == "" { // in the wrong zone, current stats can look old
		p.Notice = v.Stopped.Text + " The servers that write them have stopped, or cannot reach Valkey."
	}
	return p
}

// enginePage returns the page of the engine that query names. If err says that
// Valkey cannot be read, or reading older days fails, the page spans only the
// days that v holds, and the error is returned.
func (d *Dashboard) enginePage(ctx context.Context, v *view, query url.Values, err error) (page, error) {
	name := query.Get("engine")
	e, known := v.Engine(name)
	if !known {
		e.Report.Engine, e.Report.State = name, quality.InsufficientData
		e.Calibration = quality.Calibration{Weight: 1, Reliability: 1, Health: 1, Trust: 1}
	}
	period, ok := parsePeriod(query, e.Report.Current(), v.Time)
	if !ok {
		return page{status: http.StatusBadRequest, Title: "No such range", Message: fmt.Sprintf("The number of days must be from 1 to %d.", maxDays)}, err
	}
	charts, held := v.charts(), lastDays(v.Time, quality.HistoryDays)
	if tooOld := period.from.Before(held.from); name != "" && (tooOld || !known) {
		var older []stats.Day
		if err == nil {
			older, err = d.readBefore(ctx, name, held.from)
		}
		if err == nil {
			e.Days = append(older, e.Days...)
			charts = quality.NewCharts(e.Days, v.Time)
			e.Report.Incidents = charts.Incidents(e.Report)
		} else if tooOld {
			period = held
		}
	}
	if !known && len(e.Days) == 0 {
		return page{status: http.StatusNotFound, Title: "No such engine", Message: fmt.Sprintf("There are no stats for %.200q in the last %d days.", name, maxDays)}, err
	}
	return page{status: http.StatusOK, Title: name, Engine: newEnginePage(e, charts, period)}, err
}

// markUnreadable says that Valkey cannot be read. The page keeps the content of
// the last good read, if it has any.
func (p *page) markUnreadable(err error, since time.Time) {
	p.Notice = "The stats cannot be read from Valkey"
	if !since.IsZero() {
		p.Notice += " since " + clock(since, time.Now().In(since.Location()))
	}
	if p.status == http.StatusOK {
		p.Notice += ", so this page is out of date"
	} else {
		p.Message = "This page will fill once they can be read."
	}
	p.Notice += ". Searches are not affected. The cause: " + err.Error()
	p.status, p.Title = http.StatusServiceUnavailable, "Cannot read the stats"
}
