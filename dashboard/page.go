package dashboard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/otelsearch/otelsearch/quality"
	"github.com/otelsearch/otelsearch/stats"
	"github.com/otelsearch/otelsearch/watch"
)

// A request waits for Valkey for readTimeout, so that a frozen Valkey is reported
// before the page's script gives up on this server. Once a read has failed,
// requests wait only for retryTimeout, so that the pages stay usable.
const readTimeout, retryTimeout = 5 * time.Second, time.Second

var errSlow = errors.New("it does not answer in time")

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
	s, err := d.snapshot(ctx)
	switch {
	case s.Time.IsZero():
	case query.Has("engine"):
		p, err = d.enginePage(ctx, s, query, err)
	default:
		o := newOverview(s, query)
		p = page{status: http.StatusOK, Title: o.Headline, Overview: o}
	}
	p.Updated = s.Time
	for _, problem := range s.Problems {
		if problem.WrongZone {
			p.WrongZone = problem.Reason
		} else {
			p.Skipped = append(p.Skipped, problem)
		}
	}
	if err != nil {
		p.markUnreadable(err, s.FailingSince)
	} else if s.Stopped != nil && p.WrongZone == "" { // in the wrong zone, current stats can look old
		p.Notice = s.Stopped.Text + " The servers that write them have stopped, or cannot reach Valkey."
	}
	return p
}

// snapshot returns the latest snapshot. An error says why that is out of date, or empty.
func (d *Dashboard) snapshot(ctx context.Context) (*watch.Snapshot, error) {
	// The first read has no timeout here: it is the longest, and nothing older can stand in.
	if last := d.watcher.Snapshot(); last.Err != nil || !last.Time.IsZero() {
		timeout := readTimeout
		if last.Err != nil {
			timeout = retryTimeout
		}
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, timeout, errSlow)
		defer cancel()
	}
	s, err := d.watcher.Wait(ctx)
	if err != nil {
		s, err = d.watcher.Snapshot(), cmp.Or(context.Cause(ctx), err)
	}
	return s, cmp.Or(s.Err, err)
}

// enginePage returns the page of the engine that query names. If err says that
// Valkey cannot be read, or reading older days fails, the page spans only the
// days that s holds, and the error is returned.
func (d *Dashboard) enginePage(ctx context.Context, s *watch.Snapshot, query url.Values, err error) (page, error) {
	name := query.Get("engine")
	e, known := s.Engine(name)
	if !known {
		e.Report.Engine, e.Report.State = name, quality.InsufficientData
		e.Calibration = quality.Calibration{Weight: 1, Reliability: 1, Health: 1, Trust: 1}
	}
	period, ok := parsePeriod(query, e.Report.Current(), s.Time)
	if !ok {
		return page{status: http.StatusBadRequest, Title: "No such range", Message: fmt.Sprintf("The number of days must be from 1 to %d.", maxDays)}, err
	}
	var charts *quality.Charts
	held := lastDays(s.Time, quality.HistoryDays)
	tooOld := period.from.Before(held.from)
	if err == nil && name != "" && (tooOld || !known) {
		ctx, cancel := context.WithTimeout(ctx, readTimeout)
		defer cancel()
		// This reads more than any chart spans, since earlier days give the first their usual range.
		var older stats.Result
		if older, err = d.reader.Read(ctx, stats.Query{Engines: []string{name}, Last: held.from.Add(-1), Days: maxDays}); err == nil {
			e.Days = append(older.Days, e.Days...)
			charts = quality.NewCharts(e.Days, s.Time)
			e.Report.Incidents = charts.Incidents(e.Report)
		}
	}
	if err != nil && tooOld {
		period = held
	}
	if !known && len(e.Days) == 0 {
		return page{status: http.StatusNotFound, Title: "No such engine", Message: fmt.Sprintf("There are no stats for %.200q in the last %d days.", name, maxDays)}, err
	}
	if charts == nil {
		charts = quality.NewCharts(s.Days, s.Time)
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
